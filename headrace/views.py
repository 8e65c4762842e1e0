"""The views that a spec defines over the pipeline's own: `views`, and `<name>_current`."""

from collections.abc import Iterable

from headrace import sql
from headrace.errors import QueryError
from headrace.sql import table_names
from headrace.tables import Tables


def key_of(tables: Tables, name: str) -> str:
    return f"views.{name}" if name in tables.spec.views else "current"


def define(tables: Tables, defined_before: Iterable[str]) -> None:
    """Create or replace each view, and drop those that have left the spec. A view holds no rows of its own."""
    for name in tables.spec.view_names:
        try:
            tables.warehouse.ensure_view(name, _definition(tables, name))
        except QueryError as error:
            raise QueryError(
                f"{key_of(tables, name)}: {error} If {name} is the table of an earlier report, drop it first."
            ) from error
    for name in defined_before:
        if name.lower() not in map(str.lower, [*tables.spec.view_names, *tables.spec.reports]):
            tables.warehouse.drop(name)


def _definition(tables: Tables, name: str) -> str:
    """BigQuery wants a dataset before each table that a view reads."""
    if name not in tables.spec.views:
        return tables.latest_changes(f"({tables.current([*tables.visible, '_message_id', '_publish_time'])})")
    query = sql.subquery(tables.spec.views[name])[1:-1].strip()
    read = table_names.stored_tables(sql.parse(query))
    own = [table for table in read if table_names.dataset_of(table) in {"", *tables.datasets}]
    return table_names.renamed(query, own, lambda table: tables.warehouse.ref(table.name))
