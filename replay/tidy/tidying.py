"""`tidy`. Apart from what has expired, each step removes only what is also held elsewhere, so a kill loses nothing."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from headrace import timed_names
from headrace.archive import scratch
from headrace.archive.catalog import Catalog
from headrace.archive.sources import Listing
from headrace.plan.job import Job
from headrace.replay.new_epoch.switch import left_by_switches
from headrace.replay.planning import survey
from headrace.replay.planning.planner import Outlook
from headrace.replay.retention.expiry import expire
from headrace.replay.tidy.merging import merge_small_objects
from headrace.spec.model import Retention
from headrace.tables.definitions import among

#: `_live` keeps today's and yesterday's arrivals, since BigQuery cannot delete the very newest rows.
LIVE_DAYS = 2


@dataclass(frozen=True)
class Tidied:
    objects_merged: int
    live_rows_dropped: int
    tables_dropped: int
    scratch_objects_dropped: int
    #: The rest are None unless the spec has a `retention`.
    days_expired: int | None = None
    days_sealed: int | None = None
    messages_expired: int | None = None
    files_expired: int | None = None
    dead_letters_expired: int | None = None
    days_spared: int | None = None


def tidy(job: Job, listing: Listing | None = None) -> Tidied:
    """An earlier `listing` of the archive spares another. What it lacks waits for the next `tidy`."""
    expired = vars(expire(job)) if job.spec.retention != Retention() else {}
    seen, store = survey.outlook(job, None if job.spec.retention.archive else listing), job.archive.store
    abandoned = datetime.now(UTC) - timed_names.ABANDONED_AFTER
    tidied = Tidied(
        live_rows_dropped=_drop_live(job, seen),
        tables_dropped=_drop_tables(job, seen, abandoned),
        scratch_objects_dropped=scratch.drop(store, scratch.made_before(store, abandoned)),
        # This can take long, so it comes last, where a time limit costs nothing else.
        objects_merged=merge_small_objects(job, [day.sources for day in seen.days if not day.held]),
        **expired,
    )
    survey.update_marks(job, seen)
    return tidied


def _drop_live(job: Job, seen: Outlook) -> int:
    """A row is archived before it is appended, so a day that is not stale has published all its old arrivals."""
    tables, terms = job.tables, survey.terms(job)
    covered = {day.date: day.published for day in seen.days if day.published and not (day.stale or day.past)}

    def is_covered(day: date) -> bool:
        if day not in covered:
            return False
        # The listing may be hours old, so the day is listed again.
        run, sources = covered[day], job.archive.sources(day)
        return bool(sources.every_object or run.sealed) and terms.is_current(run, sources)

    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    parameters = {"before": today - timedelta(days=LIVE_DAYS - 1)}
    rows = f"FROM {tables.warehouse.ref(tables.live)} WHERE _arrived_at < @before"
    present = tables.warehouse.query(f"SELECT event_date, COUNT(*) AS n {rows} GROUP BY event_date", parameters)
    counts = {row["event_date"]: row["n"] for row in present.to_pylist() if is_covered(row["event_date"])}
    if counts:
        tables.warehouse.query(f"DELETE {rows} AND {among(counts)}", parameters)
    return sum(counts.values())


def _drop_tables(job: Job, seen: Outlook, abandoned: datetime) -> int:
    """A table goes only if its name holds one that this pipeline made at random, or is that of a held candidate."""
    tables = job.tables
    finished = {tables.held(day) for day in {*seen.recorded.published, *seen.recorded.held} - {*seen.dates("held")}}
    dropped = {name for name in tables.held_tables() if name.removesuffix("_rejected") in finished}
    dropped |= {*tables.scratch_tables(abandoned), *left_by_switches(job, Catalog.read(job.archive.store))}
    for name in dropped:
        tables.warehouse.drop(name)
    return len(dropped)
