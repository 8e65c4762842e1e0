"""`load --messages`: stored Pub/Sub messages are archived just as the stream does, and their days are rebuilt.

Each keeps its id and publish time. So one that was streamed too, or loaded before, is a redelivery and counts once.
"""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

import pyarrow as pa

from headrace import files, messages
from headrace.archive import filings
from headrace.archive.objects import Archived
from headrace.display import counted
from headrace.errors import UsageError
from headrace.plan.job import Job
from headrace.progress import WorkProgress
from headrace.replay.rebuild import refiling
from headrace.replay.rebuild.days import Rebuild
from headrace.replay.runs.record import Run

log = logging.getLogger(__name__)


def load_messages(
    rebuild: Rebuild, found: list[files.DataFile], options: files.ReadOptions, problems: list[str]
) -> Iterator[Run]:
    """What is wrong with a file is added to `problems`, and does not stop the others."""
    job, days, erased = rebuild.job, set[date](), Counter[date]()
    for place, file in enumerate(found):
        rebuild.on_progress(WorkProgress("Archiving", place / len(found)))
        try:
            count = 0
            for batch in _whole_file(file, options):
                for part in job.decoder.batches(batch):
                    days |= _archive(job, part, erased)
                count += len(batch)
            log.info("%s: %s archived.", file.path, counted(count, "message"))
        except UsageError as error:
            problems.append(f"{error}\nNothing was loaded from {file.path}.")
    if erased:
        log.info("Left out %s of erased subjects.", counted(erased.total(), "event"))
    refiling.refile_waiting(job)
    ended = rebuild.publish(sorted(days)) if days else iter(())
    return (replace(run, erased=erased[run.day]) for run in ended) if erased or job.spec.subject else ended


def _whole_file(file: files.DataFile, options: files.ReadOptions) -> Iterator[pa.Table]:
    """No batch comes until the file has been read to its end, so a damaged file adds nothing."""
    with tempfile.TemporaryFile(prefix="headrace-") as spool:
        with files.open_file(file.path) as stream, pa.ipc.new_stream(spool, messages.SCHEMA) as writer:
            for batch in files.read(stream, file.path, options):
                writer.write_table(batch)
        spool.seek(0)
        yield from (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(spool))


def _archive(job: Job, batch: pa.Table, erased: Counter[date]) -> set[date]:
    """Archive what is not erased, and return its days.

    An erasure that began meanwhile may have searched the archive too early. The batch is then cleaned and written anew.
    """
    written: list[Archived] = []
    eraser = job.eraser()
    while True:
        kept, gone = eraser.clean(batch)
        placed = job.decoder.place(kept)
        earlier, written = (
            written,
            job.archive.write(kept, *filings.of_records(placed.parents, placed.days, placed.dated)),
        )
        if earlier:
            job.archive.remove(earlier, written)
        applied, eraser = eraser.subjects.count, job.eraser()
        if eraser.subjects.count == applied:
            break
    if len(gone):
        erased += Counter(job.decoder.place(batch).days.to_pylist()) - Counter(placed.days.to_pylist())
    return {item.day for item in written}
