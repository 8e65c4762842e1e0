"""JSON functions. They run in Python, because DuckDB's pass numbers through a float."""

import base64
import math
import re
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache, partial, reduce
from typing import Any

from headrace import limits
from headrace.sql.functions import casts
from headrace.sql.functions.table import LITERAL_CHECKS, NoSuchForm, call, define, python
from headrace.sql.json_text import Digits, first_keys, number_of, numbers_in, read, read_leniently, write
from headrace.sql.values import BOOL, BYTES, DATETIME, FLOAT64, INT64, JSON, NUMERIC, TIMESTAMP, Type, Value, named

_MISSING = object()
_SURROGATE = re.compile("[\ud800-\udfff]")
#: One step of a path. The older functions, named JSON_EXTRACT, quote a key as ['a.b'], and the newer as ."a.b".
_STEP = re.compile(r'\.(?:"((?:[^"\\]|\\.)*)"|([^."\[\]$*@\']+))|\[\s*(\d+)\s*\]')
_OLDER_STEP = re.compile(r"\[\s*'((?:[^'\\]|\\.)*)'\s*\]|\.([^.\"\[\]$*@']+)|\[\s*(\d+)\s*\]")


@lru_cache(maxsize=256)
def _steps(path: str, older: bool) -> list[str | int]:
    steps: list[str | int] = []
    at = 1
    while found := (_OLDER_STEP if older else _STEP).match(path, at):
        steps.append(int(found[3]) if found[3] else found[2] or re.sub(r"\\(.)", r"\1", found[1]))
        at = found.end()
    if path[:1] != "$" or path[at:] not in ("", "."):
        raise ValueError(f"{path[:60]!r} is not a JSONPath that this function takes.")
    return steps


def _step(value: Any, step: str | int) -> Any:
    if isinstance(step, str):
        return value.get(step, _MISSING) if isinstance(value, dict) else _MISSING
    return value[step] if isinstance(value, list) and 0 <= step < len(value) else _MISSING


def _scalar(value: Any, normal: bool) -> str | None:
    if value is None or value is _MISSING or isinstance(value, dict | list):
        return None
    return _SURROGATE.sub("\ufffd", value) if type(value) is str else write(value, normal)


@python()
def extract(name: str, normal: bool, document: str, path: str) -> Any:
    steps = _steps(path, "EXTRACT" in name)
    root, unfinished = read_leniently(document)
    value = reduce(_step, steps, root)
    if id(value) in unfinished:
        return None
    if name in ("JSON_VALUE", "JSON_EXTRACT_SCALAR"):
        return _scalar(value, normal)
    if name in ("JSON_QUERY", "JSON_EXTRACT"):
        return None if value is _MISSING or (value is None and not normal) else write(value, normal)
    if not isinstance(value, list):
        return None
    if name in ("JSON_QUERY_ARRAY", "JSON_EXTRACT_ARRAY"):
        return [write(item, normal) for item in value]
    return None if any(isinstance(item, dict | list) for item in value) else [_scalar(item, normal) for item in value]


for _kind in ("STRING", "JSON"):
    for _names, _gives in {
        ("JSON_VALUE", "JSON_EXTRACT_SCALAR"): "STRING",
        ("JSON_QUERY", "JSON_EXTRACT"): _kind,
        ("JSON_QUERY_ARRAY", "JSON_EXTRACT_ARRAY"): f"ARRAY<{_kind}>",
        ("JSON_VALUE_ARRAY", "JSON_EXTRACT_STRING_ARRAY"): "ARRAY<STRING>",
    }.items():
        for _name in _names:
            LITERAL_CHECKS[_name, 1] = partial(_steps, older="EXTRACT" in _name)
            for _takes, _path in ((_kind, "'$'"), (f"{_kind}, STRING", "$1")):
                _sql = call(extract, named(_gives), f"'{_name}'", str(_kind == "JSON"), "$0", _path)
                define(f"{_name}({_takes}) {_gives}", _sql)


@python("OFFSET(JSON, INT64) JSON", "OFFSET(JSON, STRING) JSON")
def member(document: str, step: str | int) -> str | None:
    value = _step(read(document), step)
    return None if value is _MISSING else write(value)


@python("PARSE_JSON(STRING) JSON")
def parse_json(document: str, wide_numbers: str = "exact") -> str:
    value = read(document)
    for digits in numbers_in(document) if wide_numbers == "exact" else ():
        if Decimal(digits) != Decimal(repr(number_of(digits))):
            raise ValueError(f"JSON cannot hold {digits[:60]} exactly. Pass wide_number_mode => 'round'.")
    return write(value)


def _parse_json(document: Value, mode: Value) -> str:
    if mode.literal not in ("exact", "round"):
        raise NoSuchForm
    checked = call(parse_json, JSON, document.sql, mode.sql)
    # A rebuild stores each JSON column this way, as it was sent. DuckDB alone would accept NaN and `[1,]`.
    doubtful = rf"regexp_matches({document.sql}, '(?i),\s*[\]}}]|(^|[:,\[])\s*-?(nan|inf)')"
    kept = f"CAST({document.sql} AS JSON)"
    return (
        checked
        if mode.literal == "exact"
        else f"CASE WHEN NOT {doubtful} THEN {kept} WHEN {checked} IS NOT NULL THEN {kept} END"
    )


define("PARSE_JSON(STRING, STRING) JSON", _parse_json)


@python("JSON_TYPE(JSON) STRING")
def json_type(document: str) -> str:
    kinds = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean", "n": "null"}
    return kinds.get(document.lstrip()[0], "number")


def _expect(document: str, kind: str) -> Any:
    if (found := json_type(document)) != kind:
        raise ValueError(f"expected a JSON {kind}; got {found}. Use the LAX_ function, or SAFE.")
    return read(document)


@python("STRING(JSON) STRING")
def json_string(document: str) -> str:
    return _expect(document, "string")


@python("BOOL(JSON) BOOL")
def json_bool(document: str) -> bool:
    return _expect(document, "boolean")


@python("INT64(JSON) INT64")
def json_int64(document: str) -> int:
    number = number_of(_expect(document, "number"))
    if number != int(number) or not -(2**63) <= number < 2**63:
        raise ValueError(f"the JSON number {number} is not an INT64.")
    return int(number)


@python("FLOAT64(JSON, STRING?) FLOAT64")
def json_float64(document: str, wide_numbers: str = "round") -> float:
    number = number_of(_expect(document, "number"))
    if wide_numbers != "round" and (wide_numbers != "exact" or float(number) != number):
        raise ValueError(f"FLOAT64 cannot hold {number} under this wide_number_mode.")
    return float(number)


@python("LAX_STRING(JSON) STRING")
def lax_string(document: str) -> str | None:
    value = read(document)
    return (
        casts.float_text(number)
        if isinstance(value, Digits) and isinstance(number := number_of(value), float)
        else _scalar(value, True)
    )


@python("LAX_BOOL(JSON) BOOL")
def lax_bool(document: str) -> bool | None:
    value = read(document)
    return (
        bool(number_of(value)) if isinstance(value, Digits) else {"true": True, "false": False}.get(str(value).lower())
    )


@python("LAX_FLOAT64(JSON) FLOAT64")
def lax_float64(document: str) -> float | None:
    value = read(document)
    try:
        return casts.read_float64(value) if isinstance(value, str) else None
    except ValueError:
        return None


@python("LAX_INT64(JSON) INT64")
def lax_int64(document: str) -> int | None:
    value = read(document)
    if isinstance(value, bool):
        return int(value)
    if (near := lax_float64(document)) is None or not abs(near) < 2**64:
        return None
    number = int(Decimal(number_of(value) if isinstance(value, Digits) else value).to_integral(ROUND_HALF_UP))
    return number if -(2**63) <= number < 2**63 else None


def _from_sql(kind: Type, value: Any, as_text: bool) -> Any:
    """A SQL value in the form that `write` takes. TO_JSON_STRING quotes the numbers that a float could not hold."""
    if value is None or kind == BOOL:
        return value
    if kind.name == "ARRAY":
        return [_from_sql(kind.item, item, as_text) for item in value]
    if kind.name == "STRUCT":
        return {
            re.sub(r"^_field_\d+$", "", name): _from_sql(child, value[name], as_text) for name, child in kind.fields
        }
    if kind == JSON:
        return read(write(read(value)))
    if kind == BYTES:
        return base64.b64encode(value).decode()
    shown = casts.text_of(kind, value)
    if kind == FLOAT64:
        if not math.isfinite(value):
            return {"inf": "Infinity", "-inf": "-Infinity"}.get(shown, "NaN")
        return Digits(shown if as_text else repr(value))
    if kind in (INT64, NUMERIC):
        return shown if as_text and (abs(value) > 2**53 or value != int(value)) else Digits(shown)
    return shown.replace(" ", "T").replace("+00", "Z") if kind in (DATETIME, TIMESTAMP) else shown


@python("TO_JSON_STRING(ANY, BOOL?) STRING", nulls=True)
def to_json_string(kind: str, value: Any, pretty: bool | None = False) -> str | None:
    converted = _from_sql(named(kind), value, True)
    return None if pretty is None else _indented(converted, "\n") if pretty else write(converted, normal=False)


def _indented(value: Any, margin: str) -> str:
    if not value or not isinstance(value, dict | list):
        return write(value, normal=False)
    inner = margin + "  "
    if isinstance(value, list):
        return f"[{','.join(inner + _indented(item, inner) for item in value)}{margin}]"
    return f"{{{','.join(f'{inner}{write(key)}: {_indented(item, inner)}' for key, item in value.items())}{margin}}}"


@python("TO_JSON(ANY) JSON", nulls=True)
def to_json(kind: str, value: Any) -> str:
    return write(_from_sql(named(kind), value, False))


@python("JSON_ARRAY(ANY?...) JSON", nulls=True)
def json_array(*typed: Any) -> str:
    return f"[{','.join(map(to_json, typed[::2], typed[1::2]))}]"


@python("JSON_OBJECT(ANY?...) JSON", nulls=True)
def json_object(*typed: Any) -> str:
    keys, values = typed[1::4], [read(value) for value in map(to_json, typed[2::4], typed[3::4])]
    if len(typed) == 4 and isinstance(keys[0], list):
        keys, values = typed[1], values[0]
    if not all(isinstance(key, str) for key in keys) or len(keys) != len(values):
        raise ValueError("JSON_OBJECT needs a STRING key, not NULL, for each value.")
    return write(first_keys(list(zip(keys, values, strict=True))))


@python("JSON_KEYS(JSON, INT64?) ARRAY<STRING>")
def json_keys(document: str, depth: int = limits.SQL_JSON_DEPTH) -> list[str]:
    def paths(value: Any, left: int) -> list[str]:
        found = []
        for key in value if isinstance(value, dict) and left else ():
            name = write(key) if re.search(r'[."\[\]$*@\']', key) else key
            found += [name, *(f"{name}.{inner}" for inner in paths(value[key], left - 1))]
        return found

    if depth < 1:
        raise ValueError("JSON_KEYS needs a depth of 1 or more.")
    return sorted(paths(read(document), depth))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value


@python("JSON_STRIP_NULLS(JSON) JSON")
def json_strip_nulls(document: str) -> str:
    return write(_without_nulls(read(document)))


@python("JSON_REMOVE(JSON, STRING...) JSON")
def json_remove(document: str, *paths: str) -> str:
    value = read(document)
    for path in paths:
        if not (steps := _steps(path, False)):
            raise ValueError("JSON_REMOVE cannot remove the whole value.")
        parent = reduce(_step, steps[:-1], value)
        if _step(parent, steps[-1]) is not _MISSING:
            del parent[steps[-1]]
    return write(value)


def _with(value: Any, steps: list[Any], new: Any) -> Any:
    if not steps:
        return new
    step = steps[0]
    if isinstance(step, str) and isinstance(value, dict | None):
        return (value or {}) | {step: _with((value or {}).get(step), steps[1:], new)}
    if isinstance(step, int) and isinstance(value, list | None):
        if step >= 1000 + len(value or []):
            raise ValueError("JSON_SET can lengthen an array by 1,000 items at most.")
        value = (value or []) + [None] * (step + 1 - len(value or []))
        value[step] = _with(value[step], steps[1:], new)
    return value


@python("JSON_SET(JSON, ANY...) JSON", nulls=True)
def json_set(document: str | None, *typed: Any) -> str | None:
    if document is None:
        return None
    value = read(document)
    for path, kind, new in zip(typed[1::4], typed[2::4], typed[3::4], strict=True):
        value = value if path is None else _with(value, _steps(path, False), read(to_json(kind, new)))
    return write(value)
