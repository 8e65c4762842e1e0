"""How the values of Parquet, ORC and Avro files are spelled in JSON, so that nothing is rounded or lost."""

import json
import math
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def exact_float(number: float) -> float | str:
    """NaN and the infinities become texts, since msgspec would write them as null."""
    return number if math.isfinite(number) else json.dumps(number)


def exact_float32(number: float) -> float | str:
    """Going through the shortest text keeps a 32-bit 0.1 as 0.1."""
    return exact_float(float(str(np.float32(number))))


def exact_decimal(number: Decimal) -> msgspec.Raw:
    return msgspec.Raw(f"{number:f}")


def time_text(count: int, kind: pa.DataType) -> str:
    """ISO 8601 text for a stored date, time or timestamp, however far off it is."""
    text = str(np.datetime64(count, "D" if pa.types.is_date(kind) else kind.unit))
    if pa.types.is_time(kind):
        return text.removeprefix("1970-01-01T") if text.startswith("1970-01-01T") else f"{count} {kind.unit}"
    return f"{text}Z" if pa.types.is_timestamp(kind) and kind.tz else text


def json_values(array: pa.Array) -> list[Any]:
    """Python values that msgspec writes exactly. It writes bytes as base64."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return json_values(array.dictionary_decode())
    if pa.types.is_union(kind):
        # Only ORC has unions, and Arrow reads them with a slot for every row in every choice.
        choices = [json_values(array.field(index)) for index in range(kind.num_fields)]
        return [choices[kind.type_codes.index(value.type_code)][row] for row, value in enumerate(array)]
    if pa.types.is_nested(kind):
        return [
            value if valid else None for value, valid in zip(_nested(array), array.is_valid().to_pylist(), strict=True)
        ]
    if pa.types.is_temporal(kind):
        return _times(array)
    if pa.types.is_floating(kind):
        # Going through the shortest text keeps a 32-bit 0.1 as 0.1.
        numbers = (array if kind == pa.float64() else array.cast(pa.string()).cast(pa.float64())).to_pylist()
        return [None if number is None else exact_float(number) for number in numbers]
    if pa.types.is_decimal(kind):
        return [None if number is None else exact_decimal(number) for number in array.to_pylist()]
    if isinstance(kind, pa.JsonType):
        return [None if text is None else msgspec.json.decode(text, type=msgspec.Raw) for text in array.to_pylist()]
    if isinstance(kind, pa.BaseExtensionType) and not isinstance(kind, pa.UuidType):
        return json_values(array.storage)
    return array.to_pylist()


def _nested(array: pa.Array) -> list[Any]:
    kind = array.type
    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        if len(set(names)) < len(names):
            raise ValueError("two columns have one name")
        return [dict(zip(names, row, strict=True)) for row in zip(*map(json_values, array.flatten()), strict=True)]
    if pa.types.is_map(kind):
        entries = _nested(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
        return [{_key(key): value for key, value in map(dict.values, row)} for row in entries]
    elements = iter(json_values(array.flatten()))
    return [list(islice(elements, length or 0)) for length in pc.list_value_length(array).to_pylist()]


def _key(key: Any) -> str:
    return key if isinstance(key, str) else msgspec.json.encode(key).decode().strip('"')


def _times(array: pa.Array) -> list[Any]:
    """Times with a zone are given in UTC. A duration is a count of its unit."""
    kind = array.type
    counts = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    if pa.types.is_duration(kind):
        return counts.to_pylist()
    # Arrow is given no zone, because with one it prints a far year as a wrong, nearer year.
    zoned = pa.types.is_timestamp(kind) and kind.tz
    texts = (array.view(pa.timestamp(kind.unit)) if zoned else array).cast(pa.string())
    texts = pc.replace_substring(texts, " ", "T", max_replacements=1)
    found = (pc.binary_join_element_wise(texts, "Z", "") if zoned else texts).to_pylist()
    for row in pc.indices_nonzero(pc.starts_with(texts, "<")).to_pylist():  # Arrow wrote "<value out of range>".
        found[row] = time_text(counts[row].as_py(), kind)
    return found
