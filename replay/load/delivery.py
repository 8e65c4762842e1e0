"""Putting a delivered file into the archive, whole or not at all.

1. `loads/<id>.json` fixes the load's time and day, so that every attempt at one file writes the same messages.
2. Its rows are filed by day, under names that depend only on the file.
3. The file itself is kept, unchanged, under `files/`.
4. `loads/<id>.done` makes the rows count. Until then no rebuild reads them.
"""

import hashlib
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import clients, files, messages
from headrace.archive.objects import Archived
from headrace.decode import reason_group
from headrace.errors import HeadraceError, UsageError
from headrace.identity import short_hash
from headrace.inspection.first_batch import refuse_ambiguous
from headrace.job import Job
from headrace.storage import Store

VERSION = 1
REASONS_READ = 100


@dataclass
class Delivery:
    """A private copy of a file, so that what is hashed, read and kept is the same even if the original changes."""

    path: str
    copy: Path
    sha256: str
    load_id: str
    options: files.ReadOptions
    day: date | None


@dataclass
class Load:
    path: str
    load_id: str
    #: Whether it had been loaded before.
    known: bool
    rows: int = 0
    days: set[date] = field(default_factory=set)
    #: Rows with no readable time, the day that they are filed under, and why the first of them have none.
    undated: int = 0
    undated_day: date | None = None
    undated_reasons: Counter[str] = field(default_factory=Counter)


@contextmanager
def receive(job: Job, path: str, options: files.ReadOptions, day: date | None) -> Iterator[Delivery]:
    digest = hashlib.sha256()
    with files.open_file(path) as source, tempfile.NamedTemporaryFile(prefix="headrace-") as copy:
        try:
            while block := source.read(1 << 20):
                digest.update(block)
                copy.write(block)
            copy.flush()
        except OSError as error:
            raise HeadraceError(
                f"Cannot copy {path}: {error.strerror}. Check the file, and the space in TMPDIR."
            ) from error
        # The same snapshot may stand for two days, and one JSON file may hold two lists.
        variant = [None if job.spec.time else day, options.records]
        load_id = digest.hexdigest()[:32] + (f"_{short_hash(variant)[:8]}" if any(variant) else "")
        yield Delivery(path, Path(copy.name), digest.hexdigest(), load_id, options, day)


def archive_rows(job: Job, delivery: Delivery, run_name: str, again: bool = False) -> Load:
    """Steps 1 to 3. A file that is already loaded is only read, for its days, unless `again`."""
    load = Load(delivery.path, delivery.load_id, job.archive.finished(delivery.load_id))
    writes: list[Future[list[Archived]]] = []
    claim: dict[str, Any] = {}
    reading = short_hash([vars(delivery.options), job.archive.rule])[:8]
    try:
        with ThreadPoolExecutor(1) as writer:  # One batch is written while the next is read.
            for batch in _batches(job, delivery):
                claim = claim or _claim(job, delivery, run_name)
                load.undated_day = date.fromisoformat(claim["day"])
                batch = _as_messages(batch, delivery, load.rows, datetime.fromisoformat(claim["loaded_at"]))
                days, dated = job.decoder.days(batch, load.undated_day)
                if writes:
                    writes[-1].result()
                if again or not load.known:
                    part = f"{reading}_{load.rows:012}"
                    writes.append(writer.submit(job.archive.write, batch, days, dated, load.load_id, part))
                _tally(job, load, batch, days, dated)
    except UsageError:
        for write in [] if load.known else writes:
            for item in write.result():
                clients.store(job.target).delete(item.name)
        raise
    if writes:
        writes[-1].result()
    if claim and not load.known:
        clients.store(job.target).create(claim["archived_as"], delivery.copy)
    return load


def _batches(job: Job, delivery: Delivery) -> Iterator[pa.Table]:
    with delivery.copy.open("rb") as stream:
        for number, batch in enumerate(files.read(stream, delivery.path, delivery.options)):
            if not number:
                refuse_ambiguous(job.spec, batch, delivery.path)
            yield batch


def _claim(job: Job, delivery: Delivery, run_name: str) -> dict[str, Any]:
    now, name = datetime.now(UTC), f"loads/{delivery.load_id}.json"
    file_name = re.sub(r"[^\w.-]", "_", delivery.path.rpartition("/")[2], flags=re.ASCII)[-200:].lstrip(".")
    claim = {
        "version": VERSION,
        "file": delivery.path,
        "sha256": delivery.sha256,
        "archived_as": f"files/{delivery.sha256}/{file_name}",
        "loaded_by": run_name,
        "loaded_at": now.isoformat(),
        "day": str(delivery.day or now.astimezone(ZoneInfo(job.spec.timezone)).date()),
    }
    clients.store(job.target).create(name, json.dumps(claim, indent=1).encode())
    return json.loads(clients.store(job.target).read(name))


def _as_messages(batch: pa.Table, delivery: Delivery, rows_before: int, loaded_at: datetime) -> pa.Table:
    numbers = pa.array(np.arange(rows_before + 1, rows_before + len(batch) + 1)).cast(pa.string())
    ids = pc.binary_join_element_wise(delivery.sha256[:16], numbers, ":")
    times = pa.repeat(pa.scalar(loaded_at, messages.TIMESTAMP), len(batch))
    return pa.table([batch["data"], batch["attributes"], ids, times], schema=messages.SCHEMA)


def _tally(job: Job, load: Load, batch: pa.Table, days: pa.Array, dated: np.ndarray) -> None:
    load.rows += len(batch)
    load.days |= set(days.filter(dated).unique().to_pylist())
    if load.undated < REASONS_READ and not dated.all():
        examples = batch.take(np.flatnonzero(~dated)[: REASONS_READ - load.undated])
        firsts = {reason_group(reason): reason for reason in load.undated_reasons}
        for reason in job.decoder.decode(examples).reasons.to_pylist():
            load.undated_reasons[firsts.setdefault(reason_group(reason), reason)] += 1
    load.undated += int((~dated).sum())


def described(store: Store, load_ids: Iterable[str]) -> list[dict[str, Any]]:
    """What a run's record says of the files that it was built from."""
    claims = [json.loads(store.read(f"loads/{load_id}.json")) for load_id in load_ids]
    claims.sort(key=lambda claim: claim["loaded_at"])
    return [{key: claim[key] for key in ("file", "sha256", "archived_as", "loaded_by")} for claim in claims]
