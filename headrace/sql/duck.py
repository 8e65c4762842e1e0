"""GoogleSQL for DuckDB. sqlglot translates the syntax; this mends where the two engines differ in meaning."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import duckdb
import pyarrow as pa
from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify

from headrace.errors import QueryError
from headrace.schema import sql_type

Type = exp.DType
Schemas = Callable[[str], pa.Schema | None]

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.SafeDivide)
_DECIMALS = (Type.DECIMAL, Type.BIGDECIMAL)

# error() cannot stand inside TRY, so the first two fail by a cast that cannot succeed.
# DuckDB divides decimals as floats, so a NUMERIC quotient is worked out in whole billionths.
_MACROS = """
CREATE OR REPLACE MACRO headrace_divisor(x) AS CASE WHEN x = 0 THEN CAST('division by zero' AS TINYINT) ELSE x END;
CREATE OR REPLACE MACRO headrace_integer(x) AS
    CASE WHEN NOT regexp_full_match(x, '\\s*[-+]?(\\d+|0[xX][0-9a-fA-F]+)\\s*') THEN 'not an INT64: ' || x ELSE x END;
CREATE OR REPLACE MACRO headrace_billionths(x) AS CAST(CAST(x AS DECIMAL(38, 9)) * 1000000000 AS HUGEINT);
CREATE OR REPLACE MACRO headrace_quotient(a, b) AS 0.000000001 * CAST(
    (headrace_billionths(a) * 1000000000 + sign(a) * (abs(headrace_billionths(b)) // 2)) // headrace_billionths(b)
    AS DECIMAL(38, 0));
"""


def connect(path: str = ":memory:", folders: Sequence[str] = (), **settings: str | int) -> duckdb.DuckDBPyConnection:
    """A connection in UTC that downloads nothing and reads no files outside `folders`."""
    connection = duckdb.connect(path, config={"autoinstall_known_extensions": False, **settings})
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL python_enable_replacements = false")
    connection.execute("SET allowed_directories = ?", [list(folders)])
    connection.execute("SET enable_external_access = false")
    connection.execute(_MACROS)
    return connection


def explain(error: duckdb.Error) -> str:
    """DuckDB's message, without its quotation of SQL that the user never wrote."""
    if "'division by zero'" in str(error):
        return "division by zero. Use SAFE_DIVIDE."
    return " ".join(str(error).split("\n\nLINE")[0].split())


def translate(tree: exp.Expr, schemas: Schemas) -> str:
    """DuckDB's SQL for a parsed statement, which is used up. `schemas` gives the columns of each table."""
    types = _infer_types(tree, schemas) if tree.find(*_ARITHMETIC, exp.Avg, exp.Cast) else {}
    root = exp.Paren(this=tree)
    nodes = list(tree.walk())  # Held to the end, so that no id in `types` is used again.
    for node in reversed(nodes):
        _mend(node, types)
    try:
        return root.this.sql("duckdb", unsupported_level=ErrorLevel.IGNORE, comments=False, copy=False)
    except (SqlglotError, RecursionError) as error:
        raise QueryError(f"this SQL cannot run in the local engine: {error}") from error


def _infer_types(tree: exp.Expr, schemas: Schemas) -> dict[int, Type]:
    """The type of each node, by id. Inference rewrites the tree, so it works on a copy whose nodes point back."""
    copy = tree.copy()
    for original, twin in zip(tree.walk(), copy.walk(), strict=True):
        twin.meta["origin"] = id(original)
    found = {table.name: schemas(table.name) for table in tree.find_all(exp.Table)}
    tables: dict[str, object] = {
        name: {field.name: sql_type(field) for field in schema} for name, schema in found.items() if schema
    }
    for table in copy.find_all(exp.Table):
        table.set("db", None)
    # DuckDB has the last word on whether a statement is valid.
    with suppress(SqlglotError):
        copy = qualify(copy, dialect="bigquery", schema=tables, validate_qualify_columns=False)
        copy = annotate_types(copy, schema=tables, dialect="bigquery")
    return {node.meta["origin"]: node.type.this for node in copy.walk() if node.type and "origin" in node.meta}


def _wrap(node: exp.Expr, wrapper: Callable[[exp.Expr], exp.Expr], types: dict[int, Type]) -> None:
    hole = exp.Null()
    node.replace(hole)
    types[id(hole.replace(wrapper(node)))] = types.get(id(node), Type.UNKNOWN)


def _as(kind: str) -> Callable[[exp.Expr], exp.Expr]:
    return lambda node: exp.Cast(this=node, to=exp.DataType.build(kind, dialect="duckdb"))


def _call(name: str) -> Callable[[exp.Expr], exp.Expr]:
    return lambda node: exp.Anonymous(this=name, expressions=[node])


def _mend(node: exp.Expr, types: dict[int, Type]) -> None:
    """Mend one node, whose children are already mended."""
    if isinstance(node, exp.DataType) and node.this in _DECIMALS and not node.expressions:
        node.replace(exp.DataType.build("DECIMAL(38, 9)"))
    elif isinstance(node, exp.ParseJSON):
        # json() would pass every number through a float.
        node.replace(_as("JSON")(node.this))
    elif isinstance(node, exp.Cast) and node.is_type(*exp.DataType.INTEGER_TYPES):
        if types.get(id(node.this)) in exp.DataType.TEXT_TYPES:
            _wrap(node.this, _call("headrace_integer"), types)
    elif isinstance(node, exp.Paren | exp.Neg):
        types[id(node)] = types.get(id(node.this), Type.UNKNOWN)
    elif isinstance(node, exp.Literal) and node.is_number and isinstance(node.parent, exp.Alias):
        _widen(node, types)
    elif isinstance(node, exp.Avg) and types.get(id(node.this)) in _DECIMALS:
        _mend_average(node, types)
    elif isinstance(node, _ARITHMETIC):
        _mend_arithmetic(node, types)


def _widen(literal: exp.Expr, types: dict[int, Type]) -> None:
    """GoogleSQL's 1 is an INT64 and its 1.5 a FLOAT64; DuckDB's are an INT32 and a DECIMAL."""
    _wrap(literal, _as("BIGINT" if literal.is_int else "DOUBLE"), types)


def _mend_arithmetic(node: exp.Expr, types: dict[int, Type]) -> None:
    operands = [node.this, node.expression]
    kinds = [types.get(id(operand)) for operand in operands if not operand.is_number]
    numeric = any(kind in _DECIMALS for kind in kinds) and Type.DOUBLE not in kinds
    if all(kind in exp.DataType.INTEGER_TYPES for kind in kinds):
        for operand in operands:
            if operand.is_number:
                _widen(operand, types)
    if isinstance(node, exp.Div):
        _wrap(node.expression, _call("headrace_divisor"), types)
    if not numeric:
        return
    types[id(node)] = Type.DECIMAL
    if isinstance(node, exp.Mul):  # A product's scale doubles.
        _wrap(node, _as("DECIMAL(38, 9)"), types)
    elif isinstance(node, exp.Div | exp.SafeDivide):
        _divide(node, node.this, exp.Nullif(this=node.expression, expression=exp.Literal.number(0)), types)


def _mend_average(average: exp.Expr, types: dict[int, Type]) -> None:
    whole = average.parent if isinstance(average.parent, exp.Window) else average
    parts = []
    for aggregate in (exp.Sum, exp.Count):
        part = aggregate(this=average.this.copy())
        parts.append(part if whole is average else exp.Window(**{**whole.copy().args, "this": part}))
    _divide(whole, parts[0], parts[1], types)


def _divide(node: exp.Expr, dividend: exp.Expr, divisor: exp.Expr, types: dict[int, Type]) -> None:
    quotient = exp.Anonymous(this="headrace_quotient", expressions=[dividend, divisor])
    types[id(node.replace(quotient))] = Type.DECIMAL
