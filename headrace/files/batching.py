"""Turning a reader's rows into batches of messages."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import pyarrow as pa

from headrace import limits, messages
from headrace.files import blocks


class Misfit(bytes):
    """The text of a row that could not be made an object. It is sent all the same, so that it is counted."""

    attributes: str

    @classmethod
    def of(cls, text: str, problem: str) -> "Misfit":
        row = cls(text.encode())
        row.attributes = json.dumps({messages.PROBLEM_ATTRIBUTE: problem}, separators=(",", ":"))
        return row


def from_array(data: pa.Array, attributes: list[str | None] | None = None) -> Iterator[pa.Table]:
    marks = pa.nulls(len(data), pa.string()) if attributes is None else pa.array(attributes, pa.string())
    return messages.batches(pa.table({"data": data, "attributes": marks}))


def from_rows(rows: Iterable[bytes]) -> Iterator[pa.Table]:
    """Only one batch is held at a time, however much larger the rows are than they were in the file."""
    held: list[bytes] = []
    size = 0
    for row in rows:
        size += len(row) + 8
        if held and (size > messages.BATCH_BYTES or len(held) == messages.BATCH_MESSAGES):
            yield from _with_problems(held)
            held, size = [], len(row) + 8
        held.append(row)
    yield from _with_problems(held)


def as_json(rows: Iterable[Any], name: str) -> Iterator[bytes]:
    for number, data in enumerate(map(msgspec.json.Encoder().encode, rows), 1):
        if len(data) > limits.MESSAGE_BYTES:
            raise blocks.too_long(name, number)
        yield data


def _with_problems(rows: list[bytes]) -> Iterator[pa.Table]:
    return from_array(pa.array(rows, pa.binary()), [row.attributes if type(row) is Misfit else None for row in rows])
