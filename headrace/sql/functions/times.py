"""Dates and times. DuckDB does the calendar's arithmetic on times with no zone, and Python converts between zones."""

from collections.abc import Callable
from datetime import date, datetime, time

from headrace.sql import zones
from headrace.sql.functions.table import (
    LITERAL_CHECKS,
    NoSuchForm,
    Template,
    call,
    define,
    from_utc,
    in_utc,
    let,
    python,
    strict,
    unless,
)
from headrace.sql.values import DATE, DATETIME, INT64, INTERVAL, TIME, TIMESTAMP, Type, Value, text

MICROSECONDS = {
    "MICROSECOND": 1,
    "MILLISECOND": 1_000,
    "SECOND": 1_000_000,
    "MINUTE": 60_000_000,
    "HOUR": 3_600_000_000,
    "DAY": 86_400_000_000,
}
MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_DAY = MICROSECONDS["DAY"]
_WEEKDAYS = ("SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY")
#: The day on which each kind of week starts, where Sunday is 0.
_WEEKS = {"WEEK": 0, "ISOWEEK": 1} | {f"WEEK({name})": number for number, name in enumerate(_WEEKDAYS)}
_FIRST, _LAST = -62_135_596_800_000_000, 253_402_300_799_999_999
_CLOCK_PARTS = {
    "HOUR": "hour({0})",
    "MINUTE": "minute({0})",
    "SECOND": "second({0})",
    "MILLISECOND": "(millisecond({0}) % 1000)",
    "MICROSECOND": "(microsecond({0}) % 1000000)",
}
_CALENDAR_PARTS = {
    **{name: name + "({0})" for name in ("YEAR", "QUARTER", "MONTH", "DAY", "DAYOFYEAR", "ISOYEAR")},
    "DAYOFWEEK": "(dayofweek({0}) + 1)",
    **{name: f"((dayofyear({{0}}) + 6 - (dayofweek({{0}}) + {7 - first}) % 7) // 7)" for name, first in _WEEKS.items()},
    "ISOWEEK": "weekofyear({0})",
}


@python()
def wall_time(moment: datetime, zone: str) -> datetime:
    return zones.local(moment, zone).replace(tzinfo=None)


@python()
def instant(wall: datetime, zone: str) -> datetime:
    return zones.instant(wall, zones.zone(zone))


def civil(value: Value, zone: Value | None = None) -> str:
    """SQL for any date or time as a DATETIME."""
    if value.type == TIMESTAMP:
        return call(wall_time, DATETIME, in_utc(value.sql), zone.sql) if zone else in_utc(value.sql)
    if value.type == INTERVAL:  # It has the same parts.
        return value.sql
    return f"(DATE '1970-01-01' + {value.sql})" if value.type == TIME else f"CAST({value.sql} AS TIMESTAMP)"


def as_type(kind: Type, wall: str, zone: Value | None = None) -> str:
    """The reverse of `civil`."""
    if kind == TIMESTAMP:
        return call(instant, TIMESTAMP, wall, zone.sql) if zone else from_utc(wall)
    return f"CAST({wall} AS {kind.duckdb})"


def _in_range(microseconds: str) -> str:
    outside = f"{microseconds} NOT BETWEEN {_FIRST} AND {_LAST}"
    return f"make_timestamp({unless(outside, 'a date or time is outside the years 1 to 9999.', microseconds)})"


def _part(value: Value, word: Value) -> str:
    """The word, if a value of this type has such a part."""
    part = str(word.literal)
    of_clock = part in _CLOCK_PARTS
    if not (of_clock or part in _CALENDAR_PARTS) or value.type == (DATE if of_clock else TIME):
        raise NoSuchForm
    return part


def _moved(sign: str) -> Template:
    def template(value: Value, count: Value, word: Value | None = None) -> str:
        part, start = _part(value, word) if word else "DAY", civil(value)
        if value.type == TIME:
            step = f"{count.sql} % {_DAY // MICROSECONDS[part]} * {MICROSECONDS[part]}"
            return as_type(TIME, f"make_timestamp(epoch_us({start}) {sign} {step})")
        if part in MICROSECONDS or (part == "WEEK" and value.type != TIMESTAMP):
            end = f"(epoch_us({start}) {sign} {count.sql} * {MICROSECONDS.get(part, 7 * _DAY)})"
        elif part in MONTHS and value.type != TIMESTAMP:
            end = f"epoch_us({start} {sign} to_months(CAST({count.sql} * {MONTHS[part]} AS INTEGER)))"
        else:
            raise NoSuchForm
        return strict([value.sql], as_type(value.type, _in_range(end)))

    return template


def _floor(wall: str, part: str) -> str:
    if part in _WEEKS:
        return (
            f"CAST(CAST({wall} AS DATE) - CAST((dayofweek({wall}) + {7 - _WEEKS[part]}) % 7 AS INTEGER) AS TIMESTAMP)"
        )
    if part.startswith("DAYOF"):
        raise NoSuchForm
    return f"CAST(date_trunc('{part}', {wall}) AS TIMESTAMP)"


def _truncated(value: Value, word: Value, zone: Value | None = None) -> str:
    part = _part(value, word)
    if zone is None:
        floor = _floor(civil(value), part)
        return as_type(value.type, _in_range(f"epoch_us({floor})") if part in _WEEKS else floor)
    if part in _CLOCK_PARTS:  # An hour that the clocks show twice keeps its own offset.
        past = f"epoch_us(_it) - epoch_us({_floor('_it', part)})"
        return let(civil(value, zone), f"make_timestamptz(epoch_us({value.sql}) - ({past}))")
    return as_type(TIMESTAMP, let(civil(value, zone), _floor("_it", part)), zone)


def _difference(end: Value, start: Value, word: Value) -> str:
    """Between TIMESTAMPs it counts whole units, and between other times the boundaries that are crossed."""
    part = _part(end, word)
    if end.type == TIMESTAMP:
        if part not in MICROSECONDS:
            raise NoSuchForm
        return f"((epoch_us({end.sql}) - epoch_us({start.sql})) // {MICROSECONDS[part]})"
    if part in MONTHS or part == "ISOYEAR":
        return f"date_diff('{part}', {civil(start)}, {civil(end)})"
    last, first = (f"epoch_us({_floor(civil(value), part)})" for value in (end, start))
    return f"(({last} - {first}) // {MICROSECONDS.get(part, 7 * _DAY)})"


def _extracted(word: Value, value: Value, zone: Value | None = None) -> Value:
    whole = {"DATE": DATE, "TIME": TIME, "DATETIME": DATETIME}.get(str(word.literal))
    if whole and value.type in (TIMESTAMP, DATETIME):
        return Value(as_type(whole, civil(value, zone)), whole)
    template = (_CLOCK_PARTS | _CALENDAR_PARTS)[_part(value, word)]
    return Value(template.format(civil(value, zone)), INT64)


def _last_day(value: Value, word: Value | None = None) -> str:
    part = _part(Value("", DATE), word) if word else "MONTH"
    start = _floor(civil(value), part)
    if part in _WEEKS:
        following = f"{start} + to_days(7)"
    elif part in MONTHS:
        following = f"{start} + to_months({MONTHS[part]})"
    elif part == "ISOYEAR":
        following = _floor(f"({start} + to_days(380))", part)
    else:
        raise NoSuchForm
    return as_type(DATE, _in_range(f"(epoch_us({following}) - {_DAY})"))


def _interval(count: Value, word: Value) -> str:
    part = str(word.literal)
    if part in MONTHS:
        return f"to_months(CAST({count.sql} * {MONTHS[part]} AS INTEGER))"
    if part in ("DAY", "WEEK"):
        return f"to_days(CAST({count.sql} * {7 if part == 'WEEK' else 1} AS INTEGER))"
    if part not in MICROSECONDS:
        raise NoSuchForm
    return f"to_microseconds({count.sql} * {MICROSECONDS[part]})"


def converter(kind: Type) -> Callable[..., str]:
    """A template that takes any date or time, and perhaps a zone, to this type."""

    def template(value: Value, zone: Value | None = None) -> str:
        return value.sql if value.type == kind else as_type(kind, civil(value, zone), zone)

    return template


# BigQuery lets each of DATE_ADD, DATETIME_ADD and TIMESTAMP_ADD take the others' types. Its own type comes first.
for _own in ("DATE", "DATETIME", "TIMESTAMP", "TIME"):
    for _kind in [_own] if _own == "TIME" else dict.fromkeys([_own, "DATETIME", "TIMESTAMP"]):
        define(f"{_own}_ADD({_kind}, INT64, WORD) {_kind}", _moved("+"))
        define(f"{_own}_SUB({_kind}, INT64, WORD) {_kind}", _moved("-"))
        define(f"{_own}_DIFF({_kind}, {_kind}, WORD) INT64", _difference)
        define(f"{_own}_TRUNC({_kind}, WORD{', STRING?' if _kind == 'TIMESTAMP' else ''}) {_kind}", _truncated)
    define(f"EXTRACT(WORD, {_own}{', STRING?' if _own == 'TIMESTAMP' else ''}) ANY", _extracted)
for _sign in "+-":
    define(f"{_sign}(DATE, INT64) DATE", _moved(_sign))
    # With an INTERVAL, a DATE becomes a DATETIME.
    define(f"{_sign}(DATETIME, INT64, WORD) DATETIME", _moved(_sign))
    define(f"{_sign}(TIMESTAMP, INT64, WORD) TIMESTAMP", _moved(_sign))
define("+(INT64, DATE) DATE", lambda count, day: _moved("+")(day, count))  # type: ignore[operator]
define("-(TIMESTAMP, TIMESTAMP) INTERVAL", "to_microseconds(epoch_us($0) - epoch_us($1))")
define("-(DATE, DATE) INTERVAL", "to_days(CAST($0 - $1 AS INTEGER))")
define("-(DATETIME, DATETIME) INTERVAL", "($0 - $1)")
define("-(TIME, TIME) INTERVAL", "((DATE '1970-01-01' + $0) - (DATE '1970-01-01' + $1))")
define("INTERVAL(INT64, WORD) INTERVAL", _interval)
define("EXTRACT(WORD, INTERVAL) ANY", _extracted)
define("LAST_DAY(DATE, WORD?) DATE", _last_day)
define("LAST_DAY(DATETIME, WORD?) DATE", _last_day)

for _result, _sources in {
    DATE: ("TIMESTAMP, STRING?", "DATETIME", "DATE"),
    DATETIME: ("TIMESTAMP, STRING?", "DATE", "DATETIME"),
    TIME: ("TIMESTAMP, STRING?", "DATETIME", "TIME"),
    TIMESTAMP: ("DATE, STRING?", "DATETIME, STRING?", "TIMESTAMP"),
}.items():
    for _source in _sources:
        define(f"{_result}({_source}) {_result}", converter(_result))
    define(
        f"CURRENT_{_result}(STRING?) {_result}",
        lambda zone=None, kind=_result: converter(kind)(Value("now()", TIMESTAMP), zone),
    )
define("DATETIME(DATE, TIME) DATETIME", "($0 + $1)")
python("DATE(INT64, INT64, INT64) DATE")(date)
python("TIME(INT64, INT64, INT64) TIME")(time)
python("DATETIME(INT64, INT64, INT64, INT64, INT64, INT64) DATETIME")(datetime)

for _name, _size in (("SECONDS", 1_000_000), ("MILLIS", 1_000), ("MICROS", 1)):
    define(f"TIMESTAMP_{_name}(INT64) TIMESTAMP", from_utc(_in_range(f"($0 * {_size})")))
    # Counting from the year 1 makes the division round down before 1970 too.
    define(f"UNIX_{_name}(TIMESTAMP) INT64", f"((epoch_us($0) + {-_FIRST}) // {_size} - {-_FIRST // _size})")
define("UNIX_DATE(DATE) INT64", "($0 - DATE '1970-01-01')")
define("DATE_FROM_UNIX_DATE(INT64) DATE", as_type(DATE, _in_range(f"($0 * {_DAY})")))


def _bucket(value: Value, count: Value, word: Value, origin: Value | None = None) -> str:
    if word.literal not in MICROSECONDS:
        raise NoSuchForm
    moment, width = f"epoch_us({civil(value)})", f"({count.sql} * {MICROSECONDS[word.literal]})"
    start = f"epoch_us({civil(origin or Value(text('1950-01-01'), DATE))})"
    floor = as_type(value.type, _in_range(f"({moment} - (({moment} - {start}) % {width} + {width}) % {width})"))
    return unless(f"{count.sql} <= 0", "a bucket's width must be positive.", floor)


for _kind in ("DATE", "DATETIME", "TIMESTAMP"):
    define(f"{_kind}_BUCKET({_kind}, INT64, WORD, {_kind}?) {_kind}", _bucket)

# The place of each function's time zone.
for _place, _names in enumerate(
    (
        "CURRENT_DATE CURRENT_DATETIME CURRENT_TIME",
        "DATE DATETIME TIME TIMESTAMP STRING",
        "EXTRACT DATE_TRUNC DATETIME_TRUNC TIMESTAMP_TRUNC FORMAT_TIMESTAMP PARSE_TIMESTAMP",
    )
):
    LITERAL_CHECKS.update({(name, _place): zones.zone for name in _names.split()})
