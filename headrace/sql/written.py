"""Which tables a statement would define, change or drop. It may be one that only BigQuery can run."""

from sqlglot import TokenType, exp
from sqlglot.dialects.bigquery import BigQuery
from sqlglot.errors import SqlglotError

from headrace import sql
from headrace.errors import QueryError
from headrace.sql.changes import STATEMENTS

_QUERY_STARTS = (TokenType.SELECT, TokenType.WITH, TokenType.FROM, TokenType.L_PAREN)
#: A table inside one of these is only read.
_READING = (exp.Query, exp.From, exp.Clone, exp.LikeProperty, exp.Reference)


def changing_statement(text: str) -> exp.Expr | None:
    """None for a query. Raises QueryError for a script, or for any statement whose effect cannot be told."""
    try:
        kinds = [token.token_type for token in BigQuery().tokenize(text)]
    except SqlglotError:
        kinds = []
    while kinds and kinds[-1] == TokenType.SEMICOLON:
        kinds.pop()
    # In GoogleSQL, nothing that starts like a query can change a table.
    if kinds and kinds[0] in _QUERY_STARTS and TokenType.SEMICOLON not in kinds:
        return None
    tree = sql.parse(text)
    if not isinstance(tree, STATEMENTS) or any("\\" in name.name for name in tree.find_all(exp.Identifier)):
        raise QueryError("expected a GoogleSQL query, or one plain statement such as INSERT, DELETE or CREATE TABLE.")
    return tree


def tables_written(statement: exp.Expr) -> list[exp.Table]:
    """A dataset that is dropped or changed comes as a table with no name."""
    source = statement.args.get("using") if isinstance(statement, exp.Merge) else None
    nodes = statement.walk(prune=lambda node: isinstance(node, _READING) or node is source)
    return [node for node in nodes if isinstance(node, exp.Table) and node is not source]
