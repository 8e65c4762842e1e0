"""The steps of `erase`, in order. Each can be repeated, so an erasure that was killed is finished by running it again.

1. The hashes are recorded. From then on the stream, `load` and every rebuild leave the subjects out.
2. Work that began earlier, and so may hold them, is waited for or discarded.
3. The dead letters and the delivered files that hold them go.
4. Their records are taken out of the tables, and then out of the archive's objects (`removal.py`).
5. The days that lost records are rebuilt, and the receipt is stored.
"""

import logging
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from headrace import in_flight
from headrace.archive import erasures, layout, scratch
from headrace.archive.catalog import Catalog
from headrace.archive.objects import Archived
from headrace.dead_letters import erasing as dead_letters
from headrace.decode.erasing import Eraser
from headrace.decode.subjects import Erasure
from headrace.errors import HeadraceError
from headrace.job import Job
from headrace.progress import OnProgress, WorkProgress
from headrace.replay.erase import removal, rows
from headrace.replay.erase.delivered_files import holds_erased
from headrace.replay.new_epoch import switch
from headrace.replay.rebuild.days import Rebuild, superseded
from headrace.replay.runs import Standing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Erased:
    """This is also the receipt, so it holds nothing that identifies a subject."""

    dry_run: bool
    subjects: int
    #: The records taken out of the archive. `by_mention` are those among them whose subject could not be read.
    records: int
    by_mention: int
    #: The events taken out of the tables, and the days that had any record.
    rows: int
    days: list[date]
    objects_rewritten: int
    files_removed: int
    dead_letters: int
    #: Where the receipt is stored. A dry run has none.
    receipt: str | None = None


def erase(job: Job, values: list[str], dry_run: bool, on_progress: OnProgress) -> Erased:
    store = job.archive.store
    erasure = Erasure.of(values, str(job.spec.subject), erasures.salt(store, create=not dry_run), datetime.now(UTC))
    if dry_run:
        return _sweep(
            job, Eraser(job.spec, job.decoder, erasures.in_force(store, erasure)), len(values), True, on_progress
        )
    erasure_id = erasures.record(store, erasure)
    _end_earlier_work(job, erasure.at, on_progress)
    result = _sweep(job, job.eraser(), len(values), False, on_progress)
    standing = Standing.read(job)
    amended = [
        day
        for day, run in standing.published.items()
        if run.action == "erasure" and day not in standing.held and not run.sealed and run.plan == job.fingerprint
    ]
    Rebuild(job, on_progress=on_progress).settle_after_erasure(sorted(standing.stale.intersection(amended)))
    if job.superseded():
        raise superseded()
    counts = {name: value for name, value in asdict(result).items() if name != "receipt"}
    erasures.finish(store, erasure_id, {"began_at": erasure.at, "finished_at": datetime.now(UTC), **counts})
    return replace(result, receipt=store.uri(layout.receipt(erasure_id)))


def _end_earlier_work(job: Job, before: datetime, on_progress: OnProgress) -> None:
    store, tables = job.archive.store, job.tables
    catalog = Catalog.interrupt_build(store, job.epoch, building=None)
    if catalog.supersedes(job.epoch):
        raise superseded()
    switch.discard(job, catalog.building)
    on_progress(WorkProgress("Waiting for the consumer", 0))
    if not in_flight.wait(job.target, job.spec.stream.window):
        log.warning(
            "A consumer is stalled. If it holds these subjects' events, the next rebuild of their days removes them."
        )
    # What is listed before the count goes up belongs to rebuilds that can no longer commit, so removing it is safe.
    objects, names = scratch.made_before(store, before), tables.scratch_tables(before)
    counting = f"UPDATE {tables.warehouse.ref(tables.lock)} SET erasures = COALESCE(erasures, 0) + 1 WHERE TRUE"
    tables.warehouse.transact([counting], {}, "TRUE")
    scratch.drop(store, objects)
    for name in [*names, *switch.left_by_switches(job, catalog)]:
        tables.warehouse.drop(name)


def _sweep(job: Job, eraser: Eraser, subjects: int, dry_run: bool, on_progress: OnProgress) -> Erased:
    """Steps 3 and 4. The archive is listed again until it shows no object that was missed."""
    letters = dead_letters.erase(job.target, eraser, dry_run)
    files, seen = job.archive.loads.delivered_files(), set[Archived]()
    whole, removed, dropped_files = removal.Found(eraser), rows.Removed(), 0
    while True:
        catalog = Catalog.read(job.archive.store)
        items = [item for item in job.archive.every_object([job.epoch, *catalog.retired]) if item not in seen]
        found = removal.find(
            job, eraser, items, lambda share: on_progress(WorkProgress("Searching the archive", share))
        )
        holding = {item.origin for item in found.objects}
        for place, (name, loads) in enumerate(files.items()):
            on_progress(WorkProgress("Searching delivered files", place / len(files)))
            if holding & loads.keys() or any(holds_erased(job, eraser, record) for record in loads.values()):
                dropped_files += 1
                if not dry_run:
                    job.archive.loads.drop_file(name)
        if dry_run:
            removed = rows.count(job, eraser, pa.concat_tables([*whole.records, *found.records]))
        elif found.objects or not seen:
            more = removal.remove(job, found, lambda share: on_progress(WorkProgress("Amending days", share)))
            removed = rows.Removed(removed.rows + more.rows, removed.days | more.days)
        whole.objects += found.objects
        whole.records += found.records
        whole.damage += found.damage
        seen, files = seen | {*items}, {}
        if not (found.moved or (found.objects and not dry_run)):
            break
    if whole.damage:
        raise HeadraceError(
            "\n".join([*whole.damage, "It may hold these subjects. Once it is mended, run this again."])
        )
    records = (
        pa.concat_tables(whole.records).group_by(["message_id", "publish_time"]).aggregate([("by_mention", "all")])
    )
    return Erased(
        dry_run=dry_run,
        subjects=subjects,
        records=len(records),
        by_mention=pc.sum(records["by_mention_all"]).as_py() or 0,
        rows=removed.rows,
        days=sorted(removed.days | {item.day for item in whole.objects}),
        objects_rewritten=len(whole.objects),
        files_removed=dropped_files,
        dead_letters=letters,
    )
