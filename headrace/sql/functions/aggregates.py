"""Aggregate and window functions.

A template's first argument writes one of DuckDB's aggregates, with the DISTINCT, ORDER BY and OVER of the call.
"""

from typing import Protocol

from headrace.sql.functions.arrays import joined
from headrace.sql.functions.numbers import quotient
from headrace.sql.functions.table import AGGREGATES, Template, define, let
from headrace.sql.values import FLOAT64, INT64, Value, array, struct


class Over(Protocol):
    def __call__(self, name: str, *arguments: str) -> str: ...

    def items(self, value: str, nulls: bool = True) -> str:
        """SQL for a list of the values, or for NULL if there are none."""


def _define(signature: str, template: Template) -> None:
    define(signature, template, table=AGGREGATES)


def _like(name: str, result: str = "{}") -> Template:
    return lambda over, *values: result.format(over(name, *(value.sql for value in values)))


def _least(over: Over, value: Value) -> str:
    least, greatest = over("min", value.sql), over("max", value.sql)
    return f"CASE WHEN isnan({greatest}) THEN {greatest} ELSE {least} END" if value.type == FLOAT64 else least


def _mean(over: Over, value: Value) -> str:
    totals = f"{{'sum': {over('sum', value.sql)}, 'count': CAST({over('count', value.sql)} AS DECIMAL(38, 9))}}"
    return let(totals, quotient("(_it).sum", "nullif((_it).count, 0)"))


def _text(over: Over, value: Value, delimiter: Value | None = None) -> str:
    between = delimiter.sql if delimiter else "','"
    return let(over.items(value.sql, nulls=False), f"CASE WHEN _it IS NOT NULL THEN {joined('_it', between)} END")


def _quantiles(over: Over, value: Value, count: Value) -> str:
    place = f"greatest(1, (_n * len(_it) + {count.sql} - 1) // {count.sql})"
    picked = f"list_transform(range({count.sql} + 1), lambda _n: _it[{place}])"
    return let(f"list_sort({over.items(value.sql, nulls=False)})", f"CASE WHEN _it IS NOT NULL THEN {picked} END")


def _most_frequent(over: Over, value: Value, count: Value) -> str:
    starts = "list_filter(range(1, len(_it) + 1), lambda _n: _n = 1 OR _it[_n] IS DISTINCT FROM _it[_n - 1])"
    size = "coalesce(_starts[_k + 1], len(_it) + 1) - _n"
    runs = let(starts, f"list_transform(_starts, lambda _n, _k: {{'count': {size}, 'value': _it[_n]}})", "_starts")
    entry = "{'value': (_x).value, 'count': (_x).count}"
    top = f"list_transform(list_sort({runs}, 'DESC')[:{count.sql}], lambda _x: {entry})"
    return let(f"list_sort({over.items(value.sql)})", top)


_define("COUNT(ANY?) INT64", _like("count"))
_define("COUNTIF(BOOL) INT64", lambda over, value: over("count", f"nullif({value.sql}, false)"))
_define("SUM(INT64) INT64", _like("sum", "CAST({} AS BIGINT)"))
_define("SUM(FLOAT64) FLOAT64", _like("sum"))
_define("SUM(NUMERIC) NUMERIC", _like("sum"))
_define("AVG(INT64) FLOAT64", _like("avg"))
_define("AVG(FLOAT64) FLOAT64", _like("avg"))
_define("AVG(NUMERIC) NUMERIC", _mean)
_define("MIN(T) T", _least)
_define("MAX(T) T", _like("max"))
_define("ANY_VALUE(T) T", _like("any_value"))
_define("MAX_BY(T, ANY) T", _like("arg_max_null"))
_define("MIN_BY(T, ANY) T", _like("arg_min_null"))
_define("LOGICAL_AND(BOOL) BOOL", _like("bool_and"))
_define("LOGICAL_OR(BOOL) BOOL", _like("bool_or"))
_define("APPROX_COUNT_DISTINCT(ANY) INT64", lambda over, value: over("count", f"DISTINCT {value.sql}"))
_define("APPROX_QUANTILES(T, INT64) ARRAY<T>", _quantiles)
_define(
    "APPROX_TOP_COUNT(T, INT64) ANY",
    lambda over, value, count: Value(
        _most_frequent(over, value, count), array(struct([("value", value.type), ("count", INT64)]))
    ),
)
_define("GROUPING(ANY) INT64", _like("grouping", "CAST({} AS BIGINT)"))
_define("ARRAY_AGG(T) ARRAY<T>", lambda over, value: over.items(value.sql))
_define("ARRAY_CONCAT_AGG(ARRAY<T>) ARRAY<T>", lambda over, value: f"flatten({over.items(value.sql, nulls=False)})")
_define("STRING_AGG(STRING, STRING?) STRING", _text)
for _name in ("BIT_AND", "BIT_OR", "BIT_XOR"):
    _define(f"{_name}(INT64) INT64", _like(_name))
for _name in ("STDDEV", "STDDEV_SAMP", "STDDEV_POP", "VARIANCE", "VAR_SAMP", "VAR_POP"):
    _define(f"{_name}(FLOAT64) FLOAT64", _like(_name))
for _name in ("CORR", "COVAR_POP", "COVAR_SAMP"):
    _define(f"{_name}(FLOAT64, FLOAT64) FLOAT64", _like(_name))

for _name in ("ROW_NUMBER", "RANK", "DENSE_RANK"):
    _define(f"{_name}() INT64", _like(_name))
for _name in ("PERCENT_RANK", "CUME_DIST"):
    _define(f"{_name}() FLOAT64", _like(_name))
for _name in ("LAG", "LEAD"):
    _define(f"{_name}(T, INT64?, T?) T", _like(_name))
for _name in ("FIRST_VALUE", "LAST_VALUE"):
    _define(f"{_name}(T) T", _like(_name))
_define("NTH_VALUE(T, INT64) T", _like("nth_value"))
_define("NTILE(INT64) INT64", _like("ntile"))
_define("PERCENTILE_CONT(FLOAT64, FLOAT64) FLOAT64", _like("quantile_cont"))
_define("PERCENTILE_DISC(T, FLOAT64) T", _like("quantile_disc"))
