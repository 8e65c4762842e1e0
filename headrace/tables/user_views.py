"""The views that a spec defines over the pipeline's own: `views`, and `<name>_current`."""

from collections.abc import Collection, Iterable

from headrace import sql
from headrace.errors import QueryError, UsageError
from headrace.sql import table_references
from headrace.tables import view
from headrace.tables.changes import latest_changes
from headrace.tables.definitions import Tables


def key_of(tables: Tables, name: str) -> str:
    """Of `current`, only the condition is the user's own SQL."""
    return f"views.{name}" if name in tables.spec.views else "current.deleted"


def hand_over_names(tables: Tables, defined_before: Collection[str], earlier_reports: Iterable[str]) -> None:
    """A view gives way to a report of its name. A report's table holds rows, so only the user may drop it."""
    before, existing = ({name.lower() for name in names} for names in (defined_before, tables.warehouse.tables()))
    if doubtful := {name.lower(): name for name in tables.spec.view_names if name.lower() in existing - before}:
        for name in (doubtful[report.lower()] for report in earlier_reports if report.lower() in doubtful):
            raise UsageError(
                f"{name} is the table of an earlier report, so a view cannot have that name. Choose another, or drop "
                f"the table: headrace query 'DROP TABLE {name}'"
            )
    for name in defined_before:
        if name.lower() in map(str.lower, tables.spec.reports):
            tables.warehouse.drop(name)


def define(tables: Tables, defined_before: Iterable[str]) -> None:
    """Create or replace each view, and drop those that have left the spec. A view holds no rows of its own."""
    for name in defined_before:
        if name not in tables.spec.view_names and name.lower() not in map(str.lower, tables.spec.reports):
            tables.warehouse.drop(name)
    for name in tables.spec.view_names:
        try:
            tables.warehouse.ensure_view(name, _definition(tables, name))
        except QueryError as error:
            raise QueryError(f"{key_of(tables, name)}: {error}") from error


def _definition(tables: Tables, name: str) -> str:
    """BigQuery wants a dataset before each table that a view reads."""
    if name not in tables.spec.views:
        return latest_changes(tables, f"({view.shown(tables, [*tables.visible, '_message_id', '_publish_time'])})")
    query = sql.subquery(tables.spec.views[name])[1:-1].strip()
    read = table_references.stored_tables(sql.parse(query))
    own = [table for table in read if table_references.dataset_of(table) in {"", *tables.datasets}]
    return table_references.renamed(query, own, lambda table: tables.warehouse.ref(table.name))
