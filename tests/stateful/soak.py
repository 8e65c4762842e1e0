"""The long stateful test: python -m tests.stateful.soak [--seed N] [--steps N]"""

import argparse
import os
import random
import sys
import time

from tests.stateful.site import Site


def summarise(site):
    print(f"{'steps':>7}  {'CPU each':>8}")
    for name, count in sorted(site.steps.items()):
        print(f"{count:>7,}  {site.seconds[name] / count:6.2f} s  {name}")
    print(f"{site.steps.total():>7,}  {site.seconds.total() / (site.steps.total() or 1):6.2f} s  in all\n")
    for outcome, count in sorted(site.outcomes.items()):
        print(f"{count:>7,}  {outcome}")


def main():
    parser = argparse.ArgumentParser(description="Run commands in any order, and compare the result with a model.")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--repeat", nargs="+", metavar="NAME:SEED", help="take the steps that a failure printed")
    parser.add_argument("--exact", action="store_true", help="take none of the short cuts in thrift.py")
    options = parser.parse_args()
    for variable in "HEADRACE_HOME", "PUBSUB_EMULATOR_HOST":
        os.environ.pop(variable, None)
    print("Repeating." if options.repeat else f"Seed {options.seed}.", flush=True)
    started = time.monotonic()

    def report(text):
        print(f"{time.monotonic() - started:6.1f} s  {text}", file=sys.stderr, flush=True)

    with Site.serving(options.seed, report, options.exact) as site:
        try:
            site.repeat(options.repeat) if options.repeat else site.explore(options.steps)
        finally:
            summarise(site)
    for number, finding in enumerate(site.findings, 1):
        print(f"\nFinding {number}: {finding!r:.300}\n{finding.__notes__[-1]}")
    if site.findings:
        sys.exit(1)
    print(f"\nThe pipelines agreed with the model at every step, for {(time.monotonic() - started) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
