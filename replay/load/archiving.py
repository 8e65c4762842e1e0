"""Putting a delivered file into the archive, whole or not at all.

1. The load's record fixes its time and day, so that every attempt at it writes the same messages.
2. Its rows are filed by day, under names that depend only on the file and on how it is read.
3. The file itself is kept, unchanged.
4. The load is marked as complete (`loader.py`). Until then no rebuild reads its rows.
"""

import json
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from itertools import chain

import pyarrow as pa

from headrace import messages
from headrace.archive import layout
from headrace.archive.loads import LoadRecord
from headrace.archive.objects import Archived
from headrace.decode import reason_group
from headrace.decode.decoder import Decoder
from headrace.errors import Conflict, UsageError
from headrace.plan.identity import short_hash
from headrace.plan.job import Job
from headrace.replay.erase.delivered_files import holds_erased
from headrace.replay.holds import moves
from headrace.replay.load import cut_short, readings, restoring
from headrace.replay.load.delivery import Delivery
from headrace.replay.load.filing import REASONS_READ, Batch, Filed, Filing, file_batch
from headrace.replay.load.restoring import Published
from headrace.replay.stage import ahead
from headrace.replay.stage.ahead import Ahead
from headrace.replay.stage.workers import Workers
from headrace.spec import zones

#: A file whose rows are spread over many days is filed this much at a time, so that its objects are not tiny.
SPREAD_BYTES = 48_000_000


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
    #: The days of its first rows, which a cut copy of the file has too.
    first_days: list[date] = field(default_factory=list)
    #: The path of a file that this one is only the start of.
    whole_file: str | None = None
    #: The days on which the archive had lost its objects, and for which it has written them again.
    restored: frozenset[date] = frozenset()
    #: The rows with no readable time, the day that they are filed under, and why the first of them have none.
    undated: int = 0
    undated_day: date | None = None
    undated_reasons: Counter[str] = field(default_factory=Counter)

    @property
    def load_id(self) -> str:
        return self.reading.load_id


@dataclass(frozen=True)
class Means:
    """What the files of one command are archived with."""

    job: Job
    run_name: str
    workers: Workers
    #: Where to note the rows that are staged on the way. With None, none are.
    ahead: Ahead | None


def archive_rows(
    means: Means, delivery: Delivery, replacing: bool, runs: Published, on_share: Callable[[float], object]
) -> Load:
    """Steps 1 to 3. A known load is only read, unless it has lost objects or is about to replace or correct another."""
    job, sealed = means.job, runs.sealed
    archive = job.archive
    reading = readings.identify(archive, job.spec, delivery)
    counting = [sources.loads for sources in archive.days().values()] if reading.others else []
    replaced_on = readings.replaced_days(archive, reading)
    if replacing:
        replaced_on = replaced_on - {delivery.day} if delivery.day else frozenset()
    load = Load(delivery.path, reading, reading.others & frozenset().union(*counting), replaced_on)
    # A load that was set aside has no objects after `replay --all`, so they are written again. With --date, only that
    # day's are: on its other days it stays as it was.
    only_days = frozenset([delivery.day]) if delivery.day and reading.known and not load.corrects else None
    if reading.known and not (replacing or load.corrects):
        only_days = load.restored = restoring.days_that_lost(archive, load.load_id, runs)
    erasures_before = job.eraser().subjects.count
    for other in archive.loads.records(reading.others) if sealed and not reading.known else ():
        _refuse_if_sealed(delivery, [day for day, run in sealed.items() if other.summary in run.loads])
    _refuse_if_sealed(delivery, sealed.keys() & {delivery.day} if replacing else ())
    if only_days != frozenset() and reading.known and moves.any_among(job, _counting_objects(job, load)):
        raise UsageError(f"{delivery.path} was loaded before, and {moves.finding(job.target).finding}")
    batches = delivery.batches(job.spec, on_share)
    if (first := next(batches, None)) is None:
        return load
    record, is_first_attempt = _begin(job, delivery, reading, means.run_name)
    refused = frozenset(sealed if load.corrects or (replacing and not delivery.day) else ())
    filing = Filing(load.load_id, record.day, only_days, replaced_on, refused)
    load.undated_day = record.day
    # An object that an earlier attempt left is not written again, so it may differ from the batch at hand.
    means = means if is_first_attempt else replace(means, ahead=None)
    # Each batch makes an object for each of its days. The choice rests on the file alone, as the objects' names must.
    days = job.decoder.place(_as_messages(first, record), record.day).days.unique()
    load.first_days, is_spread = days[: ahead.ONE_IN].to_pylist(), len(days) >= ahead.ONE_IN
    means = replace(means, ahead=None) if is_spread else means
    parts = _parts(job, load, record, chain([first], batches), SPREAD_BYTES if is_spread else 0)
    written = _file_batches(means, delivery, load, filing, parts)
    if reading.known:
        restoring.make_up_for_lost(job, load.load_id, written)
    if not reading.known and not load.erased:
        archive.loads.keep_file(record, delivery.copy)
        # An erasure that began during the load may have looked for the file too early.
        if (eraser := job.eraser()).subjects.count != erasures_before and holds_erased(job, eraser, record):
            archive.loads.drop_file(record.archived_as)
    return load


def _as_messages(batch: pa.Table, record: LoadRecord) -> pa.Table:
    times = pa.repeat(pa.scalar(record.loaded_at, messages.TIMESTAMP), len(batch))
    return pa.table([*batch.columns, times], schema=messages.SCHEMA)


def _parts(
    job: Job, load: Load, record: LoadRecord, batches: Iterator[pa.Table], least_bytes: int
) -> Iterator[tuple[int, pa.Table]]:
    """The messages to archive, joined to this size, each part with the number of the file's rows that precede it."""
    held, size, first_row = [], 0, 0
    for batch in (_as_messages(each, record) for each in batches):
        load.rows, size = load.rows + len(batch), size + batch.nbytes
        load.digest.add(batch)
        held.append(_without_erased(job, load, batch, record.day))
        if size >= least_bytes:
            part, held = pa.concat_tables(held).combine_chunks(), []
            yield first_row, part
            size, first_row = 0, load.rows
    if held:
        yield first_row, pa.concat_tables(held).combine_chunks()


def _file_batches(
    means: Means, delivery: Delivery, load: Load, filing: Filing, parts: Iterator[tuple[int, pa.Table]]
) -> list[Archived]:
    """Step 2. If the file turns out to be unfit, what a new load has written of it is dropped."""
    job, way_of_reading = means.job, short_hash([delivery.options_hash, means.job.archive.rule])[:8]
    under_way: deque[Future[Filed]] = deque()
    written: list[Archived] = []

    def finish_oldest() -> None:
        filed = under_way.popleft().result()
        written.extend(filed.written)
        _refuse_if_sealed(delivery, filed.days & filing.refused_days)
        _count(load, job.decoder, filed)
        if means.ahead:
            means.ahead.staged |= filed.staged

    try:
        for first_row, part in parts:
            batch = Batch(filing, part, f"{way_of_reading}_{first_row:012}", staging=means.ahead is not None)
            under_way.append(means.workers.share(file_batch, batch))
            while under_way and under_way[0].done():
                finish_oldest()
        while under_way:
            finish_oldest()
    except UsageError:
        written += [item for each in under_way for item in each.result().written]
        if not load.reading.known:
            job.archive.drop(written)
        raise
    return written


def _counting_objects(job: Job, load: Load) -> list[Archived]:
    """A load's objects can be on other days than the spec would choose only if its way of reading times has changed."""
    days = job.archive.days().values() if len(job.rules) > 1 else ()
    return [item for sources in days for item in sources.objects if item.origin == load.load_id]


def _refuse_if_sealed(delivery: Delivery, days: Collection[date | None]) -> None:
    if days:
        raise UsageError(
            f"{delivery.path} would replace earlier rows of {min(map(str, days))}, which is sealed: its raw data "
            "is no longer whole. To add the file's rows to that day, load it without --replace, and with the options "
            "that it was first loaded with."
        )


def _without_erased(job: Job, load: Load, batch: pa.Table, day: date) -> pa.Table:
    kept, erased = job.eraser().clean(batch)
    if len(erased):
        load.erased += Counter(job.decoder.place(batch, day).days.to_pylist())
        load.erased -= Counter(job.decoder.place(kept, day).days.to_pylist())
    return kept


def _begin(job: Job, delivery: Delivery, reading: readings.Reading, run_name: str) -> tuple[LoadRecord, bool]:
    """Step 1. Returns the record, and whether this attempt has made it."""
    now = datetime.now(UTC)
    with delivery.copy.open("rb") as stream:
        size, head = cut_short.measured(stream)
    wanted = LoadRecord(
        file=delivery.path,
        sha256=delivery.sha256,
        archived_as=layout.delivered_file(delivery.sha256, delivery.path),
        loaded_by=run_name,
        loaded_at=now,
        day=delivery.day or now.astimezone(zones.zone(job.spec.timezone)).date(),
        options=delivery.options_hash,
        read_with=json.dumps(vars(delivery.options)),
        size=size,
        head=head,
    )
    record = job.archive.loads.begin(reading.load_id, wanted)
    if record.options != wanted.options and not reading.known:
        raise Conflict(
            f"Another command is loading {delivery.path} with other options. Run this one when it has ended."
        )
    if job.spec.retention.archive and record.loaded_at < now and not reading.known:
        job.archive.loads.note_attempt(reading.load_id)
    return record, record == wanted


def _count(load: Load, decoder: Decoder, filed: Filed) -> None:
    load.days |= filed.days
    if load.undated < REASONS_READ:
        firsts = {reason_group(reason): reason for reason in load.undated_reasons}
        for decoded in map(decoder.decode, decoder.batches(filed.undated_examples[: REASONS_READ - load.undated])):
            for reason in decoded.reasons.filter(~decoded.dated).to_pylist():
                load.undated_reasons[firsts.setdefault(reason_group(reason), reason)] += 1
    load.undated += filed.undated
