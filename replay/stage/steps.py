"""The batch job's steps as plain functions, and reading back what they staged.

A step's output has a name that depends only on its input, so a retried bundle stages nothing twice.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from headrace import clients, schema
from headrace.archive import objects
from headrace.archive.objects import Archived, Damaged
from headrace.job import Job
from headrace.storage import Store
from headrace.tables import REJECTED_SCHEMA

#: Of compressed objects: about 200,000 ordinary events.
BUNDLE_BYTES = 8_000_000
PREVIEW_BYTES = 1_000


@dataclass(frozen=True)
class Bundle:
    """Some of one day's objects: a worker's unit of work."""

    day: date
    number: int
    objects: tuple[Archived, ...]


@dataclass(frozen=True)
class Piece:
    day: date
    name: str
    kind: str  # messages, rows or turned_away
    table: pa.Table


@dataclass
class Staged:
    """What the job left for one day."""

    uris: dict[str, list[str]] = field(default_factory=lambda: {"rows": [], "turned_away": []})
    damage: list[str] = field(default_factory=list)
    #: An object was merged or refiled between the listing and the reading.
    moved: bool = False


def bundles(days: Mapping[date, list[Archived]]) -> list[Bundle]:
    groups = [(day, group) for day, found in days.items() for group in objects.grouped(found, BUNDLE_BYTES)]
    return [Bundle(day, number, tuple(group)) for number, (day, group) in enumerate(groups)]


def read(bundle: Bundle, job: Job, folder: str) -> Iterator[Piece]:
    store, name = clients.store(job.target), f"{bundle.day}.{bundle.number}"
    try:
        for number, batch in enumerate(objects.read(store, bundle.objects)):
            yield Piece(bundle.day, f"{name}-{number}", "messages", batch)
    except Damaged as damage:
        store.create(f"{folder}/{name}.damaged.txt", str(damage).encode())
    except FileNotFoundError:
        store.create(f"{folder}/{name}.moved.txt", b"")


def decode(piece: Piece, job: Job) -> Iterator[Piece]:
    decoded = job.decoder.decode(piece.table, piece.day)
    if pc.any(pc.not_equal(decoded.rows["event_date"], piece.day)).as_py():
        raise AssertionError(f"A message filed under {piece.day} now has another day, though the identity is the same.")
    if len(decoded.rows):
        yield Piece(piece.day, piece.name, "rows", decoded.rows)
    away = decoded.rejected | decoded.filtered
    if away.any():
        messages, filtered = piece.table.filter(away), decoded.filtered[away]
        starts = pc.binary_slice(pc.if_else(filtered, None, messages["data"]), 0, PREVIEW_BYTES).to_pylist()
        columns = [
            pa.repeat(piece.day, len(messages)),
            messages["message_id"],
            messages["publish_time"],
            np.where(filtered, "filtered", "rejected"),
            decoded.reasons.filter(away),
            [None if start is None else start.decode(errors="replace") for start in starts],
        ]
        yield Piece(piece.day, piece.name, "turned_away", pa.table(columns, schema=REJECTED_SCHEMA))


def write(piece: Piece, job: Job, folder: str) -> None:
    table, sink = piece.table, pa.BufferOutputStream()
    plain = table.cast(pa.schema(map(schema.unmarked, table.schema)))
    pq.write_table(plain, sink, compression="snappy", use_dictionary=False, write_statistics=False, store_schema=False)
    clients.store(job.target).create(f"{folder}/{piece.name}.{piece.kind}.parquet", sink.getvalue().to_pybytes())


def collect(store: Store, folder: str) -> dict[date, Staged]:
    found: dict[date, Staged] = defaultdict(Staged)
    for name in store.objects(folder):
        day, _, kind, _ = name.rpartition("/")[2].split(".")
        staged = found[date.fromisoformat(day)]
        if kind == "damaged":
            staged.damage.append(store.read(name).decode())
        elif kind == "moved":
            staged.moved = True
        else:
            staged.uris[kind].append(store.uri(name))
    return found
