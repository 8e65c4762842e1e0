"""Every command, and its method, on ten rows, on wide rows with long texts, and on a history of 3,000 days."""

import csv
import json
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path

from benchmarks.rig import Rig, rig, verify
from headrace import Pipeline, Publisher

FIRST = date(2016, 1, 1)
SPEC = """
name: tickets
key: [id]
time: at
subject: customer
current: {by: customer, latest: at}
columns:
  id: INT64
  at: TIMESTAMP
  customer: STRING
  amount: NUMERIC
  text: STRING
%s
rules: {not_negative: amount >= 0}
"""
#: The rows, the days, the further columns, and the words of each text.
INPUTS = {"ten rows": (10, 1, 0, 3), "wide rows": (100_000, 1, 60, 100), "3,000 days": (60_000, 3_000, 0, 3)}
LOOKUP_ROWS = 1_000_000
_TEXT = 'the parcel came late again, and naïve "support" said nothing useful about Zürich or my refund'


def commands() -> Iterator[str]:
    """A command's seconds include its start-up, and a method's do not."""
    spent = {name: dict(_timed(*sizes)) for name, sizes in INPUTS.items()}
    yield f"{'seconds, as a command (as a method)':<38}" + "".join(f"{name:>18}" for name in spent)
    for step in spent["ten rows"]:
        yield f"  {step:<36}" + "".join(f"{each[step]:>18}" for each in spent.values())
    yield from _large_lookup()


def _write(path: Path, rows: int, days: int, columns: int, words: int, first_id: int = 0) -> None:
    """One row in a hundred breaks the rule."""
    noise = random.Random(first_id)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "at", "customer", "amount", "text", *(f"c{n}" for n in range(columns))])
        for row in range(rows):
            at = f"{FIRST + timedelta(row * days // rows)} {noise.randrange(24):02}:00:00"
            amount = -1 if row % 100 == 7 else noise.randrange(10_000) / 100
            text = " ".join(noise.choices(_TEXT.split(), k=words))
            more = [noise.randrange(1_000) for _ in range(columns)]
            writer.writerow([first_id + row, at, f"customer-{noise.randrange(rows // 3):07}", amount, text, *more])


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _command(bench: Rig, *arguments: str) -> float:
    command = [sys.executable, "-P", "-m", "headrace", *arguments]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=bench.folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(arguments)} failed:\n{done.stdout[-1000:]}{done.stderr[-2000:]}")
    return time.perf_counter() - began


def _label(arguments: list[str]) -> str:
    if arguments[0] == "query":
        return f"query {' '.join(arguments[2:]) or 'of _current'}"
    return " ".join(word for word in arguments[:4] if word.lstrip("-").replace("-", "").isalpha())


def _timed(rows: int, days: int, columns: int, words: int) -> Iterator[tuple[str, str]]:
    with rig(SPEC % "".join(f"  c{n}: INT64\n" for n in range(columns))) as bench:
        folder, day = bench.folder, str(FIRST)
        pipeline, loaded = Pipeline(folder / "pipeline.yaml"), folder / "loaded.csv"
        _write(loaded, rows, days, columns, words)
        _write(folder / "sent.csv", max(10, rows // 10), 1, columns, words, first_id=rows)
        current = "SELECT COUNT(*) AS n FROM tickets_current"
        # A step that changes what the next finds is run once, as a command. Its method is the same less start-up.
        steps: list[tuple[list[str], Callable[[], object] | None]] = [
            (["init", "loaded.csv", "--spec", "new.yaml"], lambda: Pipeline(folder / "other.yaml").init(loaded)),
            (["check", "loaded.csv"], lambda: pipeline.check(loaded)),
            (["up"], pipeline.up),
            (["load", "loaded.csv"], None),
            (["publish", "sent.csv"], None),
            (["consume", "--until-idle"], None),
            (["replay", "--pending"], None),
            (["replay", "--date", day, "--dry-run"], lambda: pipeline.replay(day, dry_run=True)),
            (["audit", "--date", day], lambda: pipeline.audit(day)),
            (["trace", "--date", day, "--where", "id = 3"], lambda: pipeline.trace(day, "id = 3")),
            (["status"], pipeline.status),
            (["health"], pipeline.health),
            (["tables"], pipeline.tables),
            (["query", current], lambda: pipeline.query(current)),
            (["query", "SELECT * FROM tickets", "--output", "all.parquet"], None),
            (["query", "SELECT * FROM tickets", "--output", "all.csv"], None),
            (["dead-letters", "list"], pipeline.dead_letters),
            (["dead-letters", "redrive"], None),
            (["tidy"], pipeline.tidy),
            (["erase", "customer-0000001", "--yes"], None),
            (["replay", "--all"], None),
        ]
        for arguments, method in steps:
            seconds = f"{_command(bench, *arguments):.1f}" + (f" ({_seconds(method):.1f})" if method else "")
            print(f"  {rows:>8,} rows: {' '.join(arguments)[:60]:<62}{seconds}", flush=True)
            yield _label(arguments), seconds
        erased = pipeline.query("SELECT id FROM tickets WHERE customer = 'customer-0000001'")
        verify("the commands", (pipeline.audit(day).adds_up, len(erased)), (True, 0))
        with loaded.open(newline="") as file:
            events = list(csv.DictReader(file))

        def publish() -> None:
            with Publisher(folder / "pipeline.yaml") as publisher:
                for event in events:
                    publisher.publish(event)

        yield "Publisher", f"({_seconds(publish):.1f})"
        yield "json.dumps of the same events", f"({_seconds(lambda: list(map(json.dumps, events))):.1f})"


def _large_lookup() -> Iterator[str]:
    lookup = "lookups: {owners: {file: owners.csv, match: {id: id}, take: {owner: owner}}}"
    owners = b"id,owner\n" + b"".join(b"%d,owner %d\n" % (n, n) for n in range(LOOKUP_ROWS))
    with rig(SPEC % "" + lookup, {"owners.csv": owners}) as bench:
        _write(bench.folder / "ten.csv", *INPUTS["ten rows"])
        spent = {name: _command(bench, *name.split()) for name in ("load ten.csv", "status", "health")}
        found = Pipeline(bench.folder / "pipeline.yaml").query("SELECT owner FROM tickets WHERE id = 3")
        verify("the lookup", found.to_pylist(), [{"owner": "owner 3"}])
    yield f"with a lookup of a million rows: {', '.join(f'{name} {each:.1f} s' for name, each in spent.items())}"
