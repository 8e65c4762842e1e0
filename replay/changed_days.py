"""Finding the days whose archive has changed, in a number of requests that does not grow with the archive.

Once marks have begun, a day is marked whenever its fingerprint differs from that of its published run. A change made
by hand leaves no mark until a command lists the whole archive.
"""

from datetime import date

from headrace.archive.sources import Listing
from headrace.job import Job
from headrace.replay import runs
from headrace.replay.runs import Standing

#: An archive of up to this many objects is one page of a bucket's listing, and needs no marks.
OBJECTS_LISTED_WHOLE = 1_000


def look(job: Job, may_begin: bool) -> Standing:
    """List only the marked and the held days, if the archive has marks. With `may_begin`, a large one gets them."""
    archive = job.archive
    if (marked := archive.marks.days()) is not None:
        # A day that is past `retention.tables` keeps its mark, in case the retention is lengthened.
        first = runs.first_day_kept(job.spec)
        return Standing.read(job, archive.relisted(Listing.of_no_days(), (day for day in marked if day >= first)))
    standing = Standing.read(job)
    if may_begin and sum(len(each.every_object) for each in standing.archived.values()) > OBJECTS_LISTED_WHOLE:
        archive.marks.begin(lambda: Standing.read(job).changed)
    return standing


def update_marks(job: Job, standing: Standing) -> None:
    """Mark the days that were found changed, and unmark those that have been published since they changed."""
    marks = job.archive.marks

    def is_unchanged(day: date) -> bool:
        sources = job.archive.sources(day)
        # A request that waits can be put in force by a load that has no rows for the day, and so does not mark it.
        return not sources.withheld and sources.fingerprint == runs.fingerprint_of(standing.published.get(day))

    if (marked := marks.days()) is not None:
        marks.mark(standing.changed - marked)
        marks.clear(filter(standing.listing.covers, marked - standing.changed), is_unchanged)
