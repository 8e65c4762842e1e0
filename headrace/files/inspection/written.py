"""The values of a spec's columns as they were written, before the decoder gives them types."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode.columns import Reader
from headrace.spec import Column, Spec
from headrace.spec.columns import as_sent


class Written(NamedTuple):
    path: str
    column: Column
    tokens: pa.Array
    #: For each token, the index of the object that holds it.
    rows: np.ndarray


def written_values(spec: Spec, objects: list[bytes], wanted: Callable[[Column], bool]) -> Iterator[Written]:
    """The JSON tokens of each wanted column, including those inside records and lists."""
    if objects and (as_json := _as_json(spec.columns, wanted)):
        values = Reader(tuple(spec.nulls), spec.timezone).read(objects, as_json)[0]
        yield from _leaves(spec.columns, values, np.arange(len(objects)), "")


def _as_json(columns: Mapping[str, Column], wanted: Callable[[Column], bool]) -> dict[str, Column]:
    """The wanted columns with the type JSON, which keeps each value as it was written."""
    found = {}
    for name, column in as_sent(columns).items():
        if inner := _as_json(column.fields, wanted):
            found[name] = column.model_copy(update={"fields": inner})
        elif wanted(column):
            found[name] = column.model_copy(update={"type": "JSON", "format": None})
    return found


def _leaves(
    columns: Mapping[str, Column], values: Mapping[str, pa.Array], rows: np.ndarray, prefix: str
) -> Iterator[Written]:
    for name, array in values.items():
        column, holders = columns[name], rows
        if column.repeated:
            array, holders = array.flatten(), np.repeat(rows, pc.list_value_length(array).fill_null(0))
        if column.fields:
            children = dict(zip(array.type.names, array.flatten(), strict=True))
            yield from _leaves(column.fields, children, holders, f"{prefix}{name}.")
        else:
            yield Written(prefix + name, column, array, holders)
