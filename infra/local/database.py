"""The local Warehouse: a DuckDB file that takes GoogleSQL and gives BigQuery's types."""

import glob
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa
from sqlglot import exp

from headrace import schema
from headrace.errors import Conflict, QueryError, ServiceError
from headrace.infra.local import database_file
from headrace.infra.local.gate import Gate
from headrace.infra.local.memory import Memory
from headrace.services.endpoints import REWRITE_MARK
from headrace.services.warehouse import Parameters, Table
from headrace.sql import duck
from headrace.sql.duck_types import duckdb_type, quoted, result_schema
from headrace.sql.statements import translate

#: DuckDB makes a streamed result this many rows at a time, and wide rows are then cut into pieces of about this size.
STREAMED_ROWS, STREAMED_BYTES = 2_048, 4_000_000

REWRITE_PATIENCE_SECONDS = 60.0

T = TypeVar("T")
Cursor = duckdb.DuckDBPyConnection


class Database:
    def __init__(self, folder: Path) -> None:
        """SQL can read Parquet under `folder`, and no other file."""
        self._path = folder / database_file.FILE_NAME
        self._open, self._gate = ExitStack(), Gate()
        self._connect()
        self._transactions = threading.Lock()
        #: The columns of each table that has been asked for since it was last defined, by its name in lower case.
        self._schemas: dict[str, pa.Schema | None] = {}
        self._forgetting = threading.Lock()

    def _connect(self) -> None:
        self._connection = self._open.enter_context(
            database_file.opened(
                self._path.parent,
                # Compressing ids and hashes would double the time of every write.
                disabled_compression_methods="dict_fsst,fsst",
            )
        )
        self._memory = Memory(self._connection)
        self._open.callback(self._memory.lift_limit)

    def close(self) -> None:
        self._open.close()
        database_file.rewrite_if_asked(self._path.parent)

    def rewrite_file(self) -> None:
        """If `discard_deleted` has asked for it, write the file anew now. Statements wait meanwhile."""
        mark, cause = self._path.parent / REWRITE_MARK, "a query is still reading it"
        if not mark.exists():
            return
        with self._gate.closed(REWRITE_PATIENCE_SECONDS) as is_idle:
            if is_idle:
                cause = "see services.log"
                try:
                    self.close()
                finally:
                    self._connect()
            if mark.exists():
                raise ServiceError(f"Deleted values are still in {self._path}: {cause}. Then run this again.")

    def ref(self, table: str) -> str:
        return f"main.{schema.quoted(table)}"

    def query(self, sql: str, parameters: Parameters | None = None) -> pa.Table:
        statement = self._translate(sql, parameters)
        return self._run(lambda cursor: pa.concat_tables(self._result(cursor, statement)))

    def stream(self, sql: str, parameters: Parameters | None = None) -> Iterator[pa.Table]:
        statement = self._translate(sql, parameters)
        with self._gate.passing(), ExitStack() as stack:

            def start(_: Cursor) -> tuple[pa.Table, Iterator[pa.Table]]:
                rest = self._result(stack.enter_context(self._connection.cursor()), statement, streamed=True)
                return next(rest), rest

            piece, rest = self._run(start)
            yield piece
            with self._as_our_errors():
                yield from rest

    def _result(self, cursor: Cursor, statement: str, streamed: bool = False) -> Iterator[pa.Table]:
        if not statement.startswith(("SELECT", "WITH", "(")):
            cursor.execute(statement)
            if statement.startswith(("CREATE", "DROP", "ALTER")):
                self._forget_schema(None)
            yield pa.table({})
            return
        result = cursor.sql(statement)
        fields = result_schema(result)
        result = _in_our_types(result, fields)
        pieces = _batches(result) if streamed else [result.to_arrow_table()]
        for rows in pieces:
            yield pa.Table.from_arrays([rows[n].cast(field.type) for n, field in enumerate(fields)], schema=fields)
        if streamed:  # The result may have had no rows.
            yield fields.empty_table()

    def transact(self, statements: Sequence[str], parameters: Parameters, only_if: str) -> None:
        guard, *changes = (self._translate(text, parameters) for text in (f"SELECT {only_if}", *statements))

        def commit(cursor: Cursor) -> None:
            cursor.begin()  # Closing the cursor rolls back what it has not committed.
            if cursor.execute(guard).fetchone() != (True,):
                raise Conflict("Another run changed the same day first.")
            for change in changes:
                cursor.execute(change)
            cursor.commit()

        with self._transactions:
            self._run(commit)

    def tables(self) -> list[str]:
        return [name for (name,) in self._run(lambda cursor: cursor.execute("SHOW TABLES").fetchall())]

    def schema(self, table: str) -> pa.Schema | None:
        dataset, _, name = table.rpartition(".")

        def describe(cursor: Cursor) -> pa.Schema | None:
            try:
                # With a bare name, DuckDB would also look among its own views, and for a file.
                return result_schema(cursor.sql(f"FROM warehouse.{quoted(dataset or 'main')}.{quoted(name)}"))
            except duckdb.CatalogException:
                return None

        known = self._schemas
        if table.lower() not in known:
            known[table.lower()] = self._run(describe, changes=False)
        return known[table.lower()]

    def ensure_table(self, table: Table) -> None:
        existing = self.schema(table.name)
        columns = {field.name.lower(): f"{quoted(field.name)} {duckdb_type(field)}" for field in table.schema}
        if existing is None:
            self._define(table.name, f"CREATE TABLE IF NOT EXISTS {quoted(table.name)} ({', '.join(columns.values())})")
            return
        known, alter = {field.name.lower(): field for field in existing}, f"ALTER TABLE {quoted(table.name)}"
        for field in table.schema:
            if (stored := known.get(field.name.lower())) is None:
                self._define(table.name, f"{alter} ADD COLUMN IF NOT EXISTS {columns[field.name.lower()]}")
            elif schema.extends(field, stored) and not schema.extends(stored, field):
                self._define(table.name, f"{alter} ALTER COLUMN {quoted(field.name)} TYPE {duckdb_type(field)}")

    def ensure_view(self, name: str, sql: str) -> None:
        self._define(name, self._translate(f"CREATE OR REPLACE VIEW `{name}` AS {sql}", None))

    def ensure_table_function(self, name: str, dates: Sequence[str], sql: str) -> None:
        """Locally a filter on the view does as well."""

    def stage(self, name: str, schema: pa.Schema, parquet_uris: Sequence[str]) -> None:
        if parquet_uris:
            # DuckDB takes each path for a pattern.
            listed = ", ".join(exp.Literal.string(glob.escape(path)).sql("duckdb") for path in parquet_uris)
            files = f"read_parquet([{listed}], hive_partitioning = false)"
            self._define(name, f"CREATE OR REPLACE VIEW {quoted(name)} AS FROM {files}")
        else:
            self.drop(name)
            self.ensure_table(Table(name, schema))

    def save(self, name: str, sql: str, parameters: Parameters | None = None) -> None:
        self._define(name, f"CREATE OR REPLACE TABLE {quoted(name)} AS {self._translate(sql, parameters)}")

    def copy(self, source: str, destination: str) -> None:
        self._define(destination, f"CREATE OR REPLACE TABLE {quoted(destination)} AS FROM {quoted(source)}")

    def protect_like(self, table: str, model: str) -> None:
        """The local warehouse has no access policies."""

    def discard_deleted(self) -> None:
        """DuckDB leaves deleted values in its file. `rewrite_file` or `close` will write it anew."""
        (self._path.parent / REWRITE_MARK).touch()

    def drop(self, name: str) -> None:
        try:
            self._define(name, f"DROP TABLE IF EXISTS {quoted(name)}")
        except QueryError:
            self._define(name, f"DROP VIEW IF EXISTS {quoted(name)}")

    def append(self, table: str, rows: pa.Table) -> None:
        """Insert rows by column name, with JSON as text. They are on disk when this returns."""
        insert = f"INSERT INTO {quoted(table)} BY NAME FROM headrace_appended"
        self._run(lambda cursor: cursor.register("headrace_appended", rows).execute(insert))

    def _define(self, table: str, statement: str) -> None:
        try:
            self._run(lambda cursor: cursor.execute(statement))
        finally:
            self._forget_schema(table)

    def _forget_schema(self, table: str | None) -> None:
        """With None, forget them all. The dictionary is replaced, so that a look-up under way fills in the old one."""
        with self._forgetting:
            known = dict(self._schemas) if table else {}
            known.pop((table or "").lower(), None)
            self._schemas = known

    def _run(self, work: Callable[[Cursor], T], changes: bool = True) -> T:
        """Run one statement or one transaction on a cursor of its own."""

        def attempt() -> T:
            with self._connection.cursor() as cursor:
                return work(cursor)

        with self._gate.passing(), self._as_our_errors():
            result = self._memory.run(attempt)
            if changes:
                self._memory.checkpoint_if_due()
            return result

    @contextmanager
    def _as_our_errors(self) -> Iterator[None]:
        try:
            yield
        except duckdb.TransactionException as error:
            raise ServiceError(
                f"The local warehouse could not commit: {duck.explain(error)}", transient=True
            ) from error
        except (duckdb.IOException, duckdb.FatalException, duckdb.SerializationException) as error:
            raise ServiceError(
                f"The local warehouse failed: {duck.explain(error)} {database_file.next_step(error, self._path)}"
            ) from error
        except duckdb.Error as error:
            raise QueryError(duck.explain(error)) from error
        except pa.ArrowInvalid as error:
            raise QueryError(f"the result holds a value that BigQuery cannot: {error}") from error

    def _translate(self, text: str, parameters: Parameters | None) -> str:
        return translate(text, parameters or {}, self.schema)


def _in_our_types(result: duckdb.DuckDBPyRelation, fields: pa.Schema) -> duckdb.DuckDBPyRelation:
    wanted = [duckdb_type(field) for field in fields]
    if list(map(_named, result.types)) == wanted and not any(pa.types.is_nested(field.type) for field in fields):
        return result
    return result.project(
        ", ".join(f"CAST({_never_null_array(n + 1, fields[n])} AS {kind})" for n, kind in enumerate(wanted))
    )


def _batches(result: duckdb.DuckDBPyRelation) -> Iterator[pa.RecordBatch]:
    try:
        for batch in result.to_arrow_reader(STREAMED_ROWS):
            step = max(1, len(batch) * STREAMED_BYTES // (batch.nbytes or 1))
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))
    except OSError as error:  # Arrow's reader hands DuckDB's errors on in this form.
        raise duckdb.Error(str(error)) from error


def _named(kind: object) -> str:
    """A type as `duckdb_type` spells it."""
    return str(kind).replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ").replace(",", ", ")


def _never_null_array(place: int, field: pa.Field) -> str:
    """BigQuery's results have an empty array for a null one."""
    return f"COALESCE(#{place}, [])" if pa.types.is_list(field.type) else f"#{place}"
