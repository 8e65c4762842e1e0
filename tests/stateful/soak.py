"""The long stateful test: python -m tests.stateful.soak [--seed N] [--steps N] [STEP...]"""

import argparse
import os
import random
import sys
import traceback

from tests.stateful.story import Site, stories


def summarise(site):
    print(f"{'steps':>7}  {'CPU each':>8}")
    for name, count in sorted(site.steps.items()):
        print(f"{count:>7,}  {site.seconds[name] / count:6.2f} s  {name}")
    print(f"{site.steps.total():>7,}  {site.seconds.total() / (site.steps.total() or 1):6.2f} s  in all\n")
    for outcome, count in sorted(site.outcomes.items()):
        print(f"{count:>7,}  {outcome}")


def main():
    parser = argparse.ArgumentParser(description="Run commands in any order, and compare the result with a model.")
    parser.add_argument("story", nargs="*", metavar="STEP", help="take the steps that a failure printed")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--no-shrink", action="store_true", help="print a story that fails as it is")
    parser.add_argument("--exact", action="store_true", help="take none of the short cuts in thrift.py")
    options, failures = parser.parse_args(), 0
    for variable in "HEADRACE_HOME", "PUBSUB_EMULATOR_HOST":
        os.environ.pop(variable, None)
    print("Repeating." if options.story else f"Seed {options.seed}.", flush=True)
    with Site.serving(options.exact) as site:
        for story in [options.story] if options.story else stories(options.seed, options.steps):
            try:
                site.check(story, shrink=not options.no_shrink)
            except Exception:
                failures += 1
                print(f"Failure {failures}:\n{traceback.format_exc()}", flush=True)
        summarise(site)
    sys.exit(f"\nStories that failed: {failures}." if failures else 0)


if __name__ == "__main__":
    main()
