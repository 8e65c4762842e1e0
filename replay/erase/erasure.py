"""The steps of `erase`, in order. Each can be repeated, so an erasure that was killed is finished by running it again.

1. The hashes are recorded. From then on the stream, `load` and every rebuild leave the subjects out.
2. Work that began earlier, and so may hold them, is waited for or discarded.
3. The archive is searched (`search.py`). The dead letters and the delivered files that hold them go.
4. Their records are taken out of the tables, and then out of the archive's objects (`removal.py`).
5. The days that lost records are rebuilt.
6. The lookups of earlier plans are emptied, and the local services write their files anew.
7. The receipt is stored, unless a copy was out of reach.
"""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from headrace.archive import erasures, layout, scratch, searches
from headrace.archive.catalog import Catalog
from headrace.archive.objects import Archived
from headrace.decode.erasing import Eraser
from headrace.decode.subjects import Erasure, Subjects
from headrace.display import counted
from headrace.errors import HeadraceError
from headrace.plan.job import Job
from headrace.progress import OnProgress, WorkProgress
from headrace.replay.erase import lookups, matching, removal, rows, search
from headrace.replay.erase.delivered_files import holds_erased
from headrace.replay.new_epoch import switch
from headrace.replay.planning import survey
from headrace.replay.rebuild.days import Rebuild, superseded
from headrace.replay.stage.runner import Runner
from headrace.services import in_flight, local_files
from headrace.services.dead_letters import erasing as dead_letters

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Erased:
    """The receipt is made from this, so it holds no value."""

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
    #: The places of the values that nothing held, and of those that the tables still have in another letter case.
    unmatched: list[str]
    in_other_case: list[str]
    #: Where the receipt is stored. A dry run has none.
    receipt: str | None = None


def erase(job: Job, values: Mapping[str, str], dry_run: bool, on_progress: OnProgress, runner: Runner) -> Erased:
    """`values` gives the place of each, by which it is reported."""
    store = job.archive.store
    erasure = Erasure.of(values, str(job.spec.subject), erasures.salt(store, create=not dry_run), datetime.now(UTC))
    if dry_run:
        result, obstacles = _sweep(job, erasure, values, True, on_progress, runner)
        for obstacle in obstacles:
            log.warning("%s", obstacle)
        return result
    erasure_id = erasures.record(store, erasure)
    stalled = _end_earlier_work(job, erasure.at, on_progress)
    result, obstacles = _sweep(job, erasure, values, False, on_progress, runner)
    stale = [day.published for day in survey.outlook(job).days if day.published and day.stale and not day.held]
    amended = [run.day for run in stale if run.action == "erasure" and not run.sealed and run.plan == job.fingerprint]
    Rebuild(job, on_progress=on_progress).settle_after_erasure(amended)
    if job.superseded():
        raise superseded()
    lookups.empty_former(job)
    on_progress(WorkProgress("Clearing deleted bytes", 0))
    local_files.rewrite(job.target)
    if obstacles := stalled + obstacles:
        raise HeadraceError("\n".join([*obstacles, "All else is erased. Once that is mended, run this again."]))
    searches.forget(store)
    counts = {name: value for name, value in asdict(result).items() if name != "receipt"}
    # The receipt only counts these: their entries name the file that the subjects were read from.
    counts |= {"unmatched": len(result.unmatched), "in_other_case": len(result.in_other_case)}
    erasures.finish(store, erasure_id, {"began_at": erasure.at, "finished_at": datetime.now(UTC), **counts})
    return replace(result, receipt=store.uri(layout.receipt(erasure_id)))


def _end_earlier_work(job: Job, before: datetime, on_progress: OnProgress) -> list[str]:
    """Returns what could not be ended."""
    store, tables = job.archive.store, job.tables
    catalog = Catalog.interrupt_build(store, job.epoch, building=None)
    if catalog.supersedes(job.epoch):
        raise superseded()
    switch.discard(job, catalog.building)
    on_progress(WorkProgress("Waiting for the consumer", 0))
    ended = in_flight.wait(job.target, job.spec.stream.window)
    # Raising `erasures` stops every rebuild that has already begun from committing. So the scratch objects and tables
    # that are listed before it is raised are safe to remove.
    objects, names = scratch.made_before(store, before), tables.scratch_tables(before)
    counting = f"UPDATE {tables.warehouse.ref(tables.lock)} SET erasures = COALESCE(erasures, 0) + 1 WHERE TRUE"
    tables.warehouse.transact([counting], {}, "TRUE")
    scratch.drop(store, objects)
    for name in [*names, *switch.left_by_switches(job, catalog)]:
        tables.warehouse.drop(name)
    return [] if ended else ["A consumer is stalled, and may yet store their events. Let it carry on, or stop it."]


def _sweep(
    job: Job, erasure: Erasure, values: Mapping[str, str], dry_run: bool, on_progress: OnProgress, runner: Runner
) -> tuple[Erased, list[str]]:
    """Steps 3 and 4, and what stands in their way. The archive is listed until it shows no object that was missed."""
    store, salt = job.archive.store, bytes.fromhex(erasure.salt)
    eraser = Eraser(job.spec, job.decoder, erasures.in_force(store, erasure))
    in_tables = matching.in_tables(job, values, salt)
    letters = dead_letters.erase(job.target, eraser, dry_run)
    files, seen, clean = job.archive.loads.delivered_files(), set[Archived](), None
    whole, removed, dropped_files = removal.Found(eraser), rows.Removed(), 0
    while True:
        catalog = Catalog.read(job.archive.store)
        items = [item for item in job.archive.every_object([job.epoch, *catalog.retired]) if item not in seen]
        if clean is None:
            clean = search.ruled_out(
                *(job, erasure, items, files, runner, dry_run),
                lambda share: on_progress(WorkProgress("Searching the archive", min(share, 1))),
            )
        suspects = [item for item in items if item.name not in clean]
        found = removal.find(job, eraser, suspects, lambda share: on_progress(WorkProgress("Finding records", share)))
        holding = {item.origin for item in found.objects}
        for place, (name, loads) in enumerate(files.items()):
            on_progress(WorkProgress("Searching delivered files", place / len(files)))
            records_left = () if name in clean else loads.values()
            if holding & loads.keys() or any(holds_erased(job, eraser, record) for record in records_left):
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
    obstacles = [f"{damage} It may hold these subjects." for damage in whole.damage]
    if letters.out_of_reach:
        obstacles.append(
            f"Another reader holds {counted(letters.out_of_reach, 'dead letter')}, which may be theirs. Stop it."
        )
    # A person who was erased in full, and has come back since, may well be in a lookup again.
    unfinished = Subjects([*erasures.unfinished(store), erasure])
    obstacles += lookups.still_holding(job, unfinished)
    eraser.subjects.met |= unfinished.met
    unmatched, in_other_case = matching.missed(values, salt, in_tables, eraser.subjects)
    for given in unmatched:
        log.warning(
            "%s matches nothing. Unless it was erased before, check it: it must equal %s.", given, job.spec.subject
        )
    for given in in_other_case:
        log.warning(
            "%s is in the tables in another letter case or spacing, and those rows stay. Erase that spelling too.",
            given,
        )
    records = (
        pa.concat_tables(whole.records).group_by(["message_id", "publish_time"]).aggregate([("by_mention", "all")])
    )
    result = Erased(
        dry_run=dry_run,
        subjects=len(values),
        records=len(records),
        by_mention=pc.sum(records["by_mention_all"]).as_py() or 0,
        rows=removed.rows,
        days=sorted(removed.days | {item.day for item in whole.objects}),
        objects_rewritten=len(whole.objects),
        files_removed=dropped_files,
        dead_letters=len(letters.messages),
        unmatched=unmatched,
        in_other_case=in_other_case,
    )
    return result, obstacles
