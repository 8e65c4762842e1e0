"""`replay`: choosing the days, and getting the archive ready for them."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from headrace import clients, migration
from headrace.archive.catalog import Catalog
from headrace.errors import UsageError
from headrace.job import Job
from headrace.migration import NeedsRebuild
from headrace.replay import refiling, runs, switching
from headrace.replay import tidy as housekeeping
from headrace.replay.rebuild.days import Rebuild
from headrace.replay.runs import Run

#: In place of a list of days.
PENDING, ALL = "pending", "all"


def replay(rebuild: Rebuild, catalog: Catalog, which: list[date] | str) -> Iterator[Run]:
    """`rebuild.job` comes from Job.inspect: its spec has not been applied yet."""
    target = rebuild.job.target
    if which == ALL and catalog.switching_to and not rebuild.dry_run:
        catalog = switching.finish_switch(target, catalog)
        rebuild = replace(rebuild, job=Job.of(rebuild.job.plan, target, catalog.epoch))
    try:
        if rebuild.dry_run:
            require_applied(rebuild.job, catalog)
        else:
            migration.apply(rebuild.job.tables, clients.store(target), catalog, always=which == ALL)
    except NeedsRebuild:
        if which != ALL or catalog.switching_to:
            raise
        return switching.rebuild_all(rebuild, catalog)
    return _preview(rebuild, catalog, which) if rebuild.dry_run else _rebuild(rebuild, which)


def require_applied(job: Job, catalog: Catalog) -> None:
    """For commands that change nothing, and so cannot add a new column or report themselves."""
    migration.refuse_changed_identity(job.tables, catalog)
    if catalog.layout != migration.described(job.tables, [])["layout"] and migration.missing_columns(job.tables):
        raise UsageError("The spec has new columns or reports. Add them to the tables first: headrace up")


def _days(job: Job, which: list[date] | str) -> list[date]:
    if isinstance(which, list):
        return which
    return (
        runs.pending(job) if which == PENDING else sorted(job.archive.days().keys() | runs.published(job.tables).keys())
    )


def _rebuild(rebuild: Rebuild, which: list[date] | str) -> Iterator[Run]:
    job = rebuild.job
    refiling.gather_strays(job)
    days = _days(job, which)
    for day in days:
        housekeeping.compact(clients.store(job.target), job.archive.day(day))
    yield from replace(rebuild, spare_today=which == PENDING).days(days)
    if which == PENDING:
        housekeeping.tidy(job)


def _preview(rebuild: Rebuild, catalog: Catalog, which: list[date] | str) -> Iterator[Run]:
    job = rebuild.job
    with refiling.previewed(job, catalog) as added:
        days = which if isinstance(which, list) else sorted({*_days(job, which), *added})
        yield from replace(rebuild, listing=lambda day: job.archive.day(day) + added.get(day, [])).days(days)
