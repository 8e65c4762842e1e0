"""A GoogleSQL statement and its parameters, as DuckDB's SQL."""

from sqlglot import exp

from headrace import sql
from headrace.errors import QueryError
from headrace.sql.calls import Findings
from headrace.sql.parameters import Parameters, inlined
from headrace.sql.queries import Schemas, Translator

_STATEMENTS = (
    exp.Query,
    exp.Insert,
    exp.Update,
    exp.Delete,
    exp.Merge,
    exp.Create,
    exp.Drop,
    exp.Alter,
    exp.TruncateTable,
)


def translate(text: str, parameters: Parameters, schemas: Schemas) -> str:
    """`schemas` gives the columns of each table, or None if there is no such table."""
    tree = sql.parse(inlined(text, parameters))
    if not isinstance(tree, _STATEMENTS):
        raise QueryError("expected a GoogleSQL query, or a statement such as INSERT, DELETE or CREATE.")
    if parameter := tree.find(exp.Parameter):
        raise QueryError(f"the parameter @{parameter.name} has no value here.")
    with sql.bounded_nesting():
        return Translator(schemas).statement(tree)


def findings_of(text: str, schemas: Schemas, parameters: Parameters | None = None) -> Findings:
    """What translating the statement shows about it."""
    translator = Translator(schemas)
    try:
        with sql.bounded_nesting():
            translator.statement(sql.parse(inlined(text, parameters or {})))
    except QueryError as error:
        for what in sorted(translator.findings.refused):
            raise QueryError(refusal(what)) from error
        raise
    return translator.findings


def refusal(what: str) -> str:
    return f"BigQuery would refuse {what}. Mend it, with a CAST if the types differ."
