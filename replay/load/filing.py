"""Filing one batch of a delivered file under its days. This is most of a load's work, and any process may do it."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.archive import filings
from headrace.archive.objects import Archived
from headrace.decode import Decoded
from headrace.errors import ServiceError
from headrace.plan.job import Job
from headrace.replay.stage import ahead
from headrace.replay.stage.steps import Staged

#: The reasons of this many undated rows are reported.
REASONS_READ = 100


@dataclass(frozen=True)
class Filing:
    """How the batches of one load are filed."""

    load_id: str
    #: Where rows are filed when they have no time of their own.
    day: date
    #: The days to write, if not all. With none, a batch is only read for its days.
    only_days: frozenset[date] | None
    skipped_days: frozenset[date]
    #: A batch that has a row of one of these days is not written.
    refused_days: frozenset[date]


@dataclass(frozen=True)
class Batch:
    filing: Filing
    messages: pa.Table
    #: This names its objects, so that writing them again adds nothing.
    part: str
    #: Whether to decode it whole and stage its rows. Otherwise only its times are read.
    staging: bool


@dataclass
class Filed:
    #: The days of the rows that have a time, the number of those that have none, and the first of those.
    days: set[date]
    undated: int
    undated_examples: pa.Table
    written: list[Archived] = field(default_factory=list)
    staged: dict[Archived, Staged] = field(default_factory=dict)


def file_batch(batch: Batch, job: Job, folder: str) -> Filed:
    filing, messages = batch.filing, batch.messages
    decoded = _decoded(job, messages, filing.day) if batch.staging else None
    placed = decoded or job.decoder.place(messages, filing.day)
    undated = placed.parents[~placed.dated]
    days = set(placed.days.filter(placed.dated).unique().to_pylist())
    result = Filed(days, len(undated), messages.take(np.unique(undated[:REASONS_READ])))
    if filing.only_days == frozenset() or days & filing.refused_days:
        return result
    filed = filings.of_records(placed.parents, placed.days, placed.dated)
    if filing.only_days:
        filed = filed.where(np.asarray(pc.is_in(filed.days, pa.array(filing.only_days))))
    if filing.skipped_days:
        filed = filed.where(~np.asarray(pc.is_in(filed.days, pa.array(filing.skipped_days))))
    result.written = job.archive.write(messages, *filed, origin=filing.load_id, part=batch.part)
    if decoded:
        with suppress(ServiceError):  # The rebuild then stages these objects, and reports what stands in the way.
            result.staged = ahead.stage(job, folder, messages, decoded, result.written)
    return result


def _decoded(job: Job, messages: pa.Table, day: date) -> Decoded | None:
    """None if the rows are too large to hold together, or cannot be made. The rebuild then holds their days alone."""
    with suppress(Exception):
        [whole] = job.decoder.batches(messages)
        return job.decoder.decode(whole, day)
    return None
