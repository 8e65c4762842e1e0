"""Avro container files: each record becomes a JSON object, spelled as the same row of a Parquet file would be."""

import json
import os
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, BinaryIO
from uuid import UUID

import fastavro
import pyarrow as pa

from headrace.errors import UsageError
from headrace.files import batching, blocks
from headrace.files.declared import declare
from headrace.files.spelling import exact_decimal, exact_float, exact_float32, time_text

_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
#: Arrow's type for each Avro type that has no parts, and for each logical type on the type that may carry it.
_TYPES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "enum": pa.string(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
    "fixed uuid": pa.uuid(),
    "int date": pa.date32(),
    "int time-millis": pa.time32("ms"),
    "long time-micros": pa.time64("us"),
    **{f"long timestamp-{word}": pa.timestamp(unit, "UTC") for word, unit in _UNITS.items()},
    **{f"long local-timestamp-{word}": pa.timestamp(unit) for word, unit in _UNITS.items()},
}
#: fastavro's own conversions fail on a year past 9999, and pass nanoseconds on as a bare number. So the values that
#: need care are given this logical type, whose conversion is `_spelled`.
_EXACT = "headrace-exact"


def read(stream: BinaryIO, name: str) -> Iterator[pa.Table]:
    try:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        file = fastavro.block_reader(stream)
        schema = json.loads(file.metadata["avro.schema"])
        top = _arrow_type(schema, {})
        batches = batching.from_rows(batching.as_json(_records(file, schema, stream.tell(), size), name))
        yield from declare(batches, top if pa.types.is_struct(top) else [])
    except UsageError:
        raise
    except Exception as error:  # Damaged bytes make fastavro and its codecs raise errors of many classes.
        raise blocks.damaged(name, "Avro", error) from error


def _records(file: Iterable[Any], schema: Any, end: int, size: int) -> Iterator[Any]:
    exact = fastavro.parse_schema(_marked(schema))
    for block in file:
        for _ in range(block.num_records):
            yield fastavro.schemaless_reader(block.bytes_, exact)
        if block.bytes_.read(1):
            raise ValueError("a block holds more than its count of records")
        end = block.offset + block.size
    if end != size:
        raise ValueError("it ends inside a block")


def plain_type(schema: dict[str, Any]) -> pa.DataType | None:
    """None for a type that has parts, and for the name of a type. Avro ignores a logical type that does not fit."""
    kind, logical = schema["type"], schema.get("logicalType")
    if logical == "decimal" and kind in ("bytes", "fixed"):
        return pa.decimal256(min(schema["precision"], 76), schema.get("scale", 0))
    return _TYPES.get(f"{kind} {logical}", _TYPES.get(kind))


def _marked(schema: Any) -> Any:
    """The schema with `_EXACT` in place of every logical type, and on every floating-point number."""
    if isinstance(schema, list):
        return list(map(_marked, schema))
    if isinstance(schema, str):
        return _marked({"type": schema}) if schema in ("float", "double") else schema
    marked = schema | {part: _marked(schema[part]) for part in ("items", "values") if part in schema}
    if "fields" in schema:
        marked["fields"] = [{"name": field["name"], "type": _marked(field["type"])} for field in schema["fields"]]
    if "logicalType" in schema or schema["type"] in ("float", "double"):
        marked |= {"logicalType": _EXACT, "arrow_type": plain_type(schema)}
    return marked


def _spelled(value: Any, schema: Any, _reader_schema: Any) -> Any:
    kind = schema["arrow_type"]
    if pa.types.is_floating(kind):
        return exact_float32(value) if kind == pa.float32() else exact_float(value)
    if pa.types.is_decimal(kind):
        return exact_decimal(Decimal(f"{int.from_bytes(value, signed=True)}e{-kind.scale}"))
    if pa.types.is_temporal(kind):
        return time_text(value, kind)
    return UUID(bytes=value) if kind == pa.uuid() else value


fastavro.read.LOGICAL_READERS.update(
    {f"{kind}-{_EXACT}": _spelled for kind in ("int", "long", "float", "double", "bytes", "fixed")}
)


def _arrow_type(schema: Any, named: dict[str, pa.DataType]) -> pa.DataType:
    """A choice among several types is JSON, and so is a record's reference to itself."""
    if isinstance(schema, list):
        choices = [kind for kind in (_arrow_type(choice, named) for choice in schema) if kind != pa.null()]
        return choices[0] if len(choices) == 1 else pa.json_()
    schema = {"type": schema} if isinstance(schema, str) else schema
    if "fields" in schema:
        kind = pa.struct([(field["name"], _arrow_type(field["type"], named)) for field in schema["fields"]])
    elif "items" in schema:
        kind = pa.list_(_arrow_type(schema["items"], named))
    elif "values" in schema:
        kind = pa.map_(pa.string(), _arrow_type(schema["values"], named))
    elif (kind := plain_type(schema)) is None:
        kind = named.get(schema["type"].rpartition(".")[2], pa.json_())
    if "name" in schema:
        named[schema["name"].rpartition(".")[2]] = kind
    return kind
