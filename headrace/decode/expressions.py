"""A spec's `expr`, `where` and `rules`: GoogleSQL over one row, run on a batch by DuckDB.

Whether a row fails depends on that row alone. DuckDB does not count the memory of the values that it computes, so the
limits are in the SQL itself. A batch runs with a small allowance for each row, and the rows that fail then run again, a
few at a time, with the whole of the stated limits.
"""

import duckdb
import numpy as np
import pyarrow as pa

from headrace import limits, schema, sql
from headrace.decode.fields import present
from headrace.errors import QueryError
from headrace.sql import duck, rows

#: DuckDB computes 2,048 rows at a time, so this comes to 128 MB.
_BYTES_IN_A_BATCH = 64_000
_LARGE_ROWS_AT_ONCE = 4


def _run(query: str, table: pa.Table) -> pa.Array:
    with duck.scratch() as connection:
        connection.register(rows.BATCH, table)
        try:
            return connection.sql(query).to_arrow_table().column(0).combine_chunks()
        finally:
            connection.unregister(rows.BATCH)


class Expression:
    """Compiled, and tried on no rows, when it is made, so that a mistake is reported under its key in the spec."""

    def __init__(self, key: str, text: str, columns: pa.Schema, column_type: str | None = None) -> None:
        """A condition has no `column_type`. For a column of any type but BYTES, the result is the value's text."""
        try:
            self.uses = sql.column_names(text)
            used = pa.schema([field for field in columns if field.name.lower() in self.uses] or [columns.field(0)])
            self._schema = pa.schema(map(schema.unmarked, used))
            try:
                self._query = rows.translate(text, used, column_type, _BYTES_IN_A_BATCH)
            except QueryError:
                rows.translate(text, columns, column_type, _BYTES_IN_A_BATCH)  # This error lists all the columns.
                raise
            self._large = (
                rows.translate(text, used, column_type, limits.SQL_SUBQUERY_BYTES)
                if self._query.bounded
                else self._query
            )
            self._type = _run(self._query.sql, self._schema.empty_table()).type
        except QueryError as error:
            raise QueryError(f"{key}: {error}") from error
        except duckdb.Error as error:
            raise QueryError(f"{key}: {duck.explain(error)} (the columns here: {', '.join(columns.names)})") from error
        wanted = column_type or "BOOL"
        if column_type in (None, "BYTES") and self._type.field(0).type != schema.ARROW_TYPES[wanted]:
            raise QueryError(f"{key}: expected an expression of type {wanted}; got {text!r}")

    def evaluate(self, columns: dict[str, pa.Array]) -> tuple[pa.Array, np.ndarray]:
        """The values, and the rows on which the expression fails (a bad cast, a division by zero)."""
        table = pa.table({field.name: columns[field.name].view(field.type) for field in self._schema})
        results = self._isolating(self._query.sql, table)
        if self._query.bounded and results.null_count:
            failed = np.flatnonzero(~present(results))
            groups = np.split(failed, range(_LARGE_ROWS_AT_ONCE, len(failed), _LARGE_ROWS_AT_ONCE))
            again = [self._isolating(self._large.sql, table.take(group)) for group in groups]
            places = np.arange(len(table))
            places[failed] = len(table) + np.arange(len(failed))
            results = pa.concat_arrays([results, *again]).take(places)
        return results.flatten()[0], ~present(results)

    def _isolating(self, query: str, table: pa.Table) -> pa.Array:
        """TRY lets some errors through. The batch is then halved until the rows that raise them are found."""
        try:
            return _run(query, table)
        except duckdb.InterruptException:
            raise
        except (duckdb.Error, pa.ArrowException, OSError, MemoryError, UnicodeError):
            if len(table) <= 1:
                return pa.nulls(len(table), self._type)
            middle = len(table) // 2
            return pa.concat_arrays([self._isolating(query, table[:middle]), self._isolating(query, table[middle:])])
