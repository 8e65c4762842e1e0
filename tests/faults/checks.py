"""Comparing a pipeline with the model, by contents. Each check yields what it finds wrong."""

import base64
import json
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq

from tests.faults.model import COLUMNS


def differences(what, expected, found):
    for problem, items in ("lost from", expected - found), ("extra or doubled in", found - expected):
        if items:
            yield f"{items.total():,} {problem} {what}, such as {next(iter(items))}"


def published(model, bodies):
    """A file that was sent again after a failure leaves copies, so there may be more but never fewer."""
    found = Counter(model.messages.values())
    yield from differences("the topic", bodies, Counter({data: min(n, bodies[data] or n) for data, n in found.items()}))


def table(rig, model, name):
    """Only a checked day says which message each row came from; the view has the spec's columns alone."""
    columns = COLUMNS if name.endswith("_daily") else COLUMNS[:-1]
    days = {day for [day] in rig.query(f"SELECT DISTINCT event_date FROM {name}")}
    for day in sorted(days.union(model.days)):
        found = rig.query(f"SELECT {', '.join(columns)} FROM {name} WHERE event_date = DATE '{day}'")
        expected = Counter(row[: len(columns)] for row in model.rows(day))
        yield from differences(f"{name} on {day}", expected, Counter(found))


def archive(rig, model):
    missing, strange = set(filter(model.remains, model.messages)), Counter()
    for path in Path(rig.target.archive_root).glob("**/dt=*/*.parquet"):
        stored = pq.ParquetFile(path).read(["message_id", "publish_time", "data"]).to_pydict()
        for message_id, publish_time, data in zip(*stored.values(), strict=True):
            if model.remains((message_id, publish_time)) == as_kept(data):
                missing.discard((message_id, publish_time))
            else:
                strange[message_id, data] += 1
    yield from differences("the archive", Counter(missing), strange)


def dead_letters(rig, model):
    letters = rig.json("dead-letters", "list", "--limit", len(model.messages) + 1)
    expected = Counter((identity[0], repr(model.remains(identity))) for identity in model.rejected)
    found = Counter((each["message_id"], repr(as_kept(data(each)))) for each in letters)
    yield from differences("the dead letters", expected, found)


def as_kept(body):
    """What an erasure has left of a batch is a line about its records, and then a line for each."""
    return list(map(json.loads, body.splitlines()[1:])) if body.startswith(b'{"headrace_remains"') else body


def data(letter):
    return base64.b64decode(letter["data_base64"]) if "data_base64" in letter else letter["data"].encode()


def counts(rig, model):
    """Rebuilds every day, whether pending or not."""
    starts = [day for day in model.days if day - timedelta(days=1) not in model.days]
    ends = [day for day in model.days if day + timedelta(days=1) not in model.days]
    spans = zip(starts, ends, strict=True)
    runs = [run for start, end in spans for run in rig.json("replay", "--date", start, "--to", end)]
    for day, run in zip(model.days, runs, strict=True):
        expected = {"date": str(day), "status": "published"} | model.counts(day)
        if (found := {key: run[key] for key in expected}) != expected:
            yield f"replay counted {found}, not {expected}"
