"""The long fault test: python -m tests.faults.soak [--seed N] [--events N] [--faults N]"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.faults.faults import REPLAY_FAULTS, STREAM_FAULTS
from tests.faults.model import FILES, SPEC
from tests.faults.rig import Rig
from tests.faults.trial import Trial


def deal(chance, faults, count):
    """Every kind comes once before any comes again."""
    dealt = []
    while len(dealt) < count:
        dealt += chance.sample(faults, len(faults))
    return dealt[:count]


def schedule(seed, count):
    """The last quarter mixes replays in."""
    chance, late = random.Random(seed), count // 4
    mixed = deal(chance, REPLAY_FAULTS, late - late // 2) + deal(chance, STREAM_FAULTS, late // 2)
    return deal(chance, STREAM_FAULTS, count - late), chance.sample(mixed, late)


def summarise(trial, seconds):
    for name, count in sorted(trial.done.items()):
        print(f"{count:>9,}  {name}")
    print(f"{trial.done.total():>9,}  faults in {seconds / 60:.1f} minutes\n")
    days = [trial.model.counts(day) for day in trial.model.days]
    for name in days[0]:
        print(f"{sum(day[name] for day in days):>9,}  {name}")


def main():
    parser = argparse.ArgumentParser(description="Publish through many faults, and compare the result with a model.")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=200)
    options = parser.parse_args()
    if not 0 < 2 * options.faults <= options.events:
        parser.error("give at least one fault, and two events for each")
    folder, started = Path(tempfile.mkdtemp(prefix="headrace-soak-")), time.monotonic()
    print(f"Seed {options.seed}. Unless all goes well, the data and logs stay in {folder}", flush=True)

    def report(text):
        print(f"{time.monotonic() - started:6.1f} s  {text}", file=sys.stderr, flush=True)

    with Rig(folder, SPEC, files=FILES) as rig:
        trial = Trial(rig, options.seed, options.events)
        problems = trial.run(*schedule(options.seed, options.faults), report)
    summarise(trial, time.monotonic() - started)
    print("", *problems or ["Nothing was lost, doubled or altered."], sep="\n")
    if problems:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
