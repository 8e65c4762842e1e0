"""Taking erased records out of the tables, and rebuilding the reports that read them. Nothing else is published."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import date

import pyarrow as pa

from headrace.archive import erasures
from headrace.archive.catalog import Catalog
from headrace.archive.scratch import scratch_folder
from headrace.decode.erasing import Eraser, subject_column
from headrace.errors import Conflict
from headrace.messages import TIMESTAMP
from headrace.plan.job import Job
from headrace.replay.planning.stamps import Span
from headrace.replay.rebuild.amending import amend
from headrace.replay.rebuild.work_tables import absent_from, recorded_messages
from headrace.replay.runs import history
from headrace.replay.stage.steps import as_parquet
from headrace.schema import quoted
from headrace.tables import ownership, scrubbing
from headrace.tables.definitions import SCRATCH, Tables, among
from headrace.timed_names import timed_name

log = logging.getLogger(__name__)


@dataclass
class Removed:
    #: How many events were among the rows of the tables.
    rows: int = 0
    #: The days that had rows or other records of them.
    days: set[date] = field(default_factory=set)


def count(job: Job, eraser: Eraser, records: pa.Table) -> Removed:
    with _listed_in_warehouse(job, eraser, records) as gone:
        return _count(job.tables, gone)


def remove(job: Job, eraser: Eraser, records: pa.Table, on_share: Callable[[float], object]) -> Removed:
    """`records` were found in the archive. Rows whose messages have expired are found here, by their subject."""
    tables, warehouse = job.tables, job.tables.warehouse
    warehouse.discard_deleted()
    with _listed_in_warehouse(job, eraser, records) as gone:
        removed = _count(tables, gone)
        if removed.days or len(records):
            warehouse.query(scrubbing.unquoting_findings(tables, "TRUE"))
            warehouse.query(scrubbing.forgetting_field_names(tables, f"NOT is_current OR {among(removed.days)}"))
        for table in [tables.live, *_held_tables(tables)]:
            stays = absent_from(gone, prefix="" if table.endswith("_rejected") else "_")
            warehouse.query(f"DELETE FROM {warehouse.ref(table)} AS _headrace_record WHERE NOT {stays}")
        days = _days_to_amend(job, removed.days)
        former_reports = former_reports_of(job) if days else []
        for place, day in enumerate(days):
            on_share(place / len(days))
            while not amend(job, day, "erasure", gone, former_reports):
                if not job.suffix and job.superseded():
                    raise Conflict("`replay --all` has switched to new tables meanwhile. Run this again.")
    return removed


def former_reports_of(job: Job) -> list[str]:
    """The tables of reports that have left the spec. They cannot be rebuilt, so they can only lose whole days."""
    tables, spec = job.tables, job.spec
    views = [*spec.view_names, *Catalog.read(job.archive.store).views]
    in_use = {
        name.lower() for name in (tables.view, *(each.name for each in tables.definitions()), *spec.reports, *views)
    }
    owned = [] if tables.suffix else ownership.owned_by(tables.warehouse, spec.name)
    return [name for name in owned if name.lower() not in in_use]


def _held_tables(tables: Tables) -> list[str]:
    return [] if tables.suffix else tables.held_tables()


def tables_of_rows(tables: Tables) -> list[str]:
    return [tables.daily, tables.beaten, tables.live, *_held_tables(tables)]


@contextmanager
def staging(job: Job) -> Iterator[tuple[str, Callable[[str, pa.Table], str]]]:
    """A prefix for the names of work tables, and a function that makes one for the length of the block."""
    tables, warehouse = job.tables, job.tables.warehouse
    prefix = f"{tables.spec.name}{SCRATCH}{timed_name()}"
    with scratch_folder(job.archive.store) as scratch, ExitStack() as stack:

        def staged(role: str, table: pa.Table) -> str:
            scratch.write(f"{role}.parquet", as_parquet(table))
            stack.callback(warehouse.drop, f"{prefix}_{role}")
            warehouse.stage(f"{prefix}_{role}", table.schema, [scratch.uri(f"{role}.parquet")])
            return warehouse.ref(f"{prefix}_{role}")

        yield prefix, staged


@contextmanager
def _listed_in_warehouse(job: Job, eraser: Eraser, records: pa.Table) -> Iterator[str]:
    """A table of the `message_id` and `publish_time` of all that must go. The warehouse is told only hashes."""
    tables, warehouse = job.tables, job.tables.warehouse
    with staging(job) as (prefix, staged), ExitStack() as stack:
        parts = [f"SELECT message_id, publish_time FROM {staged('found', records)}"]
        for number, ((recorded, salt), erased) in enumerate(eraser.subjects.hashes.items()):
            hashes = staged(
                f"hashes{number}", pa.table([[*erased], pa.array(erased.values(), TIMESTAMP)], ["digest", "until"])
            )
            for table in tables_of_rows(tables):
                stored = warehouse.schema(table) or pa.schema([])
                if (column := subject_column(job.spec, recorded)) in stored.names and "_key" in stored.names:
                    value = f"CAST(CAST(_headrace_row.{quoted(str(column))} AS STRING) AS BYTES)"
                    parts.append(
                        f"SELECT _message_id, _publish_time FROM {warehouse.ref(table)} AS _headrace_row "
                        f"JOIN {hashes} AS _erased "
                        f"ON _erased.digest = SHA256(CONCAT(FROM_HEX('{salt.hex()}'), {value})) "
                        f"WHERE {_timed_up_to(tables, stored, '_erased.until')}"
                    )
        stack.callback(warehouse.drop, f"{prefix}_gone")
        warehouse.save(f"{prefix}_gone", f"SELECT DISTINCT * FROM ({' UNION ALL '.join(parts)}) AS _headrace_record")
        yield warehouse.ref(f"{prefix}_gone")


def _timed_up_to(tables: Tables, stored: pa.Schema, moment: str) -> str:
    """The rule of `Eraser`, as a condition on `_headrace_row`."""
    name = tables.spec.time
    if name not in stored.names:
        return "TRUE"
    time = f"_headrace_row.{quoted(str(name))}"
    instant = time if stored.field(name).type == TIMESTAMP else f"TIMESTAMP({time}, '{tables.spec.timezone}')"
    return f"({time} IS NULL OR {instant} <= {moment} OR _headrace_row._publish_time <= {moment})"


def _count(tables: Tables, gone: str) -> Removed:
    ref = tables.warehouse.ref
    rows = " UNION ALL ".join(
        f"SELECT event_date, _key FROM {ref(table)} AS _headrace_record WHERE NOT {absent_from(gone, prefix='_')}"
        for table in (tables.daily, tables.live)
    )
    found = tables.warehouse.query(
        f"""SELECT event_date, COUNT(DISTINCT _key) AS n FROM ({rows} UNION ALL
              SELECT event_date, NULL FROM {recorded_messages(tables)} AS _headrace_record
              WHERE NOT {absent_from(gone)}
            ) AS _gone GROUP BY event_date"""
    )
    return Removed(sum(found["n"].to_pylist()), set(found["event_date"].to_pylist()))


def _days_to_amend(job: Job, days: set[date]) -> list[date]:
    """The published days among these, and those whose reports may have read one of them, in the order to amend them."""
    published = {day: run for day, run in history.published(job.tables).items() if run.plan}
    # An erasure that was killed may have amended a day, and not yet the days that look back on it.
    if since := erasures.unfinished_since(job.archive.store):
        days = days | {
            day for day, run in published.items() if run.action == "erasure" and (run.finished_at or since) >= since
        }
    span = Span.of(job.spec)
    reached = sorted(day for day in published if any(span.covers(day, other) for other in days))
    # A report may read another report's later days, which are right only after the pass before.
    return reached * (span.depth if span.ahead else 1)
