"""sqlglot's own translation, for what the table of functions lacks. `check` warns of each use."""

import re
from collections.abc import Sequence

import duckdb
import sqlglot
from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types

from headrace.errors import QueryError
from headrace.sql import duck, values
from headrace.sql.duck_types import result_field
from headrace.sql.values import STRING, UNKNOWN, Value

_PLACEHOLDER = re.compile(r"\b_headrace_(\d+)\b")


def placeholder(number: int) -> exp.Expr:
    return exp.column(f"_headrace_{number}")


def _as_stock(node: exp.Expr) -> exp.Expr:
    """A call as sqlglot's own parser reads it."""
    return sqlglot.parse_one(f"({node.sql('bigquery')})", "bigquery").this if isinstance(node, exp.Anonymous) else node


def translate(node: exp.Expr, operands: Sequence[Value], what: str) -> Value:
    """`node` has a placeholder for each operand. It is refused, as `what`, if any part of it would be lost."""
    refusal = QueryError(f"{what} is not supported here, or not for these types. docs/sql.md says what is.")
    try:
        tree = node.transform(_as_stock)
        # Told that its operand is a TIMESTAMP, sqlglot refuses EXTRACT for fear of the session's zone. Ours is UTC.
        for column in [] if isinstance(tree, exp.Extract) else list(tree.find_all(exp.Column)):
            if (found := _PLACEHOLDER.fullmatch(column.name)) and operands[int(found[1])].type.known:
                column.type = exp.DataType.build(str(operands[int(found[1])].type), dialect="bigquery")
        tree = annotate_types(tree, dialect="bigquery", overwrite_types=False)
        sql = duck.with_numerics(tree).sql("duckdb", unsupported_level=ErrorLevel.RAISE, comments=False)
    except SqlglotError:
        raise refusal from None
    texts = [literal.name for literal in node.find_all(exp.Literal) if literal.is_string]
    lost = any(re.fullmatch(r"[\w/+:-]+", each) and each.lower() not in sql.lower() for each in texts)
    if lost or len(set(_PLACEHOLDER.findall(sql))) < len(operands):
        raise refusal
    kind = UNKNOWN
    if all(each.type.known for each in operands) and not node.find(exp.Window):
        columns = "".join(f", CAST(NULL AS {each.type.duckdb}) AS _headrace_{n}" for n, each in enumerate(operands))
        try:
            with duck.scratch() as connection:
                [given] = connection.sql(f"SELECT {sql} FROM (SELECT 1{columns})").types
        except duckdb.Error:
            raise refusal from None
        kind = values.INTERVAL if given.id == "interval" else values.of_field(result_field(what, given))
        if given.id in ("list", "struct") or (kind == STRING and given.id != "varchar"):
            kind = kind if str(given) == kind.duckdb else UNKNOWN
    sql = _PLACEHOLDER.sub(lambda found: operands[int(found[1])].sql, sql)
    return Value(f"CAST({sql} AS {kind.duckdb})" if kind.known else f"({sql})", kind)
