"""DuckDB, set up to run translated GoogleSQL."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb
from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from headrace.errors import QueryError
from headrace.sql.functions.table import AGGREGATES, ENTRY_POINTS, MARK, run

_OTHER_AGGREGATES = {name for kind in exp.ALL_FUNCTIONS if issubclass(kind, exp.AggFunc) for name in kind.sql_names()}
#: DuckDB 2.0.1 counts deleted rows when it skips row groups for ORDER BY with a LIMIT, and then returns too few.
WRONG_OPTIMIZERS = "row_group_pruner"
_idle: list[duckdb.DuckDBPyConnection] = []


def connect(path: str = ":memory:", folders: Sequence[str] = (), **settings: str | int) -> duckdb.DuckDBPyConnection:
    """A connection in UTC that downloads nothing and reads no files outside `folders`."""
    connection = duckdb.connect(path, config={"autoinstall_known_extensions": False, **settings})
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL python_enable_replacements = false")
    connection.execute(f"SET disabled_optimizers = '{WRONG_OPTIMIZERS}'")
    connection.execute("SET allowed_directories = ?", [list(folders)])
    connection.execute("SET enable_external_access = false")
    for kind, name in ENTRY_POINTS.items():
        connection.create_function(name, run, None, kind.duckdb, null_handling="special")  # type: ignore[call-overload]
    return connection


@contextmanager
def scratch() -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection to an empty database, which no other thread uses during the block.

    It must not belong to the thread. Python clears the locals of a server's thread after each request, and closing a
    connection at that moment crashes the process.
    """
    try:
        connection = _idle.pop()
    except IndexError:
        # The limit is fixed, because the default is a share of the machine's memory.
        connection = connect(threads=1, memory_limit="500MB", temp_directory="")
    usable = True
    try:
        yield connection
    except (duckdb.FatalException, duckdb.InternalException):
        usable = False  # After these, DuckDB refuses every query on the same database.
        raise
    finally:
        if usable:
            _idle.append(connection)


def explain(error: duckdb.Error) -> str:
    """DuckDB's message, without its quotation of SQL that the user never wrote."""
    message = " ".join(str(error).split("\n\nLINE")[0].split())
    if ours := re.search(f"(?:ValueError: |string '){MARK}(.*?)(?:' to BOOL.*| At: .*)?$", message):
        return ours[1]
    if missing := re.search(r"Function with name \"?(\w+)\"? does not exist", message):
        return f"{missing[1].upper()} is not supported here. docs/sql.md says what is."
    # Each selected column is given its name with AS, so DuckDB takes an unknown one for a use of that alias.
    if unknown := re.search(r'Column (".*") referenced that exists in the SELECT clause', message):
        return f"there is no column {unknown[1]} in the tables that it selects from."
    return re.sub(r' Did you mean "(pragma_|pg_|duckdb_|sqlite_|information_schema)[^"]*"\?', "", message)


def generated(tree: exp.Expr) -> str:
    """DuckDB's SQL for a tree, with nothing left out."""
    if call := tree.find(exp.Func):  # Each expression has been translated by now, so DuckDB would run its own.
        raise QueryError(f"{call.sql('bigquery')[:60]} is not supported in this place.")
    try:
        return tree.sql("duckdb", unsupported_level=ErrorLevel.RAISE, comments=False, copy=False)
    except SqlglotError as error:
        raise QueryError(f"this SQL is not supported here: {error}") from error


def is_aggregate(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and (
        node.name.upper() in AGGREGATES or node.name.upper() in _OTHER_AGGREGATES
    )
