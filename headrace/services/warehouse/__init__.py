"""What Headrace needs of a warehouse. All SQL is GoogleSQL; all schemas are Arrow (see headrace.schema)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from headrace.sql.parameters import Parameters as Parameters


@dataclass(frozen=True)
class Table:
    name: str
    schema: pa.Schema
    #: A DATE or TIMESTAMP column, partitioned by day.
    partition_by: str | None = None
    cluster_by: tuple[str, ...] = ()


class Warehouse(Protocol):
    """Calls retry with backoff, then raise ServiceError. SQL that cannot run raises QueryError."""

    def ref(self, table: str) -> str:
        """The table's full, quoted name in SQL. Queries may also use bare names; views may not."""

    def query(self, sql: str, parameters: Parameters | None = None) -> pa.Table:
        """Run one statement, once. A result's columns have the types of headrace.schema, even with no rows."""

    def stream(self, sql: str, parameters: Parameters | None = None) -> Iterator[pa.Table]:
        """The result of `query` in pieces, of which only one is held at a time. There is at least one."""

    def transact(self, statements: Sequence[str], parameters: Parameters, only_if: str) -> None:
        """Run DML as one transaction, if the SQL condition `only_if` is true inside it; else raise Conflict.

        Two transactions that change one table's existing rows never both commit from the same snapshot.
        """

    def tables(self) -> list[str]:
        """The names of all tables and views."""

    def schema(self, table: str) -> pa.Schema | None:
        """None if there is no such table."""

    def ensure_table(self, table: Table) -> None:
        """Create the table, or add the columns and the last fields of records that it lacks. Nothing is removed."""

    def ensure_view(self, name: str, sql: str) -> None:
        """Create or replace a view, atomically."""

    def ensure_table_function(self, name: str, dates: Sequence[str], sql: str) -> None:
        """Create or replace a table function with DATE arguments of these names, where queries are billed by bytes."""

    def stage(self, name: str, schema: pa.Schema, parquet_uris: Sequence[str]) -> None:
        """Make the Parquet objects, which may be none, readable as a table. They must stay until it is dropped.

        They hold JSON as text at any depth; `schema` says so too. SQL turns it into JSON on the way out.
        """

    def save(self, name: str, sql: str, parameters: Parameters | None = None) -> None:
        """Create or replace a table with the result of a query."""

    def copy(self, source: str, destination: str) -> None:
        """Replace `destination`, atomically, with the rows, schema and partitioning of `source`."""

    def protect_like(self, table: str, model: str) -> None:
        """Give `table` the row access policies and policy tags of `model`, if that exists. `copy` carries them on."""

    def discard_deleted(self) -> None:
        """Ask that nothing which has been deleted stays in the warehouse's own files, as far as that can be asked."""

    def drop(self, name: str) -> None:
        """Drop a table or staged table, if there is one."""
