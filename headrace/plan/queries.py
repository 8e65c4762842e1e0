"""A spec's checks, reports and views: what each reads, and the mistakes that show without a warehouse."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import lru_cache, reduce
from math import inf, isinf

from sqlglot import exp

from headrace import sql
from headrace.errors import QueryError
from headrace.spec import Spec
from headrace.spec.model import Report
from headrace.sql.day_bounds import SAME_DAY, Span
from headrace.sql.other_days import Reading
from headrace.sql.table_references import stored_tables

_Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Reach:
    """How many days before and after its own a report reads. None is all of them."""

    back: int | None
    ahead: int | None


def tables_read(query: str) -> set[str]:
    """In lower case, and without their datasets."""
    return {table.name.lower() for table in stored_tables(sql.parse(query))}


def bare_tables(tree: exp.Expr) -> set[str]:
    """The tables that are read without a dataset, in lower case."""
    return {table.name.lower() for table in stored_tables(tree) if not table.db}


def refuse_malformed(spec: Spec) -> None:
    for key, query in spec.queries.items():
        try:
            sql.subquery(query)
        except QueryError as error:
            raise QueryError(f"{key}: {error}") from error
    for place, (name, query) in enumerate(spec.views.items()):
        tree = sql.parse(query)
        if tree.find(exp.Parameter):
            raise QueryError(f"views.{name}: a view has no @run_date or other parameter. For one day, use a report.")
        read = bare_tables(tree)
        for later in (other for other in list(spec.views)[place:] if other.lower() in read):
            raise QueryError(f"views.{name}: it reads {later}, and can read only the views above it. Reorder them.")
    for place, (name, query) in enumerate(spec.report_queries.items()):
        for view in (view for view in views_read(spec, [query]) if view in spec.views):
            read = bare_tables(sql.parse(spec.views[view]))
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
    refuse_short_reach(spec)


def views_read(spec: Spec, queries: Iterable[str]) -> list[str]:
    """The spec's views that these queries read, directly or through other views, in the spec's order."""
    if not spec.view_names:
        return []
    read: set[str] = set().union(*map(tables_read, queries))
    for name in reversed(spec.views):
        if name.lower() in read:
            read |= tables_read(spec.views[name])
    return [name for name in spec.view_names if name.lower() in read]


def reach(spec: Spec) -> Reach:
    """The most that any report reads of the pipeline's own tables, also through views and other reports."""
    totals: dict[str, Span] = {}
    for name in spec.reports:
        reading, allowed = _reading(spec, spec.report_queries[name]), _allowed(spec, name)
        total = SAME_DAY
        for scan in reading.scans:
            # A report that reads itself, or one below it, passes a change on without end.
            behind = totals.get(scan.table, Span()) if scan.table in map(str.lower, spec.reports) else SAME_DAY
            total |= (scan.span & allowed | SAME_DAY) + behind
        if reading.reads_other_tables:  # One of them may be a view of the pipeline's tables, as only the user knows.
            back, ahead = _stated(spec, name)
            total |= Span(-(back or 0), ahead or 0)
        totals[name.lower()] = total
    return _as_reach(totals.values())


def see_only_their_day(spec: Spec) -> bool:
    """Whether it is certain that no check or report can see what another day has published."""
    readings = [_reading(spec, query) for query in (*spec.report_queries.values(), *spec.checks.sql.values())]
    spans = (scan.span for reading in readings for scan in reading.scans)
    return not any(each.reads_other_tables for each in readings) and reduce(Span.__or__, spans, SAME_DAY) == SAME_DAY


def refuse_short_reach(spec: Spec) -> None:
    """Refuse a `lookback` or `lookahead` that is plainly too short."""
    for name in (name for name, report in spec.reports.items() if isinstance(report, Report)):
        read = astuple(_as_reach([_allowed(spec, name)]))
        for key, stated, days in zip(("lookback", "lookahead"), _stated(spec, name), read, strict=True):
            if stated is not None and (days is None or days > stated):
                amount = "all" if days is None else days
                raise QueryError(
                    f"reports.{name}: it reads {amount} {'earlier' if key == 'lookback' else 'later'} days, and would "
                    f"go stale with `{key}: {stated}d`. Remove `{key}`: the report is redone whenever they change."
                )


def _as_reach(spans: Iterable[Span]) -> Reach:
    whole = reduce(Span.__or__, spans, SAME_DAY)
    return Reach(*(None if isinf(days) else int(days) for days in (-whole.first, whole.last)))


def _stated(spec: Spec, name: str) -> tuple[int | None, int | None]:
    report = spec.reports[name]
    return report.stated_days if isinstance(report, Report) else (None, None)


def _allowed(spec: Spec, name: str) -> Span:
    """The days that a report itself reads. Its keys settle only what its SQL leaves in doubt."""
    reading, (back, ahead) = _reading(spec, spec.report_queries[name]), _stated(spec, name)
    if back is not None and ahead is None:
        ahead = 0
    stated = Span(-inf if back is None else -back, inf if ahead is None else ahead) if reading.in_doubt else Span()
    spans = (
        Span(stated.first if isinf(span.first) else span.first, stated.last if isinf(span.last) else span.last)
        for span in (scan.span for scan in reading.scans)
    )
    return reduce(Span.__or__, spans, SAME_DAY)


def _reading(spec: Spec, query: str) -> Reading:
    own = spec.name.lower()
    time = spec.columns.get(spec.time or "")
    times = ((str(spec.time).lower(), time.type),) if time else ()
    views = tuple((name.lower(), query) for name, query in spec.views.items())
    return _read(query, own, tuple(spec.reports), views, times, spec.timezone)


@lru_cache(maxsize=1024)
def _read(query: str, own: str, reports: tuple[str, ...], views: _Pairs, times: _Pairs, zone: str) -> Reading:
    day = {"event_date": "DATE"}
    tables = dict.fromkeys((f"{own}_rejected", f"{own}_runs", f"{own}__duplicates", *map(str.lower, reports)), day)
    tables |= dict.fromkeys((own, f"{own}_daily", f"{own}_live"), day | dict(times))
    # Which change of a row is its last depends on every day.
    current = f"SELECT * FROM `{own}` QUALIFY ROW_NUMBER() OVER () = 1"
    return Reading(
        query, tables, ({} if f"{own}_current" in tables else {f"{own}_current": current}) | dict(views), zone
    )
