"""The short fault run. soak.py is the long one."""

from tests.faults.faults import BY_NAME
from tests.faults.launcher import acknowledge_first
from tests.faults.model import FILES, SPEC
from tests.faults.rig import Rig
from tests.faults.trial import Trial

SEED = 1
STREAM = [
    "kill the consumer before the archive",
    "kill the consumer after the archive",
    "kill the consumer after the append",
    "kill the consumer after the dead letter",
    "kill the consumer before the acknowledgement",
    "block the archive",
    "start or stop a second consumer",
    "kill the consumer",
    "kill the publisher",
    "fail appends",
    "lose appends' replies",
    "stall an append",
    "cut off the broker",
    "cut off the dead-letter topic",
    "kill a redrive, and repeat it",
    "kill the services after the append",
    "fill the disk under the archive",
    "kill tidy after a small object is deleted",
    "kill load --replace after the load is complete",
    "kill a load of equal lines before the transaction",
    "kill up after a table is made",
]
REPLAY = ["kill a replay before the transaction", "replay while the stream runs"]


def test_faults_lose_and_double_nothing(tmp_path):
    with Rig(tmp_path, SPEC, files=FILES) as rig:
        trial = Trial(rig, SEED, events=22_000)
        assert trial.run([BY_NAME[name] for name in STREAM], [BY_NAME[name] for name in REPLAY], print) == []
    for outcome in "kept", "duplicates", "rejected", "filtered":
        assert sum(trial.model.counts(day)[outcome] for day in trial.model.days) > 100
    assert sum(len(days) > 1 for days in trial.model.days_of.values()) > 50


def test_acknowledging_before_the_archive_is_caught(tmp_path):
    with Rig(tmp_path, SPEC, files=FILES) as rig:
        trial = Trial(rig, SEED, events=500, consumer_patches=[acknowledge_first])
        problems = "\n".join(trial.run([BY_NAME["kill the consumer before the archive"]]))
    for place in "the archive", "sales on", "the dead letters":
        assert f"lost from {place}" in problems
