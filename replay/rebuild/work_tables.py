"""The tables that a rebuild makes for itself, and the SQL by which their records are matched."""

from typing import Self

import pyarrow as pa

from headrace.messages import RECORD_SUFFIX
from headrace.services.warehouse import Parameters
from headrace.tables.definitions import SCRATCH, Tables
from headrace.timed_names import timed_name


class WorkTables:
    """They are dropped when the block ends. Each method makes one, and returns its name as SQL has it."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._prefix = tables.spec.name + SCRATCH + timed_name()
        self._made: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(self._made):
            self.tables.warehouse.drop(name)

    def saved(self, role: str, sql: str, parameters: Parameters | None = None) -> str:
        self.tables.warehouse.save(self._new(role), sql, parameters)
        return self.tables.warehouse.ref(self._made[-1])

    def staged(self, role: str, columns: pa.Schema, uris: list[str]) -> str:
        self.tables.warehouse.stage(self._new(role), columns, uris)
        return self.tables.warehouse.ref(self._made[-1])

    def _new(self, role: str) -> str:
        self._made.append(f"{self._prefix}_{role}")
        return self._made[-1]


def absent_from(source: str, by_message: bool = False, prefix: str = "") -> str:
    """A condition that `source` lacks `_headrace_record`. With `by_message`, any record of its message will do.

    `prefix` is `_` if that record is a row of events, whose `message_id` and `publish_time` are named with one.
    """
    theirs, ours = (
        f"REGEXP_REPLACE({column}, '{RECORD_SUFFIX}', '')" if by_message else column
        for column in ("_other.message_id", f"_headrace_record.{prefix}message_id")
    )
    return (
        f"NOT EXISTS (SELECT 1 FROM {source} AS _other "
        f"WHERE {theirs} = {ours} AND _other.publish_time = _headrace_record.{prefix}publish_time)"
    )


def recorded_messages(tables: Tables) -> str:
    """A subquery of the records that the published runs saw. The `outcome` of one that another day owns is null."""
    ref = tables.warehouse.ref
    return f"""(SELECT event_date, _message_id AS message_id, _publish_time AS publish_time, 'kept' AS outcome
        FROM {ref(tables.daily)}
        UNION ALL SELECT event_date, message_id, publish_time, IF(elsewhere, NULL, 'duplicates')
        FROM {ref(tables.duplicates)}
        UNION ALL SELECT event_date, message_id, publish_time, outcome FROM {ref(tables.rejected)})"""
