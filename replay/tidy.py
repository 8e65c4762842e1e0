"""`tidy`. Each step removes only what is also held elsewhere, so a kill at any moment loses nothing."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from headrace import timed_names
from headrace.archive.catalog import FIRST_EPOCH, Catalog
from headrace.archive.scratch import drop_abandoned
from headrace.job import Job
from headrace.replay.runs import Standing
from headrace.tables import SCRATCH, Tables

#: `_live` keeps today's and yesterday's arrivals, since BigQuery cannot delete the very newest rows.
LIVE_DAYS = 2


@dataclass(frozen=True)
class Tidied:
    objects_merged: int
    live_rows_dropped: int
    tables_dropped: int
    scratch_objects_dropped: int


def tidy(job: Job) -> Tidied:
    standing, archive = Standing.read(job), job.archive
    return Tidied(
        objects_merged=sum(map(archive.merge_small_objects, standing.archived.values())),
        live_rows_dropped=_drop_live(job.tables, standing.archived.keys() - standing.stale),
        tables_dropped=_drop_tables(job.tables, standing, Catalog.read(archive.store)),
        scratch_objects_dropped=drop_abandoned(archive.store),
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


def _drop_tables(tables: Tables, standing: Standing, catalog: Catalog) -> int:
    """A table goes only if its name holds one that this pipeline made at random, or is that of a held candidate."""
    candidates = {tables.held(day) for day in standing.published.keys() - standing.held.keys()}
    switched = tuple(f"__{epoch}" for epoch in (catalog.epoch, *catalog.retired) if epoch != FIRST_EPOCH)
    scratch = re.compile(rf"(?:\w+__)?{tables.spec.name}{SCRATCH}({timed_names.PATTERN})(?:_\w+)?")
    dropped = [
        name
        for name in tables.warehouse.tables()
        if name.removesuffix("_rejected") in candidates
        or name.endswith(switched)
        or ((found := scratch.fullmatch(name)) and timed_names.abandoned(found[1]))
    ]
    for name in dropped:
        tables.warehouse.drop(name)
    return len(dropped)
