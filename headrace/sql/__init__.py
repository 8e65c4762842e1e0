"""GoogleSQL: parsing users' queries, and running it in DuckDB with BigQuery's meaning."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlglot
from sqlglot import exp

from headrace.errors import QueryError
from headrace.sql import parser


@contextmanager
def bounded_nesting() -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise QueryError("the SQL is nested too deeply. Split it up.") from error


@bounded_nesting()
def parse(sql: str) -> exp.Expr:
    """Parse exactly one statement or expression."""
    try:
        statements = [tree for tree in parser.statements(sql) if tree and not isinstance(tree, exp.Semicolon)]
    except sqlglot.ParseError as error:
        detail = error.errors[0] if error.errors else {}
        where = f" near {detail['highlight']!r} (line {detail['line']})" if detail.get("line") else ""
        raise QueryError(f"not valid GoogleSQL{where}. Put `backticks` round a name that is a keyword.") from error
    except sqlglot.TokenError as error:
        raise QueryError("not valid GoogleSQL: a quote or comment is not closed.") from error
    if len(statements) != 1:
        raise QueryError(f"expected one SQL statement; got {len(statements)}.")
    return statements[0]


def subquery(sql: str) -> str:
    """A user's query, as written, in parentheses."""
    if not isinstance(parse(sql), exp.Query):
        raise QueryError("expected a SELECT.")
    last = [token for token in sqlglot.tokenize(sql, "bigquery") if token.token_type != sqlglot.TokenType.SEMICOLON][-1]
    return f"(\n{sql[: last.end + 1]}\n)"


def column_names(sql: str) -> set[str]:
    """Every name that an expression may use as a column, in lower case."""
    return {part.name.lower() for column in parse(sql).find_all(exp.Column) for part in column.parts}
