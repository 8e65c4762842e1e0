"""Gathering what the planner decides from: the runs, a listing of the archive, the plan and the time."""

from datetime import UTC, date, datetime

from headrace.archive.sources import Listing, Sources
from headrace.plan.job import Job
from headrace.replay.planning.planner import Outlook, Recorded, Terms, plan_days
from headrace.replay.planning.stamps import Span
from headrace.replay.runs import history

#: An archive of up to this many objects is one page of a bucket's listing, and needs no marks.
OBJECTS_LISTED_WHOLE = 1_000


def terms(job: Job) -> Terms:
    spec = job.spec
    return Terms(
        job.fingerprint, spec.timezone, spec.retention.tables, Span.of(spec), spec.checks.volume_band is not None
    )


def first_day_kept(job: Job) -> date:
    return terms(job).first_day_kept(datetime.now(UTC))


def outlook(job: Job, listing: Listing | None = None) -> Outlook:
    """Without a `listing`, the whole archive is listed. A held or newly streamed day that it lacks is listed anew."""
    tables = job.tables
    recorded = Recorded(
        history.published(tables), history.held(tables), history.altered(tables), history.streamed(tables)
    )
    listing = listing or Listing(job.archive.days())
    expected = recorded.held.keys() | (recorded.streamed - recorded.published.keys())
    listing = job.archive.relisted(listing, expected - listing.days.keys())
    return plan_days(recorded, listing, terms(job), datetime.now(UTC))


def outlook_by_marks(job: Job, may_begin: bool) -> Outlook:
    """List only the marked and the held days, if the archive has marks. With `may_begin`, a large one gets them.

    Once marks have begun, a day is marked whenever its archive differs from what its published run read. A change made
    by hand leaves no mark until a command lists the whole archive.
    """
    archive = job.archive
    if (marked := archive.marks.days()) is not None:
        # A day that is past `retention.tables` keeps its mark, in case the retention is lengthened.
        first = first_day_kept(job)
        return outlook(job, archive.relisted(Listing.of_no_days(), (day for day in marked if day >= first)))
    whole = outlook(job)
    if may_begin:
        _begin_marks_if_large(job, whole)
    return whole


def _begin_marks_if_large(job: Job, seen: Outlook) -> None:
    if sum(len(day.sources.every_object) for day in seen.days) > OBJECTS_LISTED_WHOLE:
        job.archive.marks.begin(lambda: _changed(outlook(job)))


def update_marks(job: Job, seen: Outlook) -> None:
    """Mark the days that were found changed, and unmark those that have been published since they changed."""
    marks, changed = job.archive.marks, _changed(seen)

    def is_unchanged(day: date) -> bool:
        sources, run = job.archive.sources(day), seen.recorded.published.get(day)
        # A request that waits can be put in force by a load that has no rows for the day, and so does not mark it.
        return not sources.withheld and sources.fingerprint == (
            run.archive_fingerprint if run else Sources().fingerprint
        )

    if (marked := marks.days()) is not None:
        marks.mark(changed - marked)
        marks.clear(filter(seen.listing.covers, marked - changed), is_unchanged)
    else:
        _begin_marks_if_large(job, seen)


def _changed(seen: Outlook) -> set[date]:
    return {day.date for day in seen.days if day.changed}
