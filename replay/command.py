"""`replay`: getting the archive and the tables ready, and rebuilding the days that were named or that need it."""

import logging
from collections.abc import Iterator, Set
from dataclasses import replace
from datetime import date
from typing import Literal

from headrace.archive.catalog import Catalog
from headrace.display import counted
from headrace.errors import UsageError
from headrace.plan.job import Job
from headrace.plan.schema_edits import refuse_misreading
from headrace.replay.holds import losses, moves, replacements
from headrace.replay.new_epoch import switch
from headrace.replay.planning import survey
from headrace.replay.planning.planner import Outlook
from headrace.replay.rebuild import refiling
from headrace.replay.rebuild.days import Rebuild
from headrace.replay.runs import history
from headrace.replay.runs.record import Run
from headrace.replay.tidy.merging import merge_small_objects
from headrace.replay.tidy.tidying import tidy
from headrace.tables import migration, startup
from headrace.tables.migration import NeedsRebuild

Which = list[date] | Literal["pending", "all"]

log = logging.getLogger(__name__)


def replay(rebuild: Rebuild, catalog: Catalog, which: Which, max_days: int | None = None) -> Iterator[Run]:
    """`rebuild.job` comes from `startup.inspect`, so its plan has not been applied yet."""
    plan, target = rebuild.job.plan, rebuild.job.target
    if which == "all" and catalog.switching_to:
        catalog = switch.finish(target, catalog)
        rebuild = replace(rebuild, job=Job.of(plan, target, catalog))
    if which == "all" and not rebuild.consent.force:
        refuse_misreading(rebuild.job, catalog)
    try:
        if which == "all":
            moves.refuse_any(rebuild.job)
        job = startup.apply(plan, target, always=which == "all", rereads=which == "all")
    except NeedsRebuild:
        if which != "all":
            raise
        yield from switch.rebuild_all(rebuild)
        return
    refiling.refile_waiting(job)
    days, seen = _choose(job, which, max_days, may_write=True)
    published = set()
    for run in replace(rebuild, job=job).publish(days, everything=which == "pending"):
        published |= {run.day} if run.status == "published" else set()
        yield run
    # Small objects are merged only now, so that no day waits for it. Only the days that were rebuilt are listed again.
    if seen and which == "pending":
        tidy(job, job.archive.relisted(seen.listing, days))
    else:
        merge_small_objects(job, job.archive.sources_of(published).values())


def dry_run(rebuild: Rebuild, catalog: Catalog, which: Which, max_days: int | None = None) -> Iterator[Run]:
    job = rebuild.job
    try:
        if which == "all":
            moves.refuse_any(job)
        migration.require_applied(job.tables, catalog)
    except NeedsRebuild:
        if which != "all" or catalog.switching_to:
            raise
        yield from switch.preview_all(rebuild, catalog)
        return
    with refiling.previewed(job) as preview:
        days, seen = _choose(job, which, max_days, may_write=False, added=set(preview.added))
        if seen and not max_days:
            days = sorted({*days, *preview.added, *seen.dates("pending")})
        yield from rebuild.show(days, preview)


def withdraw_replacements(job: Job, catalog: Catalog, which: Which) -> None:
    """On each of these days, the loads of its published run count again."""
    if which != "all":
        migration.refuse_changed_identity(job.tables, catalog)
    published, found = history.published(job.tables), False
    for day in which if isinstance(which, list) else sorted(published):
        if (withdrawn := replacements.withdraw(job.archive, day, published.get(day))) is not None:
            found = True
            files = ", ".join(record.file for record in withdrawn)
            log.info("%s: the replacement is withdrawn.%s", day, f" It stays archived: {files}." if files else "")
    if not found:
        raise UsageError(
            "No replacement of published loads is waiting on these days. To undo one that has been published, "
            "load the earlier file with --replace."
        )


def _choose(
    job: Job, which: Which, max_days: int | None, may_write: bool, added: Set[date] = frozenset()
) -> tuple[list[date], Outlook | None]:
    """`added` are the days to which a dry run's refiling would bring messages."""
    if isinstance(which, list):
        return _existing(job, which, added), None
    # With --max-days, only the days that are marked as changed or held are listed, not the whole archive.
    seen = survey.outlook_by_marks(job, may_begin=may_write) if max_days else survey.outlook(job)
    if which == "all":
        return [day.date for day in seen.days if not day.past and (day.published or day.sources.every_object)], seen
    days = seen.to_rebuild(max_days)
    if left := len(seen.to_rebuild()) - len(days):
        log.info("Pending or held days that --max-days leaves for later: %s.", f"{left:,}")
    return days, seen


def _existing(job: Job, named: list[date], added: Set[date]) -> list[date]:
    """A day of which nothing is known may be a slip of the keyboard, so no run is recorded for it."""
    unknown = set(named) - added - history.published(job.tables).keys()
    unknown = {day for day, sources in job.archive.sources_of(unknown).items() if not sources.every_object}
    if unknown := unknown and unknown - losses.days_streamed(job.tables, unknown):
        days = str(min(unknown)) + (f" and {counted(len(unknown) - 1, 'later day')}" if len(unknown) > 1 else "")
        if len(unknown) == len(named):
            raise UsageError(
                f"The archive has no messages for {days}. Check the date and the spec's timezone. To see which days "
                f"there are: {job.target.command('status')}"
            )
        log.warning("The archive has no messages for %s, so there is nothing to rebuild there.", days)
    return [day for day in named if day not in unknown]
