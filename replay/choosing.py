"""`replay`: choosing the days, and getting the archive and the tables ready for them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import Literal

from headrace import migration, startup
from headrace.archive.catalog import Catalog
from headrace.errors import UsageError
from headrace.job import Job
from headrace.migration import NeedsRebuild
from headrace.replay import refiling, runs, tidy
from headrace.replay.new_epoch import switch
from headrace.replay.rebuild import losses
from headrace.replay.rebuild.days import Rebuild
from headrace.replay.runs import Run, Standing

Which = list[date] | Literal["pending", "all"]

log = logging.getLogger(__name__)


def replay(rebuild: Rebuild, catalog: Catalog, which: Which, max_days: int | None = None) -> Iterator[Run]:
    """`rebuild.job` comes from `startup.inspect`, so its plan has not been applied yet."""
    plan, target = rebuild.job.plan, rebuild.job.target
    if which == "all" and catalog.switching_to:
        catalog = switch.finish(target, catalog)
        rebuild = replace(rebuild, job=Job.of(plan, target, catalog))
    try:
        job = startup.apply(plan, target, always=which == "all")
    except NeedsRebuild:
        if which != "all":
            raise
        yield from switch.rebuild_all(rebuild)
        return
    refiling.refile_waiting(job)
    days, settled = _days(job, which, max_days)
    for day in days:
        job.archive.merge_small_objects(job.archive.sources(day))
    yield from replace(rebuild, job=job).publish(
        days, spare_today=which == "pending", follow=not isinstance(which, list), settled=settled
    )
    if which == "pending":
        tidy.tidy(job)


def dry_run(rebuild: Rebuild, catalog: Catalog, which: Which, max_days: int | None = None) -> Iterator[Run]:
    job = rebuild.job
    try:
        migration.require_applied(job.tables, catalog)
    except NeedsRebuild:
        if which != "all" or catalog.switching_to:
            raise
        yield from switch.preview_all(rebuild, catalog)
        return
    with refiling.previewed(job) as preview:
        days = _days(job, which, max_days)[0]
        if not (isinstance(which, list) or max_days):
            days = sorted({*days, *preview.added, *Standing.read(job).pending})
        yield from rebuild.show(days, preview, follow=not isinstance(which, list))


def withdraw_replacements(job: Job, catalog: Catalog, which: Which) -> None:
    """On each of these days, the loads of its published run count again."""
    if which != "all":
        migration.refuse_changed_identity(job.tables, catalog)
    published, found = runs.published(job.tables), False
    for day in which if isinstance(which, list) else sorted(published):
        if (withdrawn := losses.withdraw(job.archive, day, published.get(day))) is not None:
            found = True
            files = ", ".join(record.file for record in withdrawn)
            log.info("%s: the replacement is withdrawn.%s", day, f" It stays archived: {files}." if files else "")
    if not found:
        raise UsageError(
            "No replacement of published loads is waiting on these days. To undo one that has been published, "
            "load the earlier file with --replace."
        )


def _days(job: Job, which: Which, max_days: int | None) -> tuple[list[date], set[date]]:
    """The days to rebuild, and the others whose reports are redone if they look back on a change."""
    if isinstance(which, list):
        return which, set()
    standing = Standing.read(job)
    if which == "all":
        return sorted((standing.archived.keys() | standing.published.keys()) - standing.past), set()
    days = standing.to_rebuild(max_days)
    if left := len(standing.to_rebuild()) - len(days):
        log.info("--max-days leaves %s more days pending.", f"{left:,}")
    return days, standing.settled
