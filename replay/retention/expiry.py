"""Dropping what is past the spec's `retention`. Nothing of a pending or a held day is touched.

A day is sealed before the first of its messages goes, by a run that says so. All its objects then leave its sources,
since its rows now stand for them. A kill in between leaves the day pending, and a rebuild finds nothing new in it.
Later arrivals leave its sources in the same way, as soon as they are published.
"""

import logging
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cache

import pyarrow.compute as pc

from headrace.archive.catalog import Catalog
from headrace.archive.objects import STREAM, Archived, Damaged
from headrace.archive.sources import Listing, Sources
from headrace.errors import Conflict
from headrace.plan.job import Job
from headrace.replay.erase import removal
from headrace.replay.erase.rows import former_reports_of
from headrace.replay.planning import survey
from headrace.replay.planning.planner import Outlook
from headrace.replay.rebuild import refiling
from headrace.replay.runs.committing import commit
from headrace.replay.runs.record import Run
from headrace.services import local_files
from headrace.tables import scrubbing
from headrace.tables.definitions import COUNTS, among
from headrace.timed_names import ABANDONED_AFTER, time_of

DAYS_NAMED = 10

log = logging.getLogger(__name__)


@dataclass
class Expired:
    days_expired: int = 0
    days_sealed: int = 0
    messages_expired: int = 0
    files_expired: int = 0
    dead_letters_expired: int = 0
    #: The pending and held days that have something past its retention.
    days_spared: int = 0


def now() -> datetime:
    return datetime.now(UTC)


def expire(job: Job) -> Expired:
    result, spared = Expired(), set[date]()
    if job.spec.retention.tables:
        seen = survey.outlook(job, Listing.of_no_days())
        result.days_expired = _expire_rows(job, seen)
        spared |= {day.date for day in seen.days if day.past and day.held}
    if job.spec.retention.archive:
        spared |= _expire_messages(job, survey.outlook(job), result)
    if spared:
        named = ", ".join(map(str, sorted(spared)[:DAYS_NAMED])) + ", ..." * (len(spared) > DAYS_NAMED)
        log.warning(
            "Nothing has expired of %s, since a pending or held day needs its data. To publish: %s",
            *(named, job.target.command("replay --pending")),
        )
    result.days_spared = len(spared)
    # Rewrite even if nothing expired just now: an earlier `tidy` may have been killed after it deleted data.
    local_files.rewrite(job.target)
    return result


def _expire_rows(job: Job, seen: Outlook) -> int:
    """Returns how many published days lost their rows."""
    tables, warehouse, count = job.tables, job.tables.warehouse, 0
    past = f"event_date < DATE '{survey.first_day_kept(job)}' AND NOT {among(seen.dates('held'))}"
    due = [day.published for day in seen.days if day.published and day.step == "expire"]
    streamed = warehouse.query(f"SELECT 1 AS found FROM {warehouse.ref(tables.live)} WHERE {past} LIMIT 1")
    if not (due or len(streamed)):
        return 0
    warehouse.discard_deleted()
    warehouse.query(f"DELETE FROM {warehouse.ref(tables.live)} WHERE {past}")
    warehouse.query(scrubbing.unquoting_findings(tables, past))
    warehouse.query(scrubbing.forgetting_field_names(tables, past))
    names = [
        tables.daily,
        tables.beaten,
        tables.rejected,
        tables.duplicates,
        *job.spec.reports,
        *former_reports_of(job),
    ]
    deletes = [f"DELETE FROM {warehouse.ref(name)} WHERE event_date = @event_date" for name in names]
    for run in due:
        # `rows_version` stays, so the reports that looked back on the day keep their figures.
        with suppress(Conflict):  # The next `tidy` looks at the day again.
            emptied = run.amended("expiry", plan="", counts=dict.fromkeys(COUNTS, 0), checks=[])
            commit(tables, replace(emptied, empty_values=None, unnamed_fields=None), run, deletes)
            count += 1
    return count


def _expire_messages(job: Job, seen: Outlook, result: Expired) -> set[date]:
    """Returns the days that are spared."""
    assert job.spec.retention.archive is not None
    archive, before = job.archive, now() - job.spec.retention.archive
    catalog, record, finished = Catalog.read(archive.store), cache(archive.loads.record), cache(archive.loads.finished)

    def is_due(item: Archived) -> bool:
        if item.origin == STREAM:
            return time_of(item.part) < before
        return finished(item.origin) and record(item.origin).loaded_at < before

    # Whatever is filed for a day after the listing is neither among its sources nor known to be set aside.
    waiting = set(refiling.left_in_retired_epochs(job, catalog))
    due: dict[date, list[Archived]] = defaultdict(list)
    for item in filter(is_due, archive.every_object([job.epoch, *catalog.retired])):
        due[item.day] += [] if item in waiting else [item]
    unsettled = set(seen.dates("pending", "held"))
    for day in sorted(due.keys() - unsettled):
        sources = seen.listing.days.get(day) or archive.sources(day)
        counting = sources.every_object if day in seen.listing.days else ()
        left_out = sources.set_aside | sources.withheld
        leaving = [item for item in due[day] if not item.name.startswith(f"{job.epoch}/") or item.origin in left_out]
        published = seen.recorded.published.get(day)
        if not set(counting).isdisjoint(due[day]) and _seal(job, day, published):
            result.days_sealed += not (published and published.sealed)
            leaving += counting
        result.messages_expired += _trim(job, leaving, before)
    result.messages_expired += _drop_killed_loads(job, catalog, before)
    from headrace.services.dead_letters import erasing as dead_letters  # No rebuild waits for Pub/Sub's client.

    result.dead_letters_expired = len(dead_letters.expire(job.target, before, unsettled).messages)
    left = {item.origin for item in archive.every_object([job.epoch, *catalog.retired])}
    for name, loads in archive.loads.delivered_files().items():
        if all(load.loaded_at < before for load in loads.values()) and left.isdisjoint(loads):
            archive.loads.drop_file(name)
            result.files_expired += 1
    return {day for day in due.keys() & unsettled if due[day]}


def _drop_killed_loads(job: Job, catalog: Catalog, before: datetime) -> int:
    """A load that was never completed counts on no day, so its rows go without sealing one."""
    archive, loads = job.archive, job.archive.loads
    abandoned = now() - ABANDONED_AFTER
    killed = {each for each in loads.unfinished() if loads.record(each).loaded_at < min(before, abandoned)}
    if not killed:
        return 0
    items = archive.every_object([job.epoch, *catalog.retired])
    killed -= loads.attempted_since(abandoned) | loads.every_finished()  # It is being run again.
    return _trim(job, [item for item in items if item.origin in killed], before)


def seal_arrivals(job: Job, run: Run, sources: Sources) -> None:
    """A sealed day has published these sources. If they stayed, a later spec could move or judge again a stored row."""
    if sources.objects and run.archive_fingerprint == sources.fingerprint and _seal(job, run.day, run):
        _trim(job, sources.objects, datetime.min.replace(tzinfo=UTC))


def _seal(job: Job, day: date, published: Run | None) -> bool:
    """False if another command has got in the way. Only a day that is past `retention.tables` has no published run."""
    run = (published or Run("", day, now(), "", status="published")).amended("expiry")
    run = replace(run, sealed=True, archive_fingerprint=Sources().fingerprint, objects=0, manifest=None)
    run.unnamed_fields = None
    run.checks = [replace(check, finding=check.finding.partition(scrubbing.NEW_FIELDS)[0]) for check in run.checks]
    job.tables.warehouse.discard_deleted()
    with suppress(Conflict):
        scrubs = (scrubbing.unquoting_rejections, scrubbing.forgetting_field_names)
        commit(job.tables, run, published, [scrub(job.tables, "event_date = @event_date") for scrub in scrubs])
        return not Catalog.interrupt_build(job.archive.store, job.epoch).supersedes(job.epoch)
    return False


def _trim(job: Job, items: Collection[Archived], before: datetime) -> int:
    """Drop these objects' messages that arrived before that moment. The others go where no rebuild reads them."""
    count = 0
    for item in items:
        try:
            batches = list(job.archive.read([item]))
            kept = [batch.filter(pc.greater_equal(batch["publish_time"], before)) for batch in batches]
            job.archive.rewrite(item, kept, sealed=True)
            count += sum(map(len, batches)) - sum(map(len, kept))
        except FileNotFoundError:
            continue  # Another command has moved it, and the next `tidy` finds it there.
        except Damaged as damage:
            log.warning("%s", damage)
    # An erasure may have searched the archive between the reading and the writing, and no rebuild would mend that.
    if (eraser := job.eraser()).subjects.count:
        moved = [each for day in {item.day for item in items} for each in job.archive.sealed.sources(day).objects]
        if (found := removal.find(job, eraser, moved)).objects:
            removal.remove(job, found)
    return count
