"""Avro container files: each record becomes a JSON object, spelled as the same row of a Parquet file would be."""

import json
import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import fastavro
import pyarrow as pa

from headrace.codecs.avro.reader import speller
from headrace.codecs.avro.types import Type, hooked, parse
from headrace.codecs.fitting import TYPE_FIELD
from headrace.errors import UsageError
from headrace.files import batching, blocks
from headrace.files.declared import declare
from headrace.files.spelling import time_text


def read(stream: BinaryIO, name: str) -> Iterator[pa.Table]:
    try:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        file = fastavro.block_reader(stream)
        schema = parse(json.loads(file.metadata["avro.schema"]))
        top = _arrow_type(schema, {})
        batches = batching.from_rows(batching.as_json(_records(file, schema, stream.tell(), size), name))
        yield from declare(batches, top if pa.types.is_struct(top) else [])
    except UsageError:
        raise
    except Exception as error:  # Damaged bytes make fastavro and its codecs raise errors of many classes.
        raise blocks.damaged(name, "Avro", error) from error


def _records(file: Iterable[Any], schema: Type, end: int, size: int) -> Iterator[Any]:
    exact = schema.for_fastavro(_spelled)
    for block in file:
        for _ in range(block.num_records):
            yield fastavro.schemaless_reader(block.bytes_, exact)
        if block.bytes_.read(1):
            raise ValueError("a block holds more than its count of records")
        end = block.offset + block.size
    if end != size:
        raise ValueError("it ends inside a block")


def _spelled(each: Type, schema: Any) -> Any:
    """fastavro's own conversions fail on a year past 9999, and pass nanoseconds on as a bare number."""
    if each.meaning is None:
        return each.naming_alternatives(schema) if each.kind == "union" else schema
    spell = partial(time_text, kind=each.meaning) if pa.types.is_temporal(each.meaning) else speller(each.meaning)
    return hooked(schema, spell) if spell else schema


def _arrow_type(each: Type, known: dict[Type, pa.DataType]) -> pa.DataType:
    """A choice among several types is JSON, unless all are records. So is a record's reference to itself."""
    if each not in known:
        known[each] = pa.json_()
        parts = {name: _arrow_type(part, known) for name, part in each.parts.items()}
        choices = [kind for kind in parts.values() if kind != pa.null()]
        if each.kind == "record":
            known[each] = pa.struct(parts)
        elif each.kind == "array":
            known[each] = pa.list_(parts["items"])
        elif each.kind == "map":
            known[each] = pa.map_(pa.string(), parts["values"])
        elif each.kind != "union":
            known[each] = each.meaning
        elif len(choices) == 1:
            known[each] = choices[0]
        elif choices and all(map(pa.types.is_struct, choices)):
            known[each] = _merged(choices)
    return known[each]


def _merged(records: list[pa.DataType]) -> pa.DataType:
    """One record with `@type` and the fields of them all. A field whose types differ among them is JSON."""
    fields = {TYPE_FIELD: pa.string()}
    for field in chain.from_iterable(records):
        fields[field.name] = field.type if fields.get(field.name, field.type) == field.type else pa.json_()
    return pa.struct(fields)
