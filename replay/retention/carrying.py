"""Carrying sealed days over to a new epoch. Their rows keep their keys and days, and are cast to the new types."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date

import pyarrow as pa

from headrace.archive.objects import STREAM, Archived
from headrace.archive.sources import Sources
from headrace.display import counted
from headrace.errors import QueryError, UsageError
from headrace.job import Job
from headrace.replay.rebuild.candidate import commit
from headrace.replay.runs import Run
from headrace.schema import element_type, mapped, quoted, sql_type, type_name
from headrace.tables import DUPLICATES_SCHEMA, REJECTED_SCHEMA, listed
from headrace.timed_names import time_of

log = logging.getLogger(__name__)


def carry(old: Job, new: Job, sealed: Mapping[date, Run]) -> None:
    """Raises UsageError, naming the column and the day, if a value cannot be cast."""
    if not sealed:
        return
    warehouse, ref = old.tables.warehouse, old.tables.warehouse.ref
    stored = {field.name.lower(): field for field in warehouse.schema(old.tables.daily) or []}
    if lost := [name for name in _left_out(stored.values(), new.tables.row_schema) if name not in new.spec.unstored]:
        log.warning(
            "The spec no longer has %s. Switching drops those values for good from %s, whose raw data has expired. "
            "To keep them, put them back in the spec before the switch.",
            *(", ".join(lost), counted(len(sealed), "sealed day")),
        )
    values = {
        field.name: _cast(quoted(field.name), stored[field.name.lower()], field, new.spec.timezone, 0)
        for field in new.tables.row_schema
        if field.name.lower() in stored
    }
    days = f"WHERE event_date IN ({', '.join(f'DATE {str(day)!r}' for day in sealed)})"
    try:
        warehouse.query(
            f"INSERT INTO {ref(new.tables.daily)} ({listed(values)}) "
            f"SELECT {', '.join(values.values())} FROM {ref(old.tables.daily)} AS _headrace_row {days}"
        )
    except QueryError:
        for field in (field for field in new.tables.columns if values.get(field.name, "`")[0] != "`"):
            _refuse_uncastable(old, stored[field.name.lower()], field, values[field.name], sealed)
        raise
    for source, into, schema in (
        (old.tables.rejected, new.tables.rejected, REJECTED_SCHEMA),
        (old.tables.duplicates, new.tables.duplicates, DUPLICATES_SCHEMA),
    ):
        names = listed(schema.names)
        warehouse.query(f"INSERT INTO {ref(into)} ({names}) SELECT {names} FROM {ref(source)} AS _headrace_row {days}")
    if new.spec.unstored:
        warehouse.query(new.tables.unquoting_rejections("TRUE"))
    for run in sealed.values():
        commit(
            new.tables, replace(run.amended("expiry"), archive_fingerprint=Sources().fingerprint, objects=0), None, []
        )


def _left_out(stored: Iterable[pa.Field], wanted: Iterable[pa.Field]) -> Iterator[str]:
    """The stored columns that are not wanted, and such fields of a RECORD as `column.field`."""
    by_name = {field.name.lower(): field for field in wanted}
    for was in stored:
        if (field := by_name.get(was.name.lower())) is None:
            yield was.name
        elif type_name(was) == type_name(field) == "RECORD":
            yield from (f"{was.name}.{name}" for name in _left_out(element_type(was), element_type(field)))


def _refuse_uncastable(old: Job, was: pa.Field, field: pa.Field, value: str, days: Iterable[date]) -> None:
    for day in sorted(days):
        rows = f"FROM {old.tables.warehouse.ref(old.tables.daily)} AS _headrace_row WHERE event_date = DATE '{day}'"
        try:
            old.tables.warehouse.query(f"SELECT MAX(LENGTH(TO_JSON_STRING({value}))) AS n {rows}")
        except QueryError as error:
            raise UsageError(
                f"columns.{field.name}: the sealed day {day} has a {sql_type(was)} that cannot be cast to "
                f"{sql_type(field)}, and no raw data to rebuild it from. Nothing was switched. Choose a type that "
                f"holds it, such as STRING, or mend that value in {old.tables.daily}. The warehouse said: {error}"
            ) from error


def _cast(value: str, was: pa.Field, field: pa.Field, zone: str, depth: int) -> str:
    """SQL that fails on a value which the new type cannot hold. Going through its text keeps 2.5 from becoming 3."""
    if sql_type(was) == sql_type(field):
        return value
    old, new = type_name(was), type_name(field)
    is_list, was_list = pa.types.is_list(field.type), pa.types.is_list(was.type)
    if is_list:
        items = value if was_list else f"IF({value} IS NULL, [], [{value}])"
        element, old_element = (
            field.with_type(field.type.value_type),
            was.with_type(was.type.value_type) if was_list else was,
        )
        return mapped(items, lambda item: _cast(item, old_element, element, zone, depth + 1), depth)
    if new in ("JSON", "STRING") and (new == "JSON" or was_list or old == "RECORD"):
        return f"IF({value} IS NULL, NULL, {'TO_JSON' if new == 'JSON' else 'TO_JSON_STRING'}({value}))"
    if was_list or (old == "RECORD") != (new == "RECORD"):
        empty = f"COALESCE(ARRAY_LENGTH({value}), 0) = 0" if was_list else f"{value} IS NULL"
        return f"IF({empty}, CAST(NULL AS {sql_type(field)}), ERROR('it has another shape'))"
    if new == "RECORD":
        children = {child.name.lower(): child for child in was.type}
        parts = (
            _cast(f"{value}.{quoted(child.name)}", children[child.name.lower()], child, zone, depth)
            if child.name.lower() in children
            else f"CAST(NULL AS {sql_type(child)})"
            for child in field.type
        )
        named = ", ".join(f"{part} AS {quoted(child.name)}" for part, child in zip(parts, field.type, strict=True))
        return f"IF({value} IS NULL, NULL, STRUCT({named}))"
    if "TIMESTAMP" in (old, new) and {old, new} & {"DATE", "DATETIME"}:
        return f"{new}({value}, '{zone}')"
    if {old, new} in ({"DATE", "DATETIME"}, {"INT64", "BOOL"}):
        return f"CAST({value} AS {new})"
    text = (
        f"COALESCE(JSON_VALUE({value}), NULLIF(TO_JSON_STRING({value}), 'null'))"
        if old == "JSON"
        else f"CAST({value} AS STRING)"
    )
    return f"TIMESTAMP({text}, '{zone}')" if new == "TIMESTAMP" else f"CAST({text} AS {new})"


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
