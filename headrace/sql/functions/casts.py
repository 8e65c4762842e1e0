"""CAST. The entry `CAST AS X` takes the type that it casts from."""

import math
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from headrace.sql import zones
from headrace.sql.functions.numbers import numeric
from headrace.sql.functions.table import call, define, python, unless
from headrace.sql.functions.time_formats import clock_on, in_whole_minutes, offset_text
from headrace.sql.functions.times import converter
from headrace.sql.values import BOOL, DATE, DATETIME, FLOAT64, INT64, NUMERIC, STRING, TIME, TIMESTAMP, Type

_SPACE = " \t\n\v\f\r"
_INTEGER = re.compile(r"[-+]?(?:\d+|(0[xX])[0-9a-fA-F]+)", re.ASCII)
_DECIMAL = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_DATE = r"(\d{4,5})-(\d\d?)-(\d\d?)"
_CLOCK = r"(\d\d?):(\d\d?):(\d\d?)(?:\.(\d{1,6}))?"
_MOMENT = re.compile(rf"{_DATE}(?:[ Tt]{_CLOCK})?(.*)", re.ASCII | re.DOTALL)


def _refuse(value: str, kind: str) -> ValueError:
    return ValueError(f"{value[:60]!r} is not {'an' if kind == 'INT64' else 'a'} {kind}. Use SAFE_CAST to get NULL.")


@python()
def read_int64(value: str) -> int:
    found = _INTEGER.fullmatch(value.strip(_SPACE))
    if not found or not -(2**63) <= (number := int(found[0], 16 if found[1] else 10)) < 2**63:
        raise _refuse(value, "INT64")
    return number


@python()
def read_float64(value: str) -> float:
    if (integer := _INTEGER.fullmatch(value.strip(_SPACE))) and integer[1]:
        return float.fromhex(value)
    if not re.fullmatch(rf"{_DECIMAL}|[-+]?(?i:inf|infinity|nan)", value.strip(_SPACE), re.ASCII):
        raise _refuse(value, "FLOAT64")
    return float(value)


@python()
def read_numeric(value: str) -> Decimal:
    if not re.fullmatch(_DECIMAL, value.strip(_SPACE), re.ASCII):
        raise _refuse(value, "NUMERIC")
    return numeric(Decimal(value))


# DuckDB reads the plainest spellings rightly, and much faster.
for _kind, _plain, _reader in (
    (INT64, r"-?\d{1,18}", read_int64),
    (FLOAT64, r"-?\d{1,30}(\.\d{1,30})?", read_float64),
    (NUMERIC, r"-?\d{1,28}(\.\d{1,9})?", read_numeric),
):
    _read = call(_reader, _kind, "$0")
    _sql = f"CASE WHEN regexp_full_match($0, '{_plain}') THEN CAST($0 AS {_kind.duckdb}) ELSE {_read} END"
    define(f"CAST AS {_kind}(STRING) {_kind}", _sql)
define("CAST AS INT64(FLOAT64) INT64", "CAST(round($0) AS BIGINT)")
define("CAST AS INT64(NUMERIC) INT64", "CAST($0 AS BIGINT)")
define("CAST AS INT64(BOOL) INT64", "CAST($0 AS BIGINT)")
define("CAST AS FLOAT64(INT64) FLOAT64", "CAST($0 AS DOUBLE)")
# DuckDB's own cast rounds twice, and its reading of text only once.
define("CAST AS FLOAT64(NUMERIC) FLOAT64", "CAST(CAST($0 AS VARCHAR) AS DOUBLE)")
define("CAST AS NUMERIC(INT64) NUMERIC", "CAST($0 AS DECIMAL(38, 9))")
define("CAST AS BOOL(INT64) BOOL", "($0 != 0)")
define(
    "CAST AS BOOL(STRING) BOOL",
    unless(
        "lower($0) NOT IN ('true', 'false')",
        "only 'true' and 'false' are a BOOL. Use SAFE_CAST to get NULL.",
        "(lower($0) = 'true')",
    ),
)
define("CAST AS BYTES(STRING) BYTES", "encode($0)")
define("CAST AS STRING(BYTES) STRING", "decode($0)")
define("CAST AS STRING(NUMERIC) STRING", "rtrim(rtrim(CAST(CAST($0 AS DECIMAL(38, 9)) AS VARCHAR), '0'), '.')")
for _source in ("INT64", "BOOL", "DATE"):
    define(f"CAST AS STRING({_source}) STRING", "CAST($0 AS VARCHAR)")
for _kind, _sources in {
    DATE: (DATETIME, TIMESTAMP),
    TIME: (DATETIME, TIMESTAMP),
    DATETIME: (DATE, TIMESTAMP),
    TIMESTAMP: (DATE, DATETIME),
}.items():
    for _other in _sources:
        define(f"CAST AS {_kind}({_other}) {_kind}", converter(_kind))


@python("CAST AS NUMERIC(FLOAT64) NUMERIC")
def float_as_numeric(value: float) -> Decimal:
    return numeric(Decimal(value))


@python("CAST AS STRING(FLOAT64) STRING")
def float_text(value: float) -> str:
    short = f"{value + 0.0:.15g}"  # Adding 0 drops the sign of -0.
    return short if not math.isfinite(value) or float(short) == value else f"{value:.17g}"


@python("CAST AS STRING(TIME) STRING", "CAST AS STRING(DATETIME) STRING")
def civil_text(value: time | datetime) -> str:
    """The fraction of a second has no, three or six digits."""
    return str(value).removesuffix("000") if value.microsecond else str(value)


@python("CAST AS STRING(TIMESTAMP) STRING", "STRING(TIMESTAMP, STRING?) STRING")
def timestamp_text(moment: datetime, zone: str = "UTC") -> str:
    shown = in_whole_minutes(moment, zone)
    return civil_text(shown.replace(tzinfo=None)) + offset_text(shown, ":", short=True)


@python("CAST AS DATE(STRING) DATE")
def read_date(value: str) -> date:
    if not (found := re.fullmatch(_DATE, value, re.ASCII)):
        raise _refuse(value, "DATE")
    return date(*map(int, found.groups()))


@python("CAST AS TIME(STRING) TIME")
def read_time(value: str) -> time:
    if not (found := re.fullmatch(_CLOCK, value, re.ASCII)):
        raise _refuse(value, "TIME")
    return clock_on(date(2000, 1, 1), int(found[1]), int(found[2]), int(found[3]), found[4] or "").time()


def _wall_and_rest(value: str, kind: str) -> tuple[datetime, str]:
    if not (found := _MOMENT.fullmatch(value)):
        raise _refuse(value, kind)
    year, month, day, hour, minute, second = (int(number or 0) for number in found.groups()[:6])
    return clock_on(date(year, month, day), hour, minute, second, found[7] or ""), found[8]


@python("CAST AS DATETIME(STRING) DATETIME", "DATETIME(STRING) DATETIME")
def read_datetime(value: str) -> datetime:
    wall, rest = _wall_and_rest(value, "DATETIME")
    if rest:
        raise _refuse(value, "DATETIME")
    return wall


@python("CAST AS TIMESTAMP(STRING) TIMESTAMP", "TIMESTAMP(STRING, STRING?) TIMESTAMP")
def read_timestamp(value: str, zone: str | None = None) -> datetime:
    wall, rest = _wall_and_rest(value, "TIMESTAMP")
    if rest and (zone is not None or ":" not in value.removesuffix(rest) or not re.match("[-+Zz]| [^-+]", rest)):
        raise _refuse(value, "TIMESTAMP")
    if rest in ("Z", "z"):
        return zones.instant(wall, UTC)
    return zones.instant(wall, zones.zone(rest.removeprefix(" ") if rest else "UTC" if zone is None else zone))


@python("DATE(STRING, STRING?) DATE")
def date_of_text(value: str, zone: str = "UTC") -> date:
    return zones.local(read_timestamp(value), zone).date()


@python()
def interval_text(months: int, days: int, microseconds: int) -> str:
    seconds, fraction = divmod(abs(microseconds), 10**6)
    clock = f"{'-' * (microseconds < 0)}{seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}"
    decimals = f".{fraction:06}".removesuffix("000") if fraction else ""
    return f"{'-' * (months < 0)}{abs(months) // 12}-{abs(months) % 12} {days} {clock}{decimals}"


_PARTS = "year($0) * 12 + month($0)", "day($0)", "(hour($0) * 60 + minute($0)) * 60000000 + microsecond($0)"
define("CAST AS STRING(INTERVAL) STRING", call(interval_text, STRING, *_PARTS))


def text_of(kind: Type, value: Any) -> str:
    """What CAST(value AS STRING) gives."""
    if kind == TIMESTAMP:
        return timestamp_text(value.replace(tzinfo=None))
    if kind == NUMERIC:
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if kind in (TIME, DATETIME):
        return civil_text(value)
    return float_text(value) if kind == FLOAT64 else str(value).lower() if kind == BOOL else str(value)
