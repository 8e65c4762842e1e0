"""`tidy`. Apart from what has expired, each step removes only what is also held elsewhere, so a kill loses nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from headrace import timed_names
from headrace.archive import scratch
from headrace.archive.catalog import Catalog
from headrace.job import Job
from headrace.replay.new_epoch.switch import left_by_switches
from headrace.replay.retention.expiry import expire
from headrace.replay.runs import Standing
from headrace.spec.model import Retention
from headrace.tables import Tables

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
    days_spared: int | None = None


def tidy(job: Job) -> Tidied:
    expired = vars(expire(job)) if job.spec.retention != Retention() else {}
    standing, archive = Standing.read(job), job.archive
    abandoned = datetime.now(UTC) - timed_names.ABANDONED_AFTER
    return Tidied(
        objects_merged=sum(map(archive.merge_small_objects, standing.archived.values())),
        live_rows_dropped=_drop_live(
            job.tables, (standing.archived.keys() | standing.sealed) - standing.stale - standing.past
        ),
        tables_dropped=_drop_tables(job, standing, abandoned),
        scratch_objects_dropped=scratch.drop(archive.store, scratch.made_before(archive.store, abandoned)),
        **expired,
    )


def _drop_live(tables: Tables, covered: Collection[date]) -> int:
    """A row is archived before it is appended, so a day that is not stale has published all its old arrivals."""
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    parameters = {"before": today - timedelta(days=LIVE_DAYS - 1)}
    rows = f"FROM {tables.warehouse.ref(tables.live)} WHERE _arrived_at < @before"
    present = tables.warehouse.query(f"SELECT event_date, COUNT(*) AS n {rows} GROUP BY event_date", parameters)
    counts = {row["event_date"]: row["n"] for row in present.to_pylist() if row["event_date"] in covered}
    if counts:
        days = ", ".join(f"DATE '{day}'" for day in counts)
        tables.warehouse.query(f"DELETE {rows} AND event_date IN ({days})", parameters)
    return sum(counts.values())


def _drop_tables(job: Job, standing: Standing, abandoned: datetime) -> int:
    """A table goes only if its name holds one that this pipeline made at random, or is that of a held candidate."""
    tables = job.tables
    finished = {tables.held(day) for day in standing.published.keys() - standing.held.keys()}
    dropped = {name for name in tables.held_tables() if name.removesuffix("_rejected") in finished}
    dropped |= {*tables.scratch_tables(abandoned), *left_by_switches(job, Catalog.read(job.archive.store))}
    for name in dropped:
        tables.warehouse.drop(name)
    return len(dropped)
