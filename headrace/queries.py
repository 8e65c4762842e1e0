"""A spec's checks, reports and views: what each reads, and the mistakes that show without a warehouse."""

from collections.abc import Iterable

from sqlglot import exp

from headrace import sql
from headrace.errors import QueryError
from headrace.spec import Spec
from headrace.sql.other_days import reads_other_days
from headrace.sql.table_names import stored_tables


def by_key(spec: Spec) -> dict[str, str]:
    """Each query, under its key in the spec."""
    sections = {"reports": spec.report_queries, "checks.sql": spec.checks.sql, "views": spec.views}
    return {f"{section}.{name}": query for section, queries in sections.items() for name, query in queries.items()}


def tables_read(query: str) -> set[str]:
    """In lower case, and without their datasets."""
    return {table.name.lower() for table in stored_tables(sql.parse(query))}


def refuse_malformed(spec: Spec) -> None:
    for key, query in by_key(spec).items():
        try:
            sql.subquery(query)
        except QueryError as error:
            raise QueryError(f"{key}: {error}") from error
    for place, (name, query) in enumerate(spec.views.items()):
        tree = sql.parse(query)
        if tree.find(exp.Parameter):
            raise QueryError(f"views.{name}: a view has no @run_date or other parameter. For one day, use a report.")
        read = {table.name.lower() for table in stored_tables(tree) if not table.db}
        for later in (other for other in list(spec.views)[place:] if other.lower() in read):
            raise QueryError(f"views.{name}: it reads {later}, and can read only the views above it. Reorder them.")
    if spec.current and spec.current.deleted:
        try:
            sql.subquery(f"SELECT (\n{spec.current.deleted}\n)")
            sql.parse(spec.current.deleted)
        except QueryError as error:
            raise QueryError(f"current.deleted: {error}") from error


def views_read(spec: Spec, queries: Iterable[str]) -> list[str]:
    """The spec's views that these queries read, directly or through other views, in the spec's order."""
    if not spec.view_names:
        return []
    read: set[str] = set().union(*map(tables_read, queries))
    for name in reversed(spec.views):
        if name.lower() in read:
            read |= tables_read(spec.views[name])
    return [name for name in spec.view_names if name.lower() in read]


def without_lookback(spec: Spec) -> list[str]:
    """The reports that read other days than their own, and do not say how many."""
    tables = [spec.name, f"{spec.name}_daily", f"{spec.name}_rejected", *spec.reports, *spec.view_names]
    return [
        name
        for name, query in spec.report_queries.items()
        if name not in spec.lookbacks
        and (
            reads_other_days(query, {table.lower() for table in tables})
            or (spec.current and spec.view_names[0] in views_read(spec, [query]))
        )
    ]
