"""The CPU time of short commands, beside the release's. Each version has a pipeline and services of its own."""

import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from benchmarks import events
from benchmarks.rig import verify
from tests.release.versions import install_release
from tests.support.environments import outside_the_checkout

ROUNDS = 4
COMMANDS = ("publish ten.jsonl", "consume --until-idle", "status")


def start_up() -> Iterator[str]:
    """The least of a few rounds counts, since the first also compiles the release's bytecode."""
    spent: dict[tuple[str, str], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="headrace-bench-")))
        release = install_release(root / "environment").python
        versions = {"ours": (sys.executable, os.environ), "release": (release, outside_the_checkout())}

        def run(version: str, *arguments: str) -> str:
            python, variables = versions[version]
            command = [python, "-P", "-c", "from headrace.cli import main; main()", *arguments]
            return subprocess.run(
                command, cwd=root / version, env=variables, capture_output=True, text=True, check=True
            ).stdout

        for version in versions:
            (root / version).mkdir()
            (root / version / "pipeline.yaml").write_text(events.SPEC)
            answer = events.write(root / version / "ten.jsonl", 10)
            stack.callback(run, version, "down")
            run(version, "up")
        for _, command, version in product(range(ROUNDS), COMMANDS, versions):
            before = _children_seconds()
            run(version, *command.split())
            spent[command, version].append(_children_seconds() - before)
        for version in versions:
            total = run(version, "query", "SELECT SUM(user_id) AS ids FROM events", "--json")
            verify(f"start-up, {version}", str(answer.user_ids) in total, True)
    for command in COMMANDS:
        ours, theirs = (min(spent[command, version]) for version in versions)
        yield f"{command} on ten rows: {ours / theirs:.2f} of the release's CPU ({ours:.1f} s and {theirs:.1f} s)"


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
