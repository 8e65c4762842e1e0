"""Objects that stand for one plain value: MongoDB's Extended JSON, Debezium's decimals, and seconds with nanos."""

import base64
import uuid
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import spellings, times
from headrace.decode.fields import blank, present, starts
from headrace.decode.problems import Problems
from headrace.decode.spellings import Unreadable
from headrace.decode.values import matching, one_by_one, read_texts
from headrace.spec import Column
from headrace.spec.columns import NUMBER_TYPES, TIME_TYPES

_NUMBER = r'"?-?(?:\d[\d.eE+-]*|NaN|Infinity)"?'
_STRING = r'"(?:[^"\\]|\\.)*"'
_SPACE = " \t\r\n"
_TIMESTAMP = Column(type="TIMESTAMP")
_members = msgspec.json.Decoder(dict).decode


def _object(names: str, value: str) -> str:
    return rf'\{{\s*"\$(?:{names})"\s*:\s*{value}\s*\}}'


_WRAPPED_NUMBER = _object("numberInt|numberLong|numberDouble|numberDecimal", _NUMBER)
_WRAPPED_TEXT = _object("oid|uuid|symbol|code", _STRING)
_DATE_AS_COUNT = _object("date", f"(?:{_NUMBER}|{_WRAPPED_NUMBER})")
_DATE_AS_TEXT = _object("date", '"[^"\\\\]*"')


def unwrapped(tokens: pa.Array) -> pa.Array:
    """The tokens, with each of MongoDB's numbers and ids as the bare number or the text that it holds."""
    for pattern, padding in ((_WRAPPED_NUMBER, '"'), (_WRAPPED_TEXT, "")):
        if not starts(tokens, "{").any():
            break
        tokens = pc.coalesce(_inside(matching(tokens, pattern), padding), tokens)
    return tokens


def _inside(objects: pa.Array, padding: str, depth: int = 1) -> pa.Array:
    """What follows the name in objects of one member, which may be nested this deep."""
    if objects.null_count == len(objects):
        return objects
    parts = pc.split_pattern(objects, ":", max_splits=depth)
    lasts = pa.array(parts.offsets.to_numpy()[1:] - 1, mask=~present(objects))
    return pc.ascii_trim(parts.values.take(lasts), _SPACE + "}" + padding)


def read(objects: pa.Array, column: Column, timezone: str) -> tuple[pa.Array, Problems]:
    """The values of the objects that `unwrapped` has left. Each says how it is written, so `format` does not apply."""
    plain = column.model_copy(update={"format": "base64" if column.type == "BYTES" else None})
    texts = pa.nulls(len(objects), pa.string())
    problems: Problems = []
    if column.type in (*TIME_TYPES, "STRING"):
        instants, problems = _dates(objects)
        objects = blank(objects, present(instants) | _marked(problems, len(objects)))
        if column.type == "STRING":
            texts = pc.strftime(instants.cast(pa.timestamp("ms"), safe=False), "%Y-%m-%dT%H:%M:%SZ")
        else:
            texts, plain = instants.cast(pa.int64()).cast(pa.string()), plain.model_copy(update={"format": "epoch_us"})
    others, unknown = one_by_one(objects, pa.nulls(len(objects), pa.string()), partial(_text, kind=column.type), None)
    values, unreadable = read_texts(pc.coalesce(texts, others), plain, timezone)
    return values, problems + unknown + unreadable


def _marked(problems: Problems, count: int) -> np.ndarray:
    return np.isin(np.arange(count), np.concatenate([np.zeros(0, int), *(rows for rows, _ in problems)]))


def _dates(objects: pa.Array) -> tuple[pa.Array, Problems]:
    """MongoDB writes `$date` as a text in UTC or as milliseconds, and one column may have both."""
    counts = matching(objects, _DATE_AS_COUNT)
    texts = matching(blank(objects, present(counts)), _DATE_AS_TEXT)
    counted, first = read_texts(_inside(counts, '"', 2), _TIMESTAMP.model_copy(update={"format": "epoch_ms"}), "UTC")
    written, second = read_texts(_inside(texts, '"'), _TIMESTAMP, "UTC")
    return pc.coalesce(counted, written), first + second


def _text(token: str, kind: str) -> str:
    """The object's value as a text for a column of this type. A time is a count of microseconds."""
    try:
        members = _members(token)
    except msgspec.DecodeError:
        members = {}
    match members:
        case {"$binary": {"base64": str(text), "subType": subtype}} | {"$binary": str(text), "$type": subtype} if (
            kind in ("STRING", "BYTES")
        ):
            data = spellings.from_base64(text)
            is_uuid = kind == "STRING" and subtype in ("04", "4") and len(data) == 16
            return str(uuid.UUID(bytes=data)) if is_uuid else base64.b64encode(data).decode()
        case {"$timestamp": {"t": int(seconds), "i": int(ordinal)}} if kind in ("TIMESTAMP", "INT64"):
            return str(seconds * 10**6 if kind == "TIMESTAMP" else seconds << 32 | ordinal)
        case {"scale": int(scale), "value": str(text), **rest} if kind in (*NUMBER_TYPES, "STRING") and not rest:
            return spellings.base64_decimal(text, scale)
    if kind == "TIMESTAMP":
        return str(times.instant(token))
    raise Unreadable(f"expected {kind}, got an object")
