"""Functions of arrays."""

from headrace import limits
from headrace.sql.functions.strings import too_long
from headrace.sql.functions.table import NoSuchForm, call, define, let, python, strict, unless
from headrace.sql.functions.times import MICROSECONDS, MONTHS
from headrace.sql.values import INT64, STRING, Value, array, text


def _concatenated(*arrays: Value) -> str:
    return strict([each.sql for each in arrays], f"list_concat({', '.join(each.sql for each in arrays)})")


define("ARRAY_LENGTH(ARRAY<T>) INT64", "len($0)")
define("ARRAY_REVERSE(ARRAY<T>) ARRAY<T>", strict(["$0"], "list_reverse($0)"))
define("ARRAY_CONCAT(ARRAY<T>...) ARRAY<T>", _concatenated)
define("||(ARRAY<T>, ARRAY<T>) ARRAY<T>", _concatenated)
define("ARRAY_FIRST(ARRAY<T>) T", unless("len($0) = 0", "ARRAY_FIRST cannot take an empty array.", "$0[1]"))
define("ARRAY_LAST(ARRAY<T>) T", unless("len($0) = 0", "ARRAY_LAST cannot take an empty array.", "$0[-1]"))
_FROM, _TO = (
    f"CASE WHEN {end} < 0 THEN greatest(len($0) + {end}, {low}) ELSE least({end}, len($0)) END + 1"
    for end, low in (("$1", 0), ("$2", -1))
)
define("ARRAY_SLICE(ARRAY<T>, INT64, INT64) ARRAY<T>", strict(["$1", "$2"], f"list_slice($0, {_FROM}, {_TO})"))
for _name, _first in (("OFFSET", 0), ("ORDINAL", 1)):
    _outside = f"$1 < {_first} OR $1 >= len($0) + {_first}"
    _item = unless(_outside, f"an array's index is out of bounds. Use SAFE_{_name}.", f"$0[$1 + {1 - _first}]")
    define(f"{_name}(ARRAY<T>, INT64) T", strict(["$0"], _item))
    define(f"SAFE_{_name}(ARRAY<T>, INT64) T", f"CASE WHEN NOT ({_outside}) THEN $0[$1 + {1 - _first}] END")


def joined(items: str, delimiter: str) -> str:
    """SQL for the items that are not NULL, with the delimiter between them. DuckDB wants a constant delimiter."""
    pieces = f"list_transform({items}, lambda _x: {delimiter} || _x)"
    return f"substring(coalesce(list_aggregate({pieces}, 'string_agg', ''), ''), length({delimiter}) + 1)"


for _takes, _items, _added in (
    ("STRING", "$0", "strlen($1)"),
    ("STRING, STRING", "list_transform($0, lambda _y: coalesce(_y, $2))", "(strlen($1) + strlen($2))"),
):
    _growth = f"CAST(len($0) AS DOUBLE) * {_added}"
    _sql = strict(["$0", _added], too_long("ARRAY_TO_STRING", _growth, joined(_items, "$1")))
    define(f"ARRAY_TO_STRING(ARRAY<STRING>, {_takes}) STRING", _sql, _growth)


def _generated(name: str, start: str, end: str, step: str, items: str) -> str:
    """SQL for the items, once the steps from start to end are known to be few enough."""
    steps = f"(CAST({end} AS DOUBLE) - CAST({start} AS DOUBLE)) / {step}"
    few = unless(
        f"{steps} >= {limits.SQL_ARRAY_ITEMS}", f"{name} is over the limit of {limits.SQL_ARRAY_ITEMS:,} items.", items
    )
    return strict([start, end, step], unless(f"{step} = 0", f"{name} cannot take a step of 0.", few))


def _growth_of(start: str, end: str, step: str) -> str:
    return f"16 * (CAST({end} AS DOUBLE) - CAST({start} AS DOUBLE)) / nullif({step}, 0)"


@python()
def sums(start: float, end: float, step: float) -> list[str]:
    """GoogleSQL adds the step again and again, so its rounding errors add up."""
    if start != start or end != end or step - step != 0:
        raise ValueError("GENERATE_ARRAY cannot take NaN, or an infinite step.")
    items = []
    while start <= end if step > 0 else start >= end:
        items.append(repr(start))
        if len(items) > limits.SQL_ARRAY_ITEMS:
            raise ValueError(f"GENERATE_ARRAY is over the limit of {limits.SQL_ARRAY_ITEMS:,} items.")
        start += step
    return items


for _step, _more in (("1", ""), ("$2", ", {0}")):
    _count = f"CASE WHEN sign($1 - $0) = -sign({_step}) THEN 0 ELSE CAST(floor(($1 - $0) / {_step}) AS BIGINT) + 2 END"
    _all = f"list_transform(range({_count}), lambda _n: CAST($0 + _n * {_step} AS DECIMAL(38, 9)))"
    for _kind, _items in {
        "INT64": f"generate_series($0, $1, {_step})",
        "FLOAT64": f"CAST({call(sums, array(STRING), '$0', '$1', _step)} AS DOUBLE[])",
        "NUMERIC": f"list_filter({_all}, lambda _x: sign(_x - $1) != sign({_step}))",
    }.items():
        define(
            f"GENERATE_ARRAY({_kind}, {_kind}{_more.format(_kind)}) ARRAY<{_kind}>",
            _generated("GENERATE_ARRAY", "$0", "$1", _step, _items),
            _growth_of("$0", "$1", _step),
        )


def _dates(start: Value, end: Value, count: Value | None = None, part: Value | None = None) -> str:
    number, unit = count.sql if count else "1", part.literal if part else "DAY"
    if unit in MONTHS:
        step, days = f"to_months(CAST({number} * {MONTHS[unit]} AS INTEGER))", 28 * MONTHS[unit]
    elif unit in ("DAY", "WEEK"):
        days = 7 if unit == "WEEK" else 1
        step = f"to_days(CAST({number} * {days} AS INTEGER))"
    else:
        raise NoSuchForm
    items = f"CAST(generate_series(CAST({start.sql} AS TIMESTAMP), CAST({end.sql} AS TIMESTAMP), {step}) AS DATE[])"
    return _generated(
        "GENERATE_DATE_ARRAY", f"epoch({start.sql})", f"epoch({end.sql})", f"({number} * {days * 86400.0})", items
    )


def _timestamps(start: Value, end: Value, count: Value, part: Value) -> str:
    if part.literal not in MICROSECONDS:
        raise NoSuchForm
    first, last, step = (
        f"epoch_us({start.sql})",
        f"epoch_us({end.sql})",
        f"({count.sql} * {MICROSECONDS[part.literal]})",
    )
    items = f"list_transform(generate_series({first}, {last}, {step}), lambda _n: make_timestamptz(_n))"
    return _generated("GENERATE_TIMESTAMP_ARRAY", first, last, step, items)


_UNITS = " ".join(f"WHEN {text(unit)} THEN {size}" for unit, size in MICROSECONDS.items())
define("GENERATE_DATE_ARRAY(DATE, DATE, INT64?, WORD?) ARRAY<DATE>", _dates, "16 * abs($1 - $0)")
define(
    "GENERATE_TIMESTAMP_ARRAY(TIMESTAMP, TIMESTAMP, INT64, WORD) ARRAY<TIMESTAMP>",
    _timestamps,
    _growth_of(
        "epoch_us($0)",
        "epoch_us($1)",
        f"CAST($2 AS DOUBLE) * CASE $3 {_UNITS} END",
    ),
)


@python()
def first_places(keys: list[bytes]) -> list[int]:
    """Where each key first occurs, counted from 1."""
    places: dict[bytes, int] = {}
    for place, key in enumerate(keys, 1):
        places.setdefault(key, place)
    return list(places.values())


def distinct(items: str) -> str:
    """SQL for the items without repeats, in the order in which each first occurs."""
    keys = "list_transform(_all, lambda _x: create_sort_key(_x, 'ASC NULLS FIRST'))"
    return let(items, f"list_select(_all, {call(first_places, array(INT64), keys)})", "_all")
