"""The batch job's steps as plain functions, and reading back what they staged.

The name of a step's output depends only on its input, so a retried bundle stages nothing twice. What goes wrong with
one day is staged as a note for that day, so that it stops no other.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, groupby, product
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from headrace import schema
from headrace.archive import filings, objects
from headrace.archive.objects import STREAM, Archived, Damaged
from headrace.archive.scratch import Scratch
from headrace.decode import Decoded
from headrace.errors import ServiceError
from headrace.messages import BATCH_BYTES, TIMESTAMP
from headrace.plan.job import Job
from headrace.replay.drift.profile import Profile
from headrace.replay.holds import moves
from headrace.replay.runs.record import Finding
from headrace.services.storage import concurrently
from headrace.tables.definitions import DUPLICATES_SCHEMA, REJECTED_SCHEMA

#: The compressed size of a bundle, which is about 200,000 ordinary events.
BUNDLE_BYTES = 8_000_000
#: Days that are smaller than this share bundles of this size, since each call of the decoder has a fixed cost.
SHARED_BYTES = 300_000

#: The kinds of note. The first three are also the name of the check that the day then fails.
DAMAGED, FAILED, MISFILED, MOVED, ERASED = "damaged_archive", "build_failed", moves.MOVES_EVENTS, "moved", "erased"
PROFILE = "profile"

#: The messages that a day's objects hold, and whether each is filed among those with a readable time.
FILINGS_SCHEMA = pa.schema(
    {"event_date": pa.date32(), "message_id": pa.string(), "publish_time": TIMESTAMP, "dated": pa.bool_()}
)


@dataclass(frozen=True)
class Bundle:
    """A worker's unit of work: objects that are all streamed or all loaded, and all dated or undated, by day."""

    number: int
    objects: tuple[Archived, ...]


@dataclass
class Staged:
    """What the job left for one day."""

    #: `elsewhere` has the records of the day's messages that other days own. `filings` lists the messages read.
    uris: dict[str, list[str]] = field(
        default_factory=lambda: {"rows": [], "turned_away": [], "elsewhere": [], "filings": []}
    )
    #: Why the day cannot be built.
    faults: list[Finding] = field(default_factory=list)
    profile: Profile = field(default_factory=Profile)
    #: Whether an object was merged or refiled between the listing and the reading.
    moved: bool = False
    #: Among these objects are records of erased subjects, which were left out of what is staged.
    with_erased: set[Archived] = field(default_factory=set)

    def include(self, other: "Staged") -> None:
        """Add the files and the profile of further objects, which were staged without a fault."""
        for kind, uris in other.uris.items():
            self.uris[kind] += uris
        self.profile += other.profile


def bundles(days: Mapping[date, Sequence[Archived]]) -> list[Bundle]:
    groups = []
    for kind in product((True, False), repeat=2):
        small = []
        for found in days.values():
            alike = [item for item in found if (item.origin == STREAM, item.dated) == kind]
            if sum(item.size for item in alike) < SHARED_BYTES:
                small += alike
            else:
                groups += objects.grouped(alike, BUNDLE_BYTES)
        groups += objects.grouped(small, SHARED_BYTES)
    return [Bundle(number, tuple(group)) for number, group in enumerate(groups)]


def save_bundles(scratch: Scratch, found: Sequence[Bundle]) -> None:
    scratch.write("bundles.json", msgspec.json.encode(found))


def saved_bundles(scratch: Scratch) -> list[Bundle]:
    return msgspec.json.decode(scratch.read("bundles.json"), type=list[Bundle])


def stage(bundle: Bundle, job: Job, folder: str) -> None:
    scratch = Scratch(job.archive.store, folder)
    days = {day: tuple(items) for day, items in groupby(bundle.objects, lambda item: item.day)}
    shared = _decoded_together(job, days) if len(days) > 1 else {}
    for day, items in days.items():
        name = f"{day}.{bundle.number}"
        with _noting_faults(job, scratch, name):
            for number, part in enumerate([shared[day]] if shared else _decoded(job, items)):
                if part.has_erased:
                    scratch.write(f"{name}.{ERASED}.txt", b"")
                _write(job, scratch, f"{name}-{number}", items[0], part)


class Part(NamedTuple):
    """Some of a day's messages as they are filed, and their records, which `mine` marks among the decoded ones."""

    messages: pa.Table
    decoded: Decoded
    mine: np.ndarray
    owned: np.ndarray
    has_erased: bool = False


def _decoded(job: Job, items: Sequence[Archived]) -> Iterator[Part]:
    # With no time of its own, a streamed event belongs to its arrival day, and a loaded one to its load's day.
    day, eraser = None if items[0].origin == STREAM else items[0].day, job.eraser()
    for filed in chain.from_iterable(map(job.decoder.batches, job.archive.read(items))):
        batch, erased = eraser.clean(filed)
        decoded = job.decoder.decode(batch, day)
        owned = filings.owned(batch, decoded.parents)
        yield Part(filed, decoded, np.ones(len(owned), bool), owned, len(erased) > 0)


def _decoded_together(job: Job, days: Mapping[date, Sequence[Archived]]) -> dict[date, Part]:
    """Nothing if the days need a look each: if a load's day could matter, or anything is amiss with one of them."""
    if job.spec.time and not job.spec.message.split and all(items[0].dated for items in days.values()):
        with suppress(Exception):
            read, size = {}, 0
            for day, items in days.items():
                [read[day]] = job.archive.read(items)
                if (size := size + read[day].nbytes) > BATCH_BYTES:
                    return {}
            [batch] = job.decoder.batches(pa.concat_tables(read.values()))
            if not len(job.eraser().clean(batch)[1]):
                decoded = job.decoder.decode(batch)
                owned = filings.owned(batch, decoded.parents)
                places = np.repeat(np.arange(len(read)), list(map(len, read.values())))[decoded.parents]
                return {day: Part(read[day], decoded, places == n, owned & (places == n)) for n, day in enumerate(read)}
    return {}


def _write(job: Job, scratch: Scratch, name: str, source: Archived, part: Part) -> None:
    if moves.misfiled(source.day, part.owned, part.decoded).any():
        raise _Misfiled
    scratch.write(f"{name}.{PROFILE}.txt", msgspec.json.encode(Profile.of(job.spec, part.decoded, part.owned)))
    write_tables(scratch, name, source, part)


def write_tables(scratch: Scratch, name: str, source: Archived, part: Part) -> dict[str, str]:
    """Stage the part's tables, and return the name of each kind's file."""
    tables = _outcomes(source.day, part.decoded, part.owned, part.mine) | {"filings": as_filings(source, part.messages)}
    names = {kind: f"{name}.{kind}.parquet" for kind in tables}
    for kind, table in tables.items():
        scratch.write(names[kind], as_parquet(table))
    return names


def _outcomes(day: date, decoded: Decoded, owned: np.ndarray, filed: np.ndarray) -> dict[str, pa.Table]:
    """The day's tables, by kind. `filed` marks the records of its messages, and `owned` those that count on it."""
    found, away = {}, decoded.rejected | decoded.filtered
    if len(rows := decoded.rows if owned[~away].all() else decoded.rows.filter(owned[~away])):
        found["rows"] = rows
    if (away := away & owned).any():
        found["turned_away"] = turned_away(decoded, away, pa.repeat(day, len(away)))
    if len(records := decoded.records.filter(filed & ~owned)):
        columns = [pa.repeat(day, len(records)), records["message_id"], records["publish_time"]]
        found["elsewhere"] = pa.table([*columns, pa.repeat(True, len(records))], schema=DUPLICATES_SCHEMA)
    return found


def as_filings(source: Archived, batch: pa.Table) -> pa.Table:
    """The messages of this object, or of others in its folder, as rows of FILINGS_SCHEMA."""
    day, dated = (pa.repeat(value, len(batch)) for value in (source.day, source.dated))
    return pa.table([day, batch["message_id"], batch["publish_time"], dated], schema=FILINGS_SCHEMA)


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


def as_parquet(table: pa.Table) -> bytes:
    """A table in the form that `Warehouse.stage` reads."""
    plain, sink = table.cast(pa.schema(map(schema.unmarked, table.schema))), pa.BufferOutputStream()
    options = {"use_dictionary": False, "write_statistics": False, "store_schema": False, "write_batch_size": 16_384}
    pq.write_table(plain, sink, compression="snappy", **options)
    return sink.getvalue().to_pybytes()


class _Misfiled(Exception):
    """The plan gives an event another day than the one that it is filed under."""


@contextmanager
def _noting_faults(job: Job, scratch: Scratch, name: str) -> Iterator[None]:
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
        kind, text = MISFILED, moves.finding(job.target).finding
    except Exception as error:
        kind = FAILED
        text = f"its messages could not be decoded ({error!r:.300}). Unless memory ran out, please report this bug."
    scratch.write(f"{name}.{kind}.txt", text.encode())


def share_begun(scratch: Scratch, bundles: Sequence[Bundle]) -> float:
    """How far the job has come, wherever its workers are: the share of the bundles that have staged something."""
    return len({name.split(".")[1].partition("-")[0] for name in scratch.names() if name[0].isdigit()}) / len(bundles)


def collect(scratch: Scratch, bundles: Sequence[Bundle]) -> dict[date, Staged]:
    found: dict[date, Staged] = defaultdict(Staged)
    names = [name for name in scratch.names() if name.endswith((".parquet", ".txt"))]
    profiles = [name for name in names if name.endswith(f".{PROFILE}.txt")]
    with concurrently.under_way(scratch.read, profiles) as contents:
        for name, content in zip(profiles, contents, strict=True):
            found[date.fromisoformat(name.partition(".")[0])].profile += msgspec.json.decode(content, type=Profile)
    for name in sorted({*names} - {*profiles}):
        day, number, kind, _ = name.split(".")
        staged = found[date.fromisoformat(day)]
        if kind in staged.uris:
            staged.uris[kind].append(scratch.uri(name))
        elif kind == ERASED:
            staged.with_erased.update(item for item in bundles[int(number)].objects if str(item.day) == day)
        elif kind == MOVED:
            staged.moved = True
        elif (fault := Finding(kind, False, scratch.read(name).decode(), forceable=False)) not in staged.faults:
            staged.faults.append(fault)
    return found
