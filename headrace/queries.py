"""A spec's checks, reports and views: what each reads, and the mistakes that show without a warehouse."""

from collections.abc import Iterable

from sqlglot import exp

from headrace import sql
from headrace.errors import QueryError
from headrace.spec import Spec
from headrace.sql.other_days import days_back, reads_other_days
from headrace.sql.table_references import stored_tables


def tables_read(query: str) -> set[str]:
    """In lower case, and without their datasets."""
    return {table.name.lower() for table in stored_tables(sql.parse(query))}


def _bare_tables(tree: exp.Expr) -> set[str]:
    return {table.name.lower() for table in stored_tables(tree) if not table.db}


def refuse_malformed(spec: Spec) -> None:
    sql.check_queries(spec)
    for place, (name, query) in enumerate(spec.views.items()):
        tree = sql.parse(query)
        if tree.find(exp.Parameter):
            raise QueryError(f"views.{name}: a view has no @run_date or other parameter. For one day, use a report.")
        read = _bare_tables(tree)
        for later in (other for other in list(spec.views)[place:] if other.lower() in read):
            raise QueryError(f"views.{name}: it reads {later}, and can read only the views above it. Reorder them.")
    for place, (name, query) in enumerate(spec.report_queries.items()):
        for view in (view for view in views_read(spec, [query]) if view in spec.views):
            read = _bare_tables(sql.parse(spec.views[view]))
            for later in (other for other in list(spec.reports)[place:] if other.lower() in read):
                raise QueryError(
                    f"reports.{name}: it reads {later} through the view {view}, and can read only the reports above it."
                )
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
    tables = {name.lower() for name in (spec.name, f"{spec.name}_daily", f"{spec.name}_rejected", *spec.reports)}
    return [
        name
        for name, query in spec.report_queries.items()
        if name not in spec.lookbacks and reads_other_days(_with_views(spec, query), tables)
    ]


def short_lookbacks(spec: Spec) -> dict[str, int]:
    """The reports that plainly read further back than they say, and how far."""
    reach = {name: days_back(spec.report_queries[name]) for name in spec.lookbacks}
    return {name: days for name, days in reach.items() if days > spec.lookbacks[name]}


def _with_views(spec: Spec, query: str) -> str:
    """The query, with the views that it reads written out. `<name>_current` is a window over all days."""
    over_all_days = f"SELECT ROW_NUMBER() OVER () FROM `{spec.name}`"
    views = [f"`{name}` AS {sql.subquery(spec.views.get(name, over_all_days))}" for name in views_read(spec, [query])]
    return f"WITH {', '.join(views)} SELECT * FROM {sql.subquery(query)}" if views else query
