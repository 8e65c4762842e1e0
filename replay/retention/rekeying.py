"""Giving the rows of sealed days the key that a changed spec would give a resend of them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from headrace.archive import plans
from headrace.archive.catalog import Catalog
from headrace.archive.scratch import scratch_folder
from headrace.decode import keys
from headrace.errors import UsageError
from headrace.plan.job import Job
from headrace.replay.rebuild.work_tables import WorkTables
from headrace.replay.stage.steps import as_parquet
from headrace.schema import quoted
from headrace.spec import Column
from headrace.tables.definitions import listed

_IDENTITY = ["event_date", "_message_id", "_publish_time"]


class Applied(NamedTuple):
    """The key and the columns of the spec that the stored rows have."""

    key: list[str]
    columns: dict[str, Column]


def applied_spec(old: Job) -> Applied:
    catalog = Catalog.read(old.archive.store)
    stored = plans.find(old.archive.store, catalog.plan)
    columns = json.loads(stored)["spec"]["columns"] if stored else {}
    return Applied(catalog.identity["key"], {name: Column.model_validate(each) for name, each in columns.items()})


def reads_alike(old_name: str, old: Column, name: str, column: Column) -> bool:
    """Whether an event gives the new column the value that it gave the old one, whatever their types."""
    elsewhere = all(getattr(old, key) == getattr(column, key) for key in ("expr", "attribute", "meta", "envelope"))
    fields = [{each.lower() for each in one.sources or [own]} for own, one in ((old_name, old), (name, column))]
    return elsewhere and (not column.reads_record or fields[0] <= fields[1])


@contextmanager
def with_new_keys(
    new: Job, applied: Applied, origins: Mapping[str, str], rows: str, columns: list[str], force: bool
) -> Iterator[str]:
    """A subquery of these rows, with their keys computed again if the key has changed.

    `origins` gives the stored name of each column that the rows have. With `force`, a key that cannot be worked out
    stays as it was.
    """
    before = {name: origins.get(name, name) for name in new.spec.key}
    unread = [
        name
        for name, was in before.items()
        if was not in applied.columns or not reads_alike(was, applied.columns[was], name, new.spec.columns[name])
    ]
    retyped = not unread and any(
        applied.columns[was].type != new.spec.columns[name].type for name, was in before.items()
    )
    if list(before.values()) == applied.key and not (unread or retyped):
        yield rows
    elif not before or unread or not before.keys() <= origins.keys():
        _refuse(new, force, "their stored columns do not give it")
        yield rows
    else:
        with _rekeyed(new, rows, columns, force) as rekeyed:
            yield rekeyed


@contextmanager
def _rekeyed(new: Job, rows: str, columns: list[str], force: bool) -> Iterator[str]:
    tables, key = new.tables, new.spec.key
    schema = pa.schema(map(tables.row_schema.field, [*_IDENTITY, "_key"]))
    with scratch_folder(new.archive.store) as scratch, WorkTables(tables) as work:
        pieces = tables.warehouse.stream(f"SELECT {listed([*_IDENTITY, *key])} FROM {rows} AS _headrace_row")
        for number, piece in enumerate(pieces):
            joined = keys.key_bytes([piece[name].combine_chunks() for name in key])
            if joined.null_count:
                _refuse(new, force, "some of their rows have a null in it")
            piece = piece.select(_IDENTITY).filter(joined.is_valid())
            piece = piece.append_column("_key", keys.digests(joined.drop_null().to_pylist()))
            scratch.write(f"{number}.parquet", as_parquet(piece.cast(schema)))
        found = work.staged("keys", schema, list(map(scratch.uri, scratch.names())))
        if len(
            tables.warehouse.query(f"SELECT 1 AS n FROM {found} GROUP BY event_date, _key HAVING COUNT(*) > 1 LIMIT 1")
        ):
            _refuse(new, force, "some of their rows would share it, and be dropped for good as copies")
        new_key = "COALESCE(_headrace_key._key, _headrace_row._key) AS _key"
        selected = ", ".join(new_key if name == "_key" else f"_headrace_row.{quoted(name)}" for name in columns)
        same = " AND ".join(f"_headrace_key.{name} = _headrace_row.{name}" for name in _IDENTITY)
        yield f"(SELECT {selected} FROM {rows} AS _headrace_row LEFT JOIN {found} AS _headrace_key ON {same})"


def _refuse(new: Job, force: bool, why: str) -> None:
    if not force:
        raise UsageError(
            f"key: sealed days have no raw data to work out the new key from, and {why}. Nothing was switched. Choose "
            "a key of stored columns that tells their rows apart, or accept this: "
            + new.target.command("replay --all --force")
        )
