"""Columns that read something outside the record: an attribute, a fact of the message, or its envelope."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import messages
from headrace.decode import fields, paths
from headrace.decode.columns import Reader
from headrace.decode.problems import Problems, grouped
from headrace.decode.screening import screen
from headrace.spec import Column


def read(reader: Reader, records: pa.Table, columns: Mapping[str, Column]) -> tuple[dict[str, pa.Array], Problems]:
    """`records` may be a table of messages, if no column reads an envelope."""
    values: dict[str, pa.Array] = {}
    problems: Problems = []
    attributes = {name: _from(column, _names(column)) for name, column in columns.items() if column.attribute}
    envelope = {name: _from(column, column.envelope) for name, column in columns.items() if column.envelope}
    for source, wanted in (("attributes", attributes), ("envelope", envelope)):
        if wanted:
            found, more = _read_distinct(reader, records[source], wanted)
            values, problems = values | found, problems + more
    for name, column in columns.items():
        if column.meta == "attributes":
            values[name], more = reader.column(name, column, [records["attributes"].combine_chunks().fill_null("{}")])
            problems += more
        elif column.meta == "message_id":
            values[name] = messages.message_ids(records["message_id"]).combine_chunks()
        elif column.meta == "publish_time":
            values[name] = records["publish_time"].combine_chunks()
    return values, problems


def identifying_attributes(records: pa.Table, columns: Mapping[str, Column]) -> pa.Array | None:
    """For a spec with no key: bytes that differ whenever an attribute that a column reads does. None if none does."""
    if any(column.meta == "attributes" for column in columns.values()):
        return records["attributes"].combine_chunks().cast(pa.binary()).fill_null(b"{}")
    names = sorted({name for column in columns.values() for name in _names(column)})
    if not names:
        return None
    distinct = _distinct(records["attributes"])
    tokens = fields.pick(distinct.dictionary.to_pylist(), names).tokens
    joined = pc.binary_join_element_wise(*(tokens[name].fill_null("null") for name in names), ",")
    return joined.cast(pa.binary()).take(distinct.indices)


def _names(column: Column) -> list[str]:
    """An attribute's name may hold dots, and is never a path."""
    return [paths.exact(name) for name in column.attribute]


def _from(column: Column, sources: list[str]) -> Column:
    return column.model_copy(update={"sources": sources})


def _distinct(objects: pa.ChunkedArray) -> pa.DictionaryArray:
    return objects.combine_chunks().cast(pa.binary()).fill_null(b"{}").dictionary_encode()


def _read_distinct(
    reader: Reader, objects: pa.ChunkedArray, columns: Mapping[str, Column]
) -> tuple[dict[str, pa.Array], Problems]:
    """Many records share their attributes and their envelope, so each distinct one is read once."""
    distinct = _distinct(objects)
    texts, unfit = screen(
        pa.table({"data": distinct.dictionary, "attributes": pa.nulls(len(distinct.dictionary), pa.string())})
    )
    found, problems = reader.read(texts, columns)
    values = {name: array.take(distinct.indices) for name, array in found.items()}
    codes = distinct.indices.to_numpy()
    return values, [(np.flatnonzero(np.isin(codes, rows)), why) for rows, why in grouped(unfit) + problems]
