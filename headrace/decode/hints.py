"""Saying what a message that is not a JSON object looks like, and which setting would read it."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import fields, screening
from headrace.decode.problems import Problems, grouped
from headrace.spec.message import Message

_NO_OBJECT = (fields.NOT_JSON, fields.NOT_AN_OBJECT, screening.NOT_UTF8)
_LOOKED_AT_BYTES = 4_000


def _looks(message: Message) -> Iterator[tuple[bytes, str]]:
    yield rb"\x1f\x8b\x08", "gzip; set message.compression: gzip"
    yield rb"\x28\xb5\x2f\xfd", "zstd; set message.compression: zstd"
    yield rb"(?s)\x00.{4}\s*[{\[]", "JSON after Confluent's prefix; set message.framing: confluent"
    yield rb"\x00\x00", "Confluent's Avro or Protobuf; set message.format, and message.framing: confluent"
    yield rb"\xc3\x01", "an Avro single object; set message.format: avro, and message.framing: single_object"
    if not message.split:
        yield rb"\s*\[\s*\{", "a JSON list; set message.split: true"
        yield rb"\s*\{[^\n]*\}\s*\n\s*\{", "JSON Lines; set message.split: true"
    yield rb'(?!\s*[{\["])(?s:.*?)[\x00-\x08\x0e-\x1f]', "binary; for Avro or Protobuf, set message.format"


def explained(problems: Problems, records: pa.Table, message: Message) -> Problems:
    """The same problems, with a hint added wherever one fits."""
    return [each for rows, problem in problems for each in _explained(rows, problem, records, message)]


def _explained(rows: np.ndarray, problem: str, records: pa.Table, message: Message) -> Problems:
    if problem not in _NO_OBJECT:
        return [(rows, problem)]
    looks = [(re.compile(start), f"{problem}: it looks like {hint}") for start, hint in _looks(message)]
    starts = pc.binary_slice(records["data"].take(rows), 0, _LOOKED_AT_BYTES).to_pylist()
    reasons = (next((reason for look, reason in looks if look.match(start)), problem) for start in starts)
    return grouped(dict(zip(rows.tolist(), reasons, strict=True)))
