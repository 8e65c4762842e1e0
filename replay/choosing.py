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
from headrace.replay import changed_days, refiling, runs, tidy
from headrace.replay.merging import merge_small_objects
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
    standing = _standing(job, which, max_days, may_write=True)
    days = _days(job, which, standing, max_days)
    settled = standing.settled if standing and which == "pending" else set()
    touched = set(days)
    for run in replace(rebuild, job=job).publish(
        days, spare_today=which == "pending", follow=_follows(which, max_days), settled=settled
    ):
        touched.add(run.day)
        yield run
    # Small objects are merged only now, so that no day waits for it. Only the days that were rebuilt are listed again.
    if standing and which == "pending":
        tidy.tidy(job, job.archive.relisted(standing.listing, touched))
    else:
        merge_small_objects(job, job.archive.sources_of(touched).values())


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
        standing = _standing(job, which, max_days, may_write=False)
        days = _days(job, which, standing, max_days)
        if standing and not max_days:
            days = sorted({*days, *preview.added, *standing.pending})
        yield from rebuild.show(days, preview, follow=_follows(which, max_days))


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


def _follows(which: Which, max_days: int | None) -> bool:
    """Whether to rebuild the days that records move to. Each may move records in turn, so no limit would hold."""
    return not (isinstance(which, list) or max_days)


def _standing(job: Job, which: Which, max_days: int | None, may_write: bool) -> Standing | None:
    """Days that are named need no standing. A run that is limited in its days is limited in its search for them too."""
    if isinstance(which, list):
        return None
    return changed_days.look(job, may_begin=may_write) if max_days else Standing.read(job)


def _days(job: Job, which: Which, standing: Standing | None, max_days: int | None) -> list[date]:
    if isinstance(which, list):
        return which
    assert standing is not None
    if which == "all":
        return sorted((standing.archived.keys() | standing.published.keys()) - standing.past)
    # A day that is not over stays pending while its volume is low, and would take a place each time.
    unfinished_from = runs.today(job.spec) if job.spec.checks.volume_band is not None else date.max
    days = standing.to_rebuild(max_days, unfinished_from)
    if left := len(standing.to_rebuild()) - len(days):
        log.info("Pending or held days that --max-days leaves for later: %s.", f"{left:,}")
    return days
