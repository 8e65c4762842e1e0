"""Writing a query's result to a file, a piece at a time. The file appears whole or not at all."""

import csv
import io
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from headrace import display, schema
from headrace.errors import QueryError, UsageError
from headrace.timed_names import timed_name

ROW_GROUP_BYTES = 32_000_000
#: A spreadsheet runs a cell that starts like this, unless the whole cell is a number.
_FORMULA = r"^(\s*[-=+@]|[\t\r])"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exported:
    output: Path
    rows: int


def export(pieces: Iterator[pa.Table], path: Path) -> Exported:
    """`pieces` is not started until the file is known to be writable."""
    if (write := _WRITERS.get(path.suffix.lower())) is None:
        raise UsageError(f"--output takes a file that ends in {', '.join(_WRITERS)}; got {path}.")
    rows, draft = 0, path.with_name(f".{timed_name()}.part")

    def counted() -> Iterator[pa.Table]:
        nonlocal rows
        for piece in pieces:
            if not piece.num_columns:
                raise QueryError("the statement has run, but it gives no rows to write. Use --output with a SELECT.")
            rows += len(piece)
            yield piece

    try:
        with draft.open("wb") as file:
            write(counted(), file)
        draft.replace(path)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror or error}. Give --output another path.") from error
    finally:
        if draft.exists():
            draft.unlink()
    return Exported(path, rows)


def _parquet(pieces: Iterator[pa.Table], file: BinaryIO) -> None:
    first = next(pieces)
    fields = pa.schema(map(_for_parquet, first.schema))
    with pq.ParquetWriter(file, fields, compression="zstd") as writer:
        group, size = [first], first.nbytes
        for piece in pieces:
            if size >= ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group).cast(fields))
                group, size = [], 0
            group.append(piece)
            size += piece.nbytes
        writer.write_table(pa.concat_tables(group).cast(fields))


def _for_parquet(field: pa.Field) -> pa.Field:
    """Parquet has a type for JSON. Inside a RECORD or a list it stays text."""
    return pa.field(field.name, pa.json_()) if schema.sql_type(field) == "JSON" else schema.unmarked(field)


def _json_lines(pieces: Iterator[pa.Table], file: BinaryIO) -> None:
    for piece in pieces:
        columns = []
        for field, column in zip(piece.schema, piece.columns, strict=True):
            kind = schema.sql_type(field)
            values = (column if kind in ("INT64", "FLOAT64", "BOOL") else _texts(field, column)).to_pylist()
            if kind == "JSON" or pa.types.is_nested(field.type):
                values = [text and msgspec.Raw(text) for text in values]
            columns.append(display.plain(values) if kind == "FLOAT64" else values)
        names = piece.column_names
        file.write(_encode_lines([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]))


_encode_lines = msgspec.json.Encoder().encode_lines


def _csv(pieces: Iterator[pa.Table], file: BinaryIO) -> None:
    guarded = 0

    def as_text(texts: pa.ChunkedArray) -> pa.ChunkedArray:
        nonlocal guarded
        runs = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
        guarded += pc.sum(runs).as_py() or 0
        return pc.if_else(runs, pc.binary_join_element_wise("'", texts, ""), texts)

    def rows(piece: pa.Table) -> Iterable[tuple[str | int | None, ...]]:
        columns = (
            column if schema.sql_type(field) == "INT64" else as_text(_texts(field, column))
            for field, column in zip(piece.schema, piece.columns, strict=True)
        )
        return zip(*(column.to_pylist() for column in columns), strict=True)

    first = next(pieces)
    with io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(as_text(pa.chunked_array([first.column_names])).to_pylist())
        writer.writerows(chain.from_iterable(map(rows, chain([first], pieces))))
    if guarded:
        log.warning(
            "%s cells start with an added ', so that a spreadsheet does not run them. .jsonl and .parquet add nothing.",
            f"{guarded:,}",
        )


def _texts(field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The values as `query --json` spells them, without the quotes round a text."""
    kind = schema.sql_type(field)
    if kind in ("STRING", "INT64", "BOOL"):
        return column.cast(pa.string())
    if kind in ("TIMESTAMP", "DATETIME"):
        texts = pc.replace_substring(column.cast(pa.timestamp("us")).cast(pa.string()), " ", "T")
        texts = pc.replace_substring(texts, ".000000", "")
        return pc.binary_join_element_wise(texts, "Z" if kind == "TIMESTAMP" else "", "")
    if kind == "JSON" or pa.types.is_nested(field.type):
        values = (row[field.name] for row in display.records(pa.table([column], schema=pa.schema([field]))))
        texts = [display.dumps(value, ensure_ascii=False) for value in values]
        return pc.if_else(column.is_valid(), pa.array(texts, pa.string()), None)
    return pa.chunked_array(
        [[None if each is None else display.cell(each) for each in column.to_pylist()]], pa.string()
    )


_WRITERS: dict[str, Callable[[Iterator[pa.Table], BinaryIO], None]] = {
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".parquet": _parquet,
}
