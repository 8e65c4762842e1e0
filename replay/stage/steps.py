"""The batch job's steps as plain functions, and reading back what they staged.

The name of a step's output depends only on its input, so a retried bundle stages nothing twice. What goes wrong with
one day is staged as a note for that day, so that it stops no other.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from headrace import schema
from headrace.archive import filings, objects
from headrace.archive.objects import STREAM, Archived, Damaged
from headrace.archive.scratch import Scratch
from headrace.decode import Decoded
from headrace.errors import ServiceError
from headrace.job import Job
from headrace.replay.runs import Finding
from headrace.tables import DUPLICATES_SCHEMA, REJECTED_SCHEMA

#: The compressed size of a bundle, which is about 200,000 ordinary events.
BUNDLE_BYTES = 8_000_000

#: The kinds of note. The first two are also the name of the check that the day then fails.
DAMAGED, FAILED, MISFILED, MOVED, ERASED = "damaged_archive", "build_failed", "misfiled", "moved", "erased"

#: The records that a filing does not own: as rows of `__duplicates`, and whether they have moved away from its day.
ELSEWHERE_SCHEMA = DUPLICATES_SCHEMA.append(pa.field("moved_away", pa.bool_()))


@dataclass(frozen=True)
class Bundle:
    """Some of one day's objects, which are a worker's unit of work. They are all streamed, or all loaded."""

    day: date
    number: int
    objects: tuple[Archived, ...]


@dataclass(frozen=True)
class Piece:
    """What passes between the steps.

    Its `kind` is `streamed` or `loaded` for messages. After decoding it is `rows`, `turned_away`, or `elsewhere` for
    the records of those messages that other days own.
    """

    day: date
    name: str
    kind: str
    table: pa.Table


@dataclass
class Staged:
    """What the job left for one day."""

    uris: dict[str, list[str]] = field(default_factory=lambda: {"rows": [], "turned_away": [], "elsewhere": []})
    #: Why the day cannot be built.
    faults: list[Finding] = field(default_factory=list)
    #: Whether an object was merged or refiled between the listing and the reading.
    moved: bool = False
    #: Among these objects are records that the plan puts on another day.
    misfiled: set[Archived] = field(default_factory=set)
    #: Among these are records of erased subjects, which were left out of what is staged.
    with_erased: set[Archived] = field(default_factory=set)


def bundles(days: Mapping[date, Sequence[Archived]]) -> list[Bundle]:
    groups = [
        (day, group)
        for day, found in days.items()
        for streamed in (True, False)
        for group in objects.grouped((item for item in found if (item.origin == STREAM) == streamed), BUNDLE_BYTES)
    ]
    return [Bundle(day, number, tuple(group)) for number, (day, group) in enumerate(groups)]


def save_bundles(scratch: Scratch, found: Sequence[Bundle]) -> None:
    scratch.write("bundles.json", msgspec.json.encode(found))


def saved_bundles(scratch: Scratch) -> list[Bundle]:
    return msgspec.json.decode(scratch.read("bundles.json"), type=list[Bundle])


def read(bundle: Bundle, job: Job, folder: str) -> Iterator[Piece]:
    name = f"{bundle.day}.{bundle.number}"
    kind = "streamed" if bundle.objects[0].origin == STREAM else "loaded"
    with _noting_faults(job, folder, name):
        batches = chain.from_iterable(map(job.decoder.batches, job.archive.read(bundle.objects)))
        for number, (batch, erased) in enumerate(map(job.eraser().clean, batches)):
            if len(erased):
                Scratch(job.archive.store, folder).write(f"{name}.{ERASED}.txt", b"")
            if len(batch):
                yield Piece(bundle.day, f"{name}-{number}", kind, batch)


def decode(piece: Piece, job: Job, folder: str) -> Iterator[Piece]:
    with _noting_faults(job, folder, piece.name):
        # With no time of its own, a streamed event belongs to its arrival day, and a loaded one to its load's day.
        decoded = job.decoder.decode(piece.table, None if piece.kind == "streamed" else piece.day)
        claims = filings.claims(piece.table, decoded.parents)
        owned = claims == filings.HERE
        if (owned & decoded.settled & pc.not_equal(decoded.days, piece.day).to_numpy(zero_copy_only=False)).any():
            raise _Misfiled
        away = decoded.rejected | decoded.filtered
        if len(rows := decoded.rows if owned.all() else decoded.rows.filter(owned[~away])):
            yield replace(piece, kind="rows", table=rows)
        if (away := away & owned).any():
            days = pa.repeat(piece.day, len(away))
            yield replace(piece, kind="turned_away", table=turned_away(decoded, away, days))
        if not owned.all():
            records = decoded.records.filter(~owned)
            columns = [pa.repeat(piece.day, len(records)), records["message_id"], records["publish_time"]]
            columns += [pa.repeat(True, len(records)), claims[~owned] == filings.MOVED_AWAY]
            yield replace(piece, kind="elsewhere", table=pa.table(columns, schema=ELSEWHERE_SCHEMA))


def turned_away(decoded: Decoded, chosen: np.ndarray, days: pa.Array) -> pa.Table:
    """These rejected or filtered records as rows of `_rejected`. `days` has an entry for every record."""
    records = decoded.records.filter(chosen)
    columns = [
        days.filter(chosen),
        records["message_id"],
        records["publish_time"],
        pa.array(np.where(decoded.filtered[chosen], "filtered", "rejected"), pa.string()),
        decoded.reasons.filter(chosen),
        [None if start is None else start.decode(errors="replace") for start in records["preview"].to_pylist()],
    ]
    return pa.table(columns, schema=REJECTED_SCHEMA)


def write(piece: Piece, job: Job, folder: str) -> None:
    with _noting_faults(job, folder, piece.name):
        Scratch(job.archive.store, folder).write(f"{piece.name}.{piece.kind}.parquet", as_parquet(piece.table))


def as_parquet(table: pa.Table) -> bytes:
    """A table in the form that `Warehouse.stage` reads."""
    plain, sink = table.cast(pa.schema(map(schema.unmarked, table.schema))), pa.BufferOutputStream()
    pq.write_table(plain, sink, compression="snappy", use_dictionary=False, write_statistics=False, store_schema=False)
    return sink.getvalue().to_pybytes()


class _Misfiled(Exception):
    """The plan gives an event another day than the one that it is filed under."""


@contextmanager
def _noting_faults(job: Job, folder: str, name: str) -> Iterator[None]:
    try:
        yield
        return
    except ServiceError:
        raise  # An outage is not the fault of one day.
    except FileNotFoundError:
        kind, text = MOVED, ""
    except Damaged as damage:
        kind, text = DAMAGED, str(damage)
    except _Misfiled:
        kind, text = MISFILED, ""
    except Exception as error:
        kind = FAILED
        text = f"its messages could not be decoded ({error!r:.300}). Unless memory ran out, please report this bug."
    Scratch(job.archive.store, folder).write(f"{name}.{kind}.txt", text.encode())


def share_begun(scratch: Scratch, bundles: Sequence[Bundle]) -> float:
    """How far the job has come, wherever its workers are: the share of the bundles that have staged something."""
    return len({name.split(".")[1].partition("-")[0] for name in scratch.names() if name[0].isdigit()}) / len(bundles)


def collect(scratch: Scratch, bundles: Sequence[Bundle]) -> dict[date, Staged]:
    found: dict[date, Staged] = defaultdict(Staged)
    for name in (name for name in scratch.names() if name.endswith((".parquet", ".txt"))):
        day, number, kind, _ = name.split(".")
        staged = found[date.fromisoformat(day)]
        if kind in staged.uris:
            staged.uris[kind].append(scratch.uri(name))
        elif kind == MISFILED:
            staged.misfiled.update(bundles[int(number.partition("-")[0])].objects)
        elif kind == ERASED:
            staged.with_erased.update(bundles[int(number)].objects)
        elif kind == MOVED:
            staged.moved = True
        elif (fault := Finding(kind, False, scratch.read(name).decode(), forceable=False)) not in staged.faults:
            staged.faults.append(fault)
    return found
