"""Housekeeping. Each step removes only what is already held elsewhere, so a kill at any moment loses nothing."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from headrace import clients
from headrace.archive import objects
from headrace.archive.objects import STREAM, Archived, Damaged, fingerprint
from headrace.job import Job
from headrace.replay import runs, switching
from headrace.replay.rebuild import candidate
from headrace.storage import Store
from headrace.storage.folder import FolderStore
from headrace.timed_names import timed_name

#: A folder's small objects are merged once there are more than this many.
SMALL_OBJECTS = 4
SMALL_BYTES = 1_000_000
MERGED_BYTES = 8_000_000
#: `_live` keeps today's and yesterday's arrivals. BigQuery cannot delete the very newest rows.
LIVE_DAYS = 2
#: No run takes this long, so what it left behind is no longer in use.
ABANDONED_AFTER = timedelta(days=2)


def tidy(job: Job) -> dict[str, int]:
    published, archived = runs.published(job.tables), job.archive.days()
    covered = [day for day, found in archived.items() if runs.is_current(published.get(day), found, job)]
    return {
        "objects_merged": sum(compact(clients.store(job.target), found) for found in archived.values()),
        "live_rows_dropped": _drop_live(job, covered),
        "tables_dropped": _drop_tables(job),
        "scratch_objects_dropped": _drop_scratch(clients.store(job.target)),
    }


def compact(store: Store, day: list[Archived]) -> int:
    """Merge a day's small streamed objects, and return how many went. The day does not become pending by it."""
    folders = defaultdict(list)
    for item in day:
        if item.origin == STREAM and item.size < SMALL_BYTES:
            folders[item.name.rpartition("/")[0]].append(item)
    merged = 0
    for folder, small in folders.items():
        for group in objects.grouped(small, MERGED_BYTES) if len(small) > SMALL_OBJECTS else []:
            # Damage is for a rebuild to name; a missing object was merged by another process.
            with suppress(Damaged, FileNotFoundError):
                content = objects.encode(objects.read(store, group))
                store.create(f"{folder}/{STREAM}-{timed_name()}-{fingerprint(group)}.parquet", content)
                for item in group:
                    store.delete(item.name)
                merged += len(group)
    return merged


def _drop_live(job: Job, covered: list[date]) -> int:
    """A row is archived before it is appended, so a day that is not pending holds all its old arrivals."""
    tables = job.tables
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    parameters = {"before": today - timedelta(days=LIVE_DAYS - 1)}
    rows = f"FROM {tables.warehouse.ref(tables.live)} WHERE _arrived_at < @before"
    present = tables.warehouse.query(f"SELECT event_date, COUNT(*) AS n {rows} GROUP BY event_date", parameters)
    counts = {row["event_date"]: row["n"] for row in present.to_pylist() if row["event_date"] in covered}
    if counts:
        days = ", ".join(f"DATE '{day}'" for day in counts)
        tables.warehouse.query(f"DELETE {rows} AND event_date IN ({days})", parameters)
    return sum(counts.values())


def _oldest_in_use() -> str:
    return f"{datetime.now(UTC) - ABANDONED_AFTER:%Y%m%dT%H%M%S}"


def _drop_tables(job: Job) -> int:
    tables = job.tables
    switching.drop_tables(job.target, job.epoch)
    names = tables.warehouse.tables()
    holds = runs.held(tables)
    finished = {candidate.held_name(tables, day) for day in runs.published(tables) if day not in holds}
    scratch = candidate.scratch_prefix(tables)
    dropped = [
        name
        for name in names
        if name.removesuffix("_rejected") in finished
        or (name.startswith(scratch) and name < scratch + _oldest_in_use())
    ]
    for name in dropped:
        tables.warehouse.drop(name)
    return len(dropped)


def _drop_scratch(store: Store) -> int:
    dropped = [
        name
        for folder in ("staging", FolderStore.DRAFTS)
        for name in store.objects(folder)
        if name < f"{folder}/{_oldest_in_use()}"
    ]
    for name in dropped:
        store.delete(name)
    return len(dropped)
