"""Pub/Sub messages as a Cloud Storage or BigQuery subscription stored them: a row for each, with its metadata."""

import binascii
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from headrace import messages
from headrace.codecs import fitting
from headrace.errors import UsageError
from headrace.files.declared import UNTYPED, declared_fields

FIELDS = ("data", "message_id", "publish_time")
#: An id with other characters could be taken for that of a loaded row, or of a split message's record.
_ID = re.compile(r"[\w.-]{1,100}", re.ASCII)
_LATEST_MICROS = 253_402_214_400_000_000


class _Row(msgspec.Struct):
    message_id: str | int
    publish_time: str
    data: msgspec.Raw = msgspec.Raw(b"")
    attributes: dict[str, str] | str | None = None


_row = msgspec.json.Decoder(_Row).decode
_attributes = msgspec.json.Decoder(dict[str, str] | None).decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def are_stored_messages(batch: pa.Table) -> bool:
    """Whether a file's first batch has the columns that a subscription writes, and no others."""
    with suppress(ValueError, RecursionError, IndexError):
        return {*FIELDS} <= _members(batch["data"][0].as_py()).keys() <= {*FIELDS, "attributes", "subscription_name"}
    return False


def read(batches: Iterable[pa.Table], name: str) -> Iterator[pa.Table]:
    """From a file's rows as JSON to the messages themselves, with the columns of `messages.SCHEMA`."""
    number, is_base64 = 0, None
    for batch in batches:
        rows, columns = [], list[tuple[Any, ...]]()
        try:
            for text in batch["data"].to_pylist():
                rows.append(_row(text))
            if is_base64 is None:
                is_base64 = _holds_base64(batch, rows)
            for row, micros in zip(rows, _publish_times(rows), strict=True):
                columns.append(_message(row, micros, is_base64))
        except (ValueError, RecursionError, fitting.Misfit) as error:
            place = number + (len(rows) if len(rows) < len(batch) else len(columns)) + 1
            raise UsageError(
                f"{name}, row {place:,}: not a stored message ({error}). --messages needs the columns data, "
                "message_id and publish_time, which a subscription writes with metadata and with no schema. "
                "Without --messages, each row is an event."
            ) from error
        number += len(batch)
        if columns:
            yield pa.table(list(map(list, zip(*columns, strict=True))), schema=messages.SCHEMA)


def _holds_base64(batch: pa.Table, rows: list[_Row]) -> bool:
    """An export as text does not say whether `data` was BYTES. But JSON, which any other type holds, is not base64."""
    declared = {field.name: field.type for field in declared_fields(batch)}
    if not any(row.data for row in rows) and "data" not in declared:
        raise ValueError("it has no field `data`")
    if declared.get("data", UNTYPED) != UNTYPED:
        return declared["data"] in (pa.binary(), pa.large_binary(), pa.binary_view())
    return all(re.fullmatch(rb'|null|"(?!null")(?:[\w+=/]|\\/|\\u003[dD])*"', row.data) for row in rows)


def _publish_times(rows: list[_Row]) -> Iterable[int]:
    """Microseconds since 1970. Arrow reads the usual spellings in bulk."""
    texts = [row.publish_time for row in rows]
    with suppress(pa.ArrowInvalid):
        return pc.replace_substring(texts, " UTC", "Z").cast(messages.TIMESTAMP).cast(pa.int64()).to_pylist()
    return (fitting.in_field("publish_time", fitting.moment, text, "UTC") // 1_000 for text in texts)


def _message(row: _Row, micros: int, is_base64: bool) -> tuple[bytes, str | None, str, int]:
    data = bytes(row.data)
    if data.startswith(b'"'):
        text = msgspec.json.decode(data)
        data = binascii.a2b_base64(text, strict_mode=True) if is_base64 else text.encode()
    elif data == b"null":
        data = b""
    attributes = _attributes(row.attributes or "null") if isinstance(row.attributes, str) else row.attributes
    if not _ID.fullmatch(str(row.message_id)):
        raise ValueError("its message_id is not one that Pub/Sub gives")
    if not 0 < micros < _LATEST_MICROS:
        raise ValueError("its publish_time is not one that Pub/Sub gives")
    return data, messages.attributes_text(attributes) if attributes else None, str(row.message_id), micros
