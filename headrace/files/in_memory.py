"""Events that a Python program holds, as a file that every reader can open."""

import io
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from headrace.codecs.python_events import encode
from headrace.errors import UsageError


class InMemory(str):
    """A file's name that brings its content with it, and so can go wherever a path does."""

    content: bytes

    @classmethod
    def of(cls, name: str, content: bytes) -> Self:
        file = cls(name)
        file.content = content
        return file


def of_events(events: Iterable[Any]) -> InMemory:
    """JSON Lines, with the bytes that `Publisher` would send for each event."""
    lines = io.BytesIO()
    for number, event in enumerate(events, 1):
        if not isinstance(event, Mapping | bytes):
            raise UsageError(
                f"Event {number:,} is of type {type(event).__name__}. Give each event as a dict, or as JSON in bytes."
            )
        line = encode(event).rstrip(b"\r\n")
        if not line.strip() or re.search(rb"[\r\n]", line):
            raise UsageError(f"Event {number:,} is not one line of JSON. Give it as a dict, or send it with Publisher.")
        lines.write(line + b"\n")
    return InMemory.of("events.jsonl", lines.getvalue())


def of_table(rows: Any) -> InMemory:
    """Parquet, from anything that Arrow can read: its own tables, and those of pandas, Polars or DuckDB."""
    content = io.BytesIO()
    try:
        table = pa.table(rows)
        # Arrow makes a column of the unnamed index that a filtered DataFrame has.
        index = [name for name in table.column_names if re.fullmatch(r"__index_level_\d+__", name)]
        pq.write_table(table.drop_columns(index).replace_schema_metadata(), content)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise UsageError(
            f"The table cannot be read: {error}. Give each column one type, or pass the rows as a list of dicts."
        ) from error
    return InMemory.of("events.parquet", content.getvalue())
