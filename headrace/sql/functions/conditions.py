"""Comparisons, logic and conditional expressions."""

from headrace.sql.functions.table import NoSuchForm, Template, define, python, unless
from headrace.sql.values import FLOAT64, JSON, Value, field_of


def _equal(left: Value, right: Value) -> str:
    """DuckDB holds that NaN equals NaN, and that two NULL fields of structs are equal. GoogleSQL holds neither."""
    if left.type.name == "STRUCT":
        pairs = (_equal(field_of(left, n), field_of(right, n)) for n in range(len(left.type.fields)))
        return f"({' AND '.join(pairs)})"
    return _compared(left, "=", right)


def _compared(left: Value, operator: str, right: Value) -> str:
    if left.type == JSON or left.type.fields:
        raise NoSuchForm
    plain = f"({left.sql} {operator} {right.sql})"
    # DuckDB sorts NaN above every number, so only a NaN on the greater side makes it answer TRUE.
    greater, other = (right, left) if "<" in operator else (left, right)
    if left.type != FLOAT64 or greater.literal is not None or (operator == "=" and other.literal is not None):
        return plain
    return f"CASE WHEN isnan({greater.sql}) AND {other.sql} IS NOT NULL THEN false ELSE {plain} END"


def _ordering(operator: str) -> Template:
    return lambda left, right: _compared(left, operator, right)


def _among(value: Value, *choices: Value) -> str:
    if value.type.fields or value.type in (FLOAT64, JSON):
        return f"({' OR '.join(_equal(value, choice) for choice in choices)})"
    return f"({value.sql} IN ({', '.join(choice.sql for choice in choices)}))"


def _in_array(value: Value, items: Value) -> str:
    each = f"list_transform({items.sql}, lambda _x: {_equal(value, Value('_x', value.type))})"
    return (
        f"CASE WHEN list_contains({each}, true) THEN true WHEN len({items.sql}) > list_count({each}) THEN NULL "
        "ELSE false END"
    )


def _extreme(name: str) -> Template:
    def template(*values: Value) -> str:
        nan = "".join(f" WHEN isnan({value.sql}) THEN {value.sql}" for value in values if value.type == FLOAT64)
        missing = " OR ".join(f"{value.sql} IS NULL" for value in values)
        return f"CASE WHEN {missing} THEN NULL{nan} ELSE {name}({', '.join(value.sql for value in values)}) END"

    return template


def whole(condition: str) -> str:
    """A condition that is computed in full for each row.

    DuckDB reorders the parts of a bare AND or OR as it goes, so which of them fails would depend on the batch.
    """
    return f"coalesce({condition}, false)"


define("=(T, T) BOOL", _equal)
define("!=(T, T) BOOL", lambda left, right: f"(NOT {_equal(left, right)})")
for _operator in ("<", "<=", ">", ">="):
    define(f"{_operator}(T, T) BOOL", _ordering(_operator))
define("BETWEEN(T, T, T) BOOL", lambda x, low, high: f"({_compared(x, '>=', low)} AND {_compared(x, '<=', high)})")
define("IN(T, T...) BOOL", _among)
define("IN UNNEST(T, ARRAY<T>) BOOL", _in_array)
define("IS DISTINCT FROM(T, T) BOOL", "($0 IS DISTINCT FROM $1)")
define("IS NOT DISTINCT FROM(T, T) BOOL", "($0 IS NOT DISTINCT FROM $1)")
define("IS NULL(ANY) BOOL", "($0 IS NULL)")
define("IS(BOOL, BOOL) BOOL", "($0 IS NOT DISTINCT FROM $1)")
define("AND(BOOL...) BOOL", lambda *values: f"({' AND '.join(value.sql for value in values)})")
define("OR(BOOL...) BOOL", lambda *values: f"({' OR '.join(value.sql for value in values)})")
define("NOT(BOOL) BOOL", "(NOT $0)")
define("IF(BOOL, T, T) T", f"CASE WHEN {whole('$0')} THEN $1 ELSE $2 END")
define("IFNULL(T, T) T", "coalesce($0, $1)")
define("COALESCE(T...) T", lambda *values: f"coalesce({', '.join(value.sql for value in values)})")
define("NULLIF(T, T) T", lambda left, right: f"CASE WHEN {_equal(left, right)} THEN NULL ELSE {left.sql} END")
define("GREATEST(T...) T", _extreme("greatest"))
define("LEAST(T...) T", _extreme("least"))
define("IFERROR(T, T) T", "(coalesce(TRY({'value': $0}), {'value': $1})).value")
define("NULLIFERROR(T) T", "TRY($0)")
define("ISERROR(ANY) BOOL", "(TRY({'value': $0}) IS NULL)")


@python(nulls=True)
def error(message: str | None) -> None:
    raise ValueError(message or "ERROR was called.")


define("ERROR(STRING) NULL", unless("headrace_bool('error', $0)", "", "NULL"))
