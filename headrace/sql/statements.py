"""A GoogleSQL statement and its parameters, as DuckDB's SQL."""

from sqlglot import exp

from headrace import sql
from headrace.errors import QueryError
from headrace.sql import grammar
from headrace.sql.calls import Findings
from headrace.sql.changes import STATEMENTS, Statements
from headrace.sql.parameters import Parameters, inlined
from headrace.sql.queries import Schemas


def translate(text: str, parameters: Parameters, schemas: Schemas) -> str:
    """`schemas` gives the columns of each table, or None if there is no such table."""
    tree = grammar.parsed(inlined(text, parameters))
    if not isinstance(tree, STATEMENTS):
        raise QueryError("expected a GoogleSQL query, or a statement such as INSERT, DELETE or CREATE TABLE.")
    if parameter := tree.find(exp.Parameter):
        raise QueryError(f"the parameter @{parameter.name} has no value here.")
    with sql.bounded_nesting():
        return Statements(schemas).statement(tree)


def findings_of(text: str, schemas: Schemas, parameters: Parameters | None = None) -> Findings:
    """What translating the statement shows about it. `schemas` need not know every table."""
    translator = Statements(schemas, runs=False)
    with sql.bounded_nesting():
        translator.statement(grammar.parsed(inlined(text, parameters or {})))
    return translator.findings
