"""A column with an `expr`, which may read the columns above it, the lookups' columns, and its own value as sent."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import schema, sql
from headrace.decode.columns import default_of
from headrace.decode.expressions import Expression
from headrace.decode.fields import present
from headrace.decode.problems import Problems
from headrace.decode.values import read_texts
from headrace.errors import QueryError, UsageError
from headrace.spec import Column


class Computed:
    def __init__(self, name: str, column: Column, above: list[pa.Field], taken: list[pa.Field], timezone: str) -> None:
        """`taken` are the columns that the lookups bring."""
        self._column, self._timezone = column, timezone
        key, text = f"columns.{name}.expr", str(column.expr)
        try:
            self.uses = sql.column_names(text)
        except QueryError as error:
            raise QueryError(f"{key}: {error}") from error
        failure = UsageError(f"{key}: it is computed from the columns above it, and there are none.")
        for borrowed, own in self._inputs_to_try(name, [field for field in taken if field.name.lower() in self.uses]):
            if not (fields := [*above, *borrowed, *([schema.field(name, own)] if own else [])]):
                continue
            try:
                self._expression = Expression(key, text, pa.schema(fields), column.type)
                break
            except QueryError as error:
                failure = error
        else:
            raise failure
        #: How to read the value that was sent for this column, if the expression needs it.
        self.own = own
        #: The names of the lookups' columns that the expression needs.
        self.taken = {field.name for field in borrowed}
        if not own and (column.sources or column.format or column.attribute or column.meta or column.envelope):
            raise UsageError(
                f"{key}: it does not read {name}, the column's own value, so the column's source and format would do "
                f"nothing. Use {name} in it, or remove them."
            )

    def _inputs_to_try(self, name: str, taken: list[pa.Field]) -> Iterator[tuple[list[pa.Field], Column | None]]:
        """The fewest inputs come first, since a name in the text may be only that of a field or an alias."""
        yield [], None
        if taken:
            yield taken, None
        if name.lower() in self.uses:
            yield taken, self._column.model_copy(update={"expr": None, "required": False, "default": None})

    def evaluate(self, columns: dict[str, pa.Array]) -> tuple[pa.Array, Problems]:
        """The result is read from its text, so that it meets the same limits as a value that was sent."""
        column = self._column
        values, failed = self._expression.evaluate(columns)
        problems, null = [(np.flatnonzero(failed), "its expr fails on this row")], ~present(values)
        if column.type != "BYTES":
            values, unreadable = read_texts(values, Column(type=column.type), self._timezone)
            problems += unreadable
        if column.default is not None:
            values = pc.if_else(null & ~failed, default_of(column, self._timezone), values)
        elif column.required:
            problems.append((np.flatnonzero(null), "required, but its expr is null"))
        return values, problems
