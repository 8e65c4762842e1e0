import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from headrace.tables.definitions import COUNTS, LIVE_FIELDS
from headrace.tables.startup import prepare
from tests.support.decoding import archive, messages_of

SPEC = """
name: sales
key: [id]
time: sold_at
columns:
  id: STRING
  sold_at: TIMESTAMP
  amount: NUMERIC
rules:
  is positive: amount > 0
reports:
  totals: SELECT COUNT(*) AS n, SUM(amount) AS total FROM sales_daily WHERE event_date = @run_date
"""


def sales(day, count, start=0, **fields):
    return [
        {"id": f"s{n}", "sold_at": f"2024-03-{day:02}T10:00:00Z", "amount": 1, **fields}
        for n in range(start, start + count)
    ]


def summary(result):
    """Each run as (date, status, raw, kept, duplicates, rejected, filtered)."""
    return [(run["date"], run["status"], *(run[name] for name in COUNTS)) for run in result.value]


def contents(project, *tables):
    tables = tables or ("sales", "sales_daily", "sales_rejected", "totals")
    return {table: sorted(project.query(f"SELECT * FROM {table}"), key=str) for table in tables}


def ids(project, table="sales", where="TRUE"):
    return sorted(row["id"] for row in project.query(f"SELECT id FROM {table} WHERE {where}"))


def streamed(project, events, first_id=0, arrived=None, job=None):
    """Leave what the consumer would: the messages in the archive, and their rows in `_live`."""
    from headrace.consumer.append import appender

    job, batch = job or prepare(project.spec, project.target), messages_of(events, first_id)
    decoded = job.decoder.decode(batch)
    job.archive.write(batch, decoded.days, decoded.dated)
    rows = decoded.rows
    for field, value in zip(LIVE_FIELDS, (arrived or datetime.now(UTC), job.epoch, job.generation), strict=True):
        rows = rows.append_column(field, pa.repeat(value, len(rows)))
    assert not appender(job.target, job.tables.live).append(rows)


def trickle(p, day, count, start=0):
    """An object for each event."""
    for number in range(start, start + count):
        archive(p, sales(day, 1, start=number), first_id=number)


def replayed(p, **options):
    return [(int(str(day.date)[-2:]), day.status) for day in p.pipeline.replay(pending=True, **options)]


def archive_objects(project):
    return sorted(path for path in (project.home / "archive").rglob("*.parquet") if "dt=" in str(path))


WAREHOUSE = ("headrace.services.warehouse.local", "LocalWarehouse")
STORE = ("headrace.services.storage.folder", "FolderStore")


def killed(project, owner, method, nth, moment, *arguments):
    command = [sys.executable, Path(__file__).with_name("killing.py"), *owner, method, str(nth), moment, *arguments]
    assert subprocess.run(command, cwd=project.folder, capture_output=True).returncode == -signal.SIGKILL
