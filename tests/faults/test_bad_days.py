"""What readers and the dead letters show when a real consumer meets a difficult warehouse or message."""

import itertools
import json
import re
import time

import pyarrow as pa
import pytest

from headrace.services import clients
from headrace.services.pubsub.client import ACK_DEADLINE_SECONDS
from tests.faults import checks
from tests.faults.launcher import shrink_rounds
from tests.faults.proxy import Code, error_reply, fail, in_turn, lose_reply
from tests.faults.rig import Rig, wait_for

pytestmark = pytest.mark.long

LONG_RULE = "количество не может быть отрицательным " * 20
SPEC = f"""
name: notes
key: id
columns:
  id: STRING
  text: STRING
  count: INT64
  again: {{type: STRING, from: text}}
rules:
  ? {LONG_RULE.strip()}
  : IFNULL(count, 0) >= 0
stream: {{window: 200ms}}
"""


class Notes:
    """One test's share of a pipeline that is running: its ids have a prefix of their own."""

    def __init__(self, rig, consumer, prefix):
        self.rig, self.proxy, self.consumer, self.prefix = rig, rig.proxy, consumer, prefix

    def event(self, number, **fields):
        return json.dumps({"id": f"{self.prefix}{number}", **fields}).encode()

    def publish(self, messages, attributes=None):
        attributes = pa.array([attributes and json.dumps(attributes)] * len(messages), pa.string())
        clients.pubsub(self.rig.target).publish(
            self.rig.target.topic, pa.table({"data": messages, "attributes": attributes})
        )

    def shown(self, table="notes"):
        ids = self.rig.query(f"SELECT id FROM {table} WHERE STARTS_WITH(id, '{self.prefix}')")
        return sorted(int(id.removeprefix(self.prefix)) for [id] in ids)

    def wait_until_shown(self, numbers):
        wait_for("the rows", lambda: time.sleep(0.2) or set(numbers) <= set(self.shown()))
        assert self.shown() == list(numbers)

    def letters(self, at_least=0):
        """Their reasons, by their bytes."""

        def look():
            listed = self.rig.json("dead-letters", "list")
            found = [(checks.data(each), each["reason"]) for each in listed if self.prefix in each["data"][:30]]
            return [dict(found)] if len(found) >= at_least else None

        return wait_for("the dead letters", look)[0]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("notes"), SPEC) as rig:
        yield rig, rig.consumer(shrink_rounds), itertools.count()


@pytest.fixture
def notes(running):
    rig, consumer, numbers = running
    yield Notes(rig, consumer, f"test{next(numbers)}-")
    rig.proxy.fault = rig.proxy.idle_seconds = None
    assert consumer.status is None and "Traceback" not in consumer.log


def test_a_large_batch_is_split_and_a_row_too_large_is_dead_lettered(notes):
    sizes = []
    notes.proxy.fault = lambda call: (call.method == "AppendRows" and sizes.append(len(call.request))) or call.forward()
    too_large = notes.event(99, text="x" * 6_000_000)  # each text fills two columns
    notes.publish([*(notes.event(n, text="x" * 1_000_000) for n in range(8)), too_large, notes.event(8)])
    notes.wait_until_shown(range(9))
    assert sum(sizes) > 16_000_000 and max(sizes) < 10_000_000
    [(data, reason)] = notes.letters(1).items()
    assert data == too_large and "limit" in reason


@pytest.mark.parametrize("naming", [True, False])
def test_rows_that_the_warehouse_refuses_are_dead_lettered_alone(notes, naming):
    def refuse(call):
        texts = call.rows()["text"].to_pylist() if call.method == "AppendRows" else []
        bad = [row for row, text in enumerate(texts) if text == "poison"]
        return error_reply(Code.INVALID_ARGUMENT, "no poison", bad if naming else []) if bad else call.forward()

    notes.proxy.fault, bad = refuse, {0, 77, 499}
    messages = [notes.event(n, text="poison" if n in bad else "fine") for n in range(500)]
    notes.publish(messages)
    assert notes.letters(3) == {messages[n]: "refused by the warehouse: no poison" for n in bad}
    notes.wait_until_shown([n for n in range(500) if n not in bad])
    assert len(notes.shown("notes_live")) == 497
    assert "poison" not in notes.consumer.log


def test_an_event_after_an_idle_stream_was_closed_goes_over_a_new_one(notes):
    notes.proxy.idle_seconds = 0.2
    notes.publish([notes.event(0)])
    notes.wait_until_shown([0])
    time.sleep(0.5)
    opened = len(notes.proxy.streams)
    notes.publish([notes.event(1)])
    notes.wait_until_shown([0, 1])
    assert len(notes.proxy.streams) > opened and notes.letters() == {}


def test_rows_whose_reply_was_lost_show_once(notes):
    earlier = len(notes.consumer.log)
    notes.proxy.fault = in_turn(lose_reply, fail, fail, fail, fail)
    notes.publish([notes.event(n) for n in range(50)])
    wait_for("the rows to be sent again", lambda: time.sleep(0.2) or len(notes.shown("notes_live")) == 100)
    assert notes.shown() == list(range(50)) and notes.letters() == {}
    waits = [float(wait) for wait in re.findall(r"append failed.*retrying in ([\d.]+) s", notes.consumer.log[earlier:])]
    assert len(waits) >= 5 and waits == sorted(set(waits))


def test_a_huge_bad_message_can_be_recovered_from_its_dead_letter(notes):
    attributes = {f"key {n}": "é" * 4 for n in range(100)}
    not_utf8 = notes.event(0)[:-1].ljust(9_997_000, b"\xff")
    long_reason = notes.event(1, count=-1).ljust(9_997_000)
    no_room = notes.event(2, count=-1).ljust(9_999_900)
    notes.publish([not_utf8, long_reason], attributes)
    notes.publish([no_room, notes.event(3)])
    notes.wait_until_shown([3])
    letters = notes.letters(3)
    assert set(letters) == {not_utf8, long_reason, no_room}
    for reason in letters[long_reason], letters[no_room]:
        assert LONG_RULE.startswith(reason) and len(reason.encode()) in (1_023, 1_024)


def test_a_stalled_warehouse_stops_the_pulling_and_keeps_its_leases(notes):
    until, pulled = time.monotonic() + 3 * ACK_DEADLINE_SECONDS, []

    def stall(call):
        if call.method == "AppendRows":
            time.sleep(max(0, until - time.monotonic()))
        reply = call.forward()
        if call.method == "Pull":
            pulled.append((time.monotonic() < until, reply.count(notes.prefix.encode())))
        return reply

    notes.proxy.fault = stall
    time.sleep(1.5)  # for the pull that was already waiting
    notes.publish([notes.event(n) for n in range(20_000)])
    time.sleep(max(0, until - time.monotonic()))
    notes.wait_until_shown(range(20_000))
    assert 0 < sum(count for stalled, count in pulled if stalled) <= 9_000  # three rounds
    assert sum(count for _, count in pulled) == 20_000
