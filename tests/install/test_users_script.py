"""A new user's program, in a folder whose other files have the names of Headrace's own folders."""

import json
import subprocess

from headrace.infra.local import process
from tests.support.environments import outside_the_checkout

SPEC = "name: orders\nkey: [id]\ntime: paid_at\ncolumns: {id: STRING, paid_at: TIMESTAMP, amount: INT64}\n"
#: It has no `if __name__ == "__main__"` guard, so a process that imported it would run it all again.
SCRIPT = """
import json

import consumer, infra.network, replay
from headrace import Pipeline, Publisher

with open("starts.txt", "a") as starts:
    print(__name__, consumer.OWNER, replay.OWNER, infra.network.OWNER, file=starts)

pipeline = Pipeline("pipeline.yaml", target="local")
pipeline.up()
with Publisher("pipeline.yaml") as events:
    for id in ("a", "b", "a"):
        events.publish({"id": id, "paid_at": "2024-01-15T10:00:00Z", "amount": 1})
counts = pipeline.consume(until_idle=True)
[day] = pipeline.load("monday.csv")
table = pipeline.query("SELECT id, amount FROM orders WHERE id != @left_out ORDER BY id", {"left_out": "d"})
pipeline.down()
print(json.dumps([counts.received, day.status, day.kept, day.duplicates, table.to_pydict()]))
"""


def test_a_script_called_producer_publishes_consumes_loads_and_queries(from_wheel, tmp_path):
    (tmp_path / "infra").mkdir()
    for name in ("consumer.py", "replay.py", "infra/network.py"):
        (tmp_path / name).write_text("OWNER = 'user'\n")
    (tmp_path / "producer.py").write_text(SCRIPT)
    (tmp_path / "pipeline.yaml").write_text(SPEC)
    rows = "b,2024-01-15T10:00:00Z,1\n" + "".join(f"{id},2024-01-15T11:00:00Z,2\n" for id in "cd")
    (tmp_path / "monday.csv").write_text(f"id,paid_at,amount\n{rows}")
    try:
        command = [from_wheel.python, "producer.py"]
        done = subprocess.run(command, cwd=tmp_path, env=outside_the_checkout(), capture_output=True, text=True)
    finally:
        process.stop(tmp_path / ".headrace")
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == [3, "published", 4, 2, {"id": ["a", "b", "c"], "amount": [1, 1, 2]}]
    assert (tmp_path / "starts.txt").read_text() == "__main__ user user user\n"
