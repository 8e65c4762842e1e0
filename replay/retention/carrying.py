"""Carrying sealed days over to a new epoch. Their rows keep their days and values, and take the new types and keys."""

from collections.abc import Container, Iterable, Iterator, Mapping
from datetime import date

import pyarrow as pa

from headrace.archive.objects import STREAM, Archived
from headrace.archive.sources import Sources
from headrace.display import counted
from headrace.errors import QueryError, UsageError
from headrace.plan.job import Job
from headrace.replay.retention import rekeying
from headrace.replay.runs.committing import commit
from headrace.replay.runs.record import Run
from headrace.schema import element_type, quoted, sql_type, type_name
from headrace.services.warehouse import Table
from headrace.spec import Column
from headrace.tables import scrubbing
from headrace.tables.casting import cast
from headrace.tables.definitions import DUPLICATES_SCHEMA, REJECTED_SCHEMA, among, listed
from headrace.timed_names import time_of


def carry(old: Job, new: Job, sealed: Mapping[date, Run], force: bool) -> None:
    """Raises UsageError if a value cannot be cast. Without `force`, also if one would be lost or a key is unknown."""
    if not sealed:
        return
    warehouse, ref = old.tables.warehouse, old.tables.warehouse.ref
    stored = {field.name.lower(): field for field in warehouse.schema(old.tables.daily) or []}
    applied = rekeying.applied_spec(old)
    origins = {name: stored[was.lower()] for name, was in _origins(applied.columns, new, stored).items()}
    wanted = [field for field in new.tables.row_schema if field.name in origins]
    if not force and (lost := [each for field in wanted for each in _fields_left_out(origins[field.name], field)]):
        raise UsageError(
            f"The spec no longer has {', '.join(lost)}, and {counted(len(sealed), 'sealed day')} would lose those "
            "values for good. Nothing was switched. Put them back in the spec, or drop them: "
            + old.target.command("replay --all --force")
        )
    values = {
        each.name: cast(quoted(origins[each.name].name), origins[each.name], each, new.spec.timezone, 0)
        for each in wanted
    }
    # A column that has left the spec stays in the table, as it does without a switch.
    settled = {name.lower() for name in (*new.spec.unstored, *(field.name for field in origins.values()))}
    left = [field for name, field in stored.items() if name not in settled]
    warehouse.ensure_table(Table(new.tables.daily, pa.schema([*new.tables.row_schema, *left]), "event_date"))
    days = f"WHERE {among(sealed)}"
    try:
        for source, into, more in (
            (old.tables.daily, new.tables.daily, left),
            (old.tables.beaten, new.tables.beaten, []),
        ):
            every = values | {field.name: quoted(field.name) for field in more}
            selected = ", ".join(f"{value} AS {quoted(name)}" for name, value in every.items())
            rows = f"(SELECT {selected} FROM {ref(source)} AS _headrace_row {days})"
            renamed = {name: field.name for name, field in origins.items()}
            with rekeying.with_new_keys(new, applied, renamed, rows, list(every), force) as keyed:
                warehouse.query(f"INSERT INTO {ref(into)} ({listed(every)}) SELECT * FROM {keyed} AS _headrace_row")
    except QueryError:
        for field in (field for field in wanted if values[field.name][0] != "`"):
            _refuse_uncastable(old, origins[field.name], field, values[field.name], sealed)
        raise
    for source, into, schema in (
        (old.tables.rejected, new.tables.rejected, REJECTED_SCHEMA),
        (old.tables.duplicates, new.tables.duplicates, DUPLICATES_SCHEMA),
    ):
        names = listed(schema.names)
        warehouse.query(f"INSERT INTO {ref(into)} ({names}) SELECT {names} FROM {ref(source)} AS _headrace_row {days}")
    if new.spec.unstored:
        warehouse.query(scrubbing.unquoting_rejections(new.tables, "TRUE"))
    for run in sealed.values():
        carried = run.amended("expiry", archive_fingerprint=Sources().fingerprint, objects=0, manifest=None)
        commit(new.tables, carried, None, [])


def _origins(applied: Mapping[str, Column], new: Job, stored: Container[str]) -> dict[str, str]:
    """The stored column that each new one takes its values from: its own, or the one that it was renamed from."""
    names = new.tables.row_schema.names
    gone = {name: column for name, column in applied.items() if name.lower() in stored and name not in new.spec.columns}
    renamed = {
        name: was
        for name, column in new.spec.columns.items()
        for was, before in gone.items()
        if name in names and rekeying.reads_alike(was, before, name, column)
    }
    return renamed | {name: name for name in names if name.lower() in stored}


def _fields_left_out(was: pa.Field, field: pa.Field) -> Iterator[str]:
    """The fields of a stored RECORD that its new type lacks, as `column.field`."""
    if type_name(was) == type_name(field) == "RECORD":
        wanted = {child.name.lower(): child for child in element_type(field)}
        for child in element_type(was):
            names = (
                _fields_left_out(child, wanted[child.name.lower()]) if child.name.lower() in wanted else [child.name]
            )
            yield from (f"{was.name}.{name}" for name in names)


def _refuse_uncastable(old: Job, was: pa.Field, field: pa.Field, value: str, days: Iterable[date]) -> None:
    for day in sorted(days):
        rows = f"FROM {old.tables.warehouse.ref(old.tables.daily)} AS _headrace_row WHERE event_date = DATE '{day}'"
        try:
            old.tables.warehouse.query(f"SELECT MAX(LENGTH(TO_JSON_STRING({value}))) AS n {rows}")
        except QueryError as error:
            raise UsageError(
                f"columns.{field.name}: the sealed day {day} has a {sql_type(was)} that cannot be cast to "
                f"{sql_type(field)}, and no raw data to rebuild it from. Nothing was switched. Choose a type that "
                f"holds it, such as STRING. The warehouse said: {error}"
            ) from error


def settled_records(old: Job, day: date, items: Iterable[Archived]) -> set[tuple[str, object]]:
    """The records in a sealed day's objects that its stored rows already stand for, and perhaps a few others."""
    tables, ref = old.tables, old.tables.warehouse.ref
    since = min(
        time_of(item.part) if item.origin == STREAM else old.archive.loads.record(item.origin).loaded_at
        for item in items
    )
    found = tables.warehouse.query(
        f"""SELECT DISTINCT message_id, publish_time FROM (
              SELECT event_date, _message_id AS message_id, _publish_time AS publish_time FROM {ref(tables.daily)}
              UNION ALL SELECT event_date, message_id, publish_time FROM {ref(tables.duplicates)} WHERE NOT elsewhere
            ) AS _headrace_record WHERE event_date = @day AND publish_time >= @since""",
        {"day": day, "since": since},
    )
    return set(zip(found["message_id"].to_pylist(), found["publish_time"].to_pylist(), strict=True))
