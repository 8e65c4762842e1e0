"""An expression over one row's columns, as a query of DuckDB's over a batch of rows."""

from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp

from headrace import sql
from headrace.errors import QueryError
from headrace.sql import duck, grammar, values
from headrace.sql.calls import Findings
from headrace.sql.queries import Translator
from headrace.sql.scope import Scope, Source

#: The name under which the query reads its rows.
BATCH = "_batch"

_CLOCKS = (exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTime, exp.CurrentTimestamp)
_UNREPEATABLE = {"RAND", "RANDOM", "GENERATE_UUID", "UUID", "GEN_RANDOM_UUID", *(kind.sql_name() for kind in _CLOCKS)}


@dataclass(frozen=True)
class RowQuery:
    #: It gives a struct with one field, `value`. The struct is null for a row on which the expression fails.
    sql: str
    findings: Findings
    #: Whether a row can fail for needing more than the bytes that it was allowed.
    bounded: bool


def translate(text: str, columns: pa.Schema, column_type: str | None, row_bytes: int) -> RowQuery:
    """For a column of any type but BYTES, the query gives the value's text. A condition has no `column_type`."""
    tree = grammar.parsed(text)
    _check(tree)
    translator = Translator(lambda _: None, row_bytes)
    scope = Scope(sources=[Source.table(BATCH, [(field.name, values.of_field(field)) for field in columns])])
    with sql.bounded_nesting():
        value = translator.value(tree, scope)
    if column_type == "STRING":
        value = translator.cast(value, values.STRING, scope) or value
    result = value.sql if column_type in (None, "BYTES") else f"CAST({value.sql} AS VARCHAR)"
    # TRY cannot hold a subquery. Then the whole query fails, and the caller looks for the row.
    guard = "" if translator.joins else "TRY"
    return RowQuery(f"SELECT {guard}({{'value': {result}}}) FROM {BATCH}", translator.findings, translator.bounded)


def _check(tree: exp.Expr) -> None:
    defined = {table.alias.lower() for table in tree.find_all(exp.CTE)}
    for node in tree.walk():
        if isinstance(node, _CLOCKS) or (
            isinstance(node, exp.Anonymous) and node.name.upper().removeprefix("SAFE.") in _UNREPEATABLE
        ):
            raise QueryError("the clock and random values cannot be used: a replay must give what the stream gave.")
        of_many = duck.is_aggregate(node) or isinstance(node, exp.Window | exp.Star)
        table = isinstance(node, exp.Table) and node.name.lower() not in defined
        if table or isinstance(node, exp.Parameter) or (of_many and not node.find_ancestor(exp.Select)):
            raise QueryError("expected an expression over one row's columns. Use a lookup or a check for other rows.")
    if not isinstance(tree, exp.Condition | exp.Subquery):
        raise QueryError("expected an expression, such as fare > 0.")
