import json
import time

from headrace.services import clients
from headrace.services.pubsub import IDLE_SECONDS

SPEC = """
name: pay
key: [id]
time: at
columns:
  id: {type: STRING, required: true}
  at: {type: TIMESTAMP, required: true}
  amount: INT64
rules:
  not_negative: amount >= 0
where: amount != 13
"""


def payment(id, amount=1, day=15):
    return {"id": id, "at": f"2024-01-{day}T10:00:00Z", "amount": amount}


def payments(project, table="pay"):
    return sorted((row["id"], row["amount"]) for row in project.query(f"SELECT id, amount FROM {table}"))


def dead_letters(project, count):
    """Takes `count` letters, and any that come with them, as {bytes: reason}."""
    target, letters, deadline = project.target, [], time.monotonic() + IDLE_SECONDS
    while len(letters) < count and time.monotonic() < deadline:
        letters += clients.pubsub(target).pull(target.dead_letter_subscription, 0.2).messages.to_pylist()
    return {letter["data"]: json.loads(letter["attributes"])["reason"] for letter in letters}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def read_until(process, text):
    """The first line of standard error that holds `text`."""
    lines = []
    for line in process.stderr:
        if text in line:
            return line
        lines.append(line)
    raise AssertionError(f"{text!r} is not in:\n{''.join(lines)}")
