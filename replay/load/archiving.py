"""Putting a delivered file into the archive, whole or not at all.

1. The load's record fixes its time and day, so that every attempt at it writes the same messages.
2. Its rows are filed by day, under names that depend only on the file and on how it is read.
3. The file itself is kept, unchanged.
4. The load is marked as complete (`loader.py`). Until then no rebuild reads its rows.
"""

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import messages
from headrace.archive import filings, layout
from headrace.archive.loads import LoadRecord
from headrace.archive.objects import Archived
from headrace.decode import Decoder, reason_group
from headrace.decode.results import Placed
from headrace.errors import Conflict, UsageError
from headrace.identity import short_hash
from headrace.job import Job
from headrace.replay.erase.delivered_files import holds_erased
from headrace.replay.load import readings
from headrace.replay.load.delivery import Delivery
from headrace.replay.runs import Run
from headrace.spec import zones

REASONS_READ = 100


@dataclass
class Load:
    path: str
    reading: readings.Reading
    #: The file's other readings that count until now, and whose place this one takes.
    corrects: frozenset[str]
    #: The days on which the file was replaced, and which this reading leaves as they are.
    replaced_on: frozenset[date]
    rows: int = 0
    #: For each day, the records of erased subjects, which are not archived.
    erased: Counter[date] = field(default_factory=Counter)
    digest: readings.Digest = field(default_factory=readings.Digest)
    days: set[date] = field(default_factory=set)
    #: The rows with no readable time, the day that they are filed under, and why the first of them have none.
    undated: int = 0
    undated_day: date | None = None
    undated_reasons: Counter[str] = field(default_factory=Counter)

    @property
    def load_id(self) -> str:
        return self.reading.load_id


def archive_rows(
    job: Job,
    delivery: Delivery,
    run_name: str,
    replacing: bool,
    sealed: Mapping[date, Run],
    on_share: Callable[[float], object],
) -> Load:
    """Steps 1 to 3. A known load is only read, for its days, unless it is about to replace or correct another."""
    archive = job.archive
    reading = readings.identify(archive, job.spec, delivery)
    counting = [sources.loads for sources in archive.days().values()] if reading.others else []
    replaced_on = readings.replaced_days(archive, reading)
    if replacing:
        replaced_on = replaced_on - {delivery.day} if delivery.day else frozenset()
    load = Load(delivery.path, reading, reading.others & frozenset().union(*counting), replaced_on)
    # A load that was set aside has no objects after `replay --all`, so they are written again. With --date, only that
    # day's are: on its other days it stays as it was.
    only_day = delivery.day if reading.known and not load.corrects else None
    writing = replacing or load.corrects or not reading.known
    way_of_reading = short_hash([delivery.options_hash, archive.rule])[:8]
    writes: list[Future[list[Archived]]] = []
    record, erasures_before = None, job.eraser().subjects.count
    for other in archive.loads.records(reading.others) if sealed and not reading.known else ():
        _refuse_if_sealed(delivery, [day for day, run in sealed.items() if other.summary in run.loads])
    _refuse_if_sealed(delivery, sealed.keys() & {delivery.day} if replacing else ())
    try:
        with ThreadPoolExecutor(1) as writer:  # One batch is written while the next is read.
            for batch in delivery.batches(job.spec, on_share):
                record = record or _begin(job, delivery, reading, run_name)
                times = pa.repeat(pa.scalar(record.loaded_at, messages.TIMESTAMP), len(batch))
                batch = pa.table([*batch.columns, times], schema=messages.SCHEMA)
                first_row, load.rows = load.rows, load.rows + len(batch)
                load.digest.add(batch)
                batch = _without_erased(job, load, batch, record.day)
                placed = job.decoder.place(batch, record.day)
                if load.corrects or (replacing and not delivery.day):
                    _refuse_if_sealed(delivery, sealed.keys() & placed.days.filter(placed.dated).unique().to_pylist())
                if writes:
                    writes[-1].result()
                if writing:
                    filed = filings.of_records(placed.parents, placed.days, placed.dated)
                    if only_day:
                        filed = filed.where(pc.equal(filed.days, only_day).to_numpy(zero_copy_only=False))
                    if replaced_on:
                        filed = filed.where(~np.asarray(pc.is_in(filed.days, pa.array(replaced_on))))
                    part = f"{way_of_reading}_{first_row:012}"
                    writes.append(writer.submit(archive.write, batch, *filed, origin=load.load_id, part=part))
                load.undated_day = record.day
                _count(load, job.decoder, batch, placed)
    except UsageError:
        for write in [] if reading.known else writes:
            archive.remove(write.result())
        raise
    if writes:
        writes[-1].result()
    if record and not reading.known and not load.erased:
        archive.loads.keep_file(record, delivery.copy)
        # An erasure that began during the load may have looked for the file too early.
        if (eraser := job.eraser()).subjects.count != erasures_before and holds_erased(job, eraser, record):
            archive.loads.drop_file(record.archived_as)
    return load


def _refuse_if_sealed(delivery: Delivery, days: Collection[date | None]) -> None:
    if days:
        raise UsageError(
            f"{delivery.path} would replace earlier rows of {min(map(str, days))}, which is sealed: its raw data "
            "has begun to expire. To add the file's rows to that day, load it without --replace, and with the options "
            "that it was first loaded with."
        )


def _without_erased(job: Job, load: Load, batch: pa.Table, day: date) -> pa.Table:
    kept, erased = job.eraser().clean(batch)
    if len(erased):
        load.erased += Counter(job.decoder.place(batch, day).days.to_pylist())
        load.erased -= Counter(job.decoder.place(kept, day).days.to_pylist())
    return kept


def _begin(job: Job, delivery: Delivery, reading: readings.Reading, run_name: str) -> LoadRecord:
    now = datetime.now(UTC)
    wanted = LoadRecord(
        file=delivery.path,
        sha256=delivery.sha256,
        archived_as=layout.delivered_file(delivery.sha256, delivery.path),
        loaded_by=run_name,
        loaded_at=now,
        day=delivery.day or now.astimezone(zones.zone(job.spec.timezone)).date(),
        options=delivery.options_hash,
        read_with=json.dumps(vars(delivery.options)),
    )
    record = job.archive.loads.begin(reading.load_id, wanted)
    if record.options != wanted.options and not reading.known:
        raise Conflict(
            f"Another command is loading {delivery.path} with other options. Run this one when it has ended."
        )
    return record


def _count(load: Load, decoder: Decoder, batch: pa.Table, placed: Placed) -> None:
    load.days |= set(placed.days.filter(placed.dated).unique().to_pylist())
    if load.undated < REASONS_READ and not placed.dated.all():
        examples = batch.take(np.unique(placed.parents[~placed.dated][: REASONS_READ - load.undated]))
        firsts = {reason_group(reason): reason for reason in load.undated_reasons}
        for decoded in map(decoder.decode, decoder.batches(examples)):
            for reason in decoded.reasons.filter(~decoded.dated).to_pylist():
                load.undated_reasons[firsts.setdefault(reason_group(reason), reason)] += 1
    load.undated += int((~placed.dated).sum())
