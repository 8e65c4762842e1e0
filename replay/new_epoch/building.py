"""Building every day in a new epoch, and finding what would be lost by switching to it. The old epoch is only read."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from itertools import chain
from typing import Self

import pyarrow as pa

from headrace import migration
from headrace.archive import filings
from headrace.archive.catalog import Catalog
from headrace.archive.objects import Archived, Damaged
from headrace.archive.scratch import scratch_folder
from headrace.archive.sources import Sources
from headrace.errors import Conflict
from headrace.job import Job
from headrace.progress import WorkProgress
from headrace.replay import refiling, runs
from headrace.replay.rebuild import checks, losses
from headrace.replay.rebuild.days import Rebuild
from headrace.replay.rebuild.judging import failure
from headrace.replay.rebuild.work_tables import absent_from
from headrace.replay.retention import carrying
from headrace.replay.runs import Finding, Run
from headrace.replay.stage.steps import as_parquet
from headrace.tables import DUPLICATES_SCHEMA, SCRATCH
from headrace.timed_names import timed_name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Snapshot:
    """The old epoch as it stood when the build began."""

    published: dict[date, Run]
    held: dict[date, Run]
    requests: set[str]
    days: dict[date, Sources]
    #: Everything that the new epoch gets a copy of.
    objects: list[Archived]

    @classmethod
    def take(cls, old: Job, catalog: Catalog) -> Self:
        published, held = runs.published(old.tables), runs.held(old.tables)
        requests, days = old.archive.requests(), old.archive.days()
        days |= {day: old.archive.sources(day) for day in published.keys() - days.keys()}
        objects = [item for sources in days.values() for item in sources.every_object]
        return cls(published, held, requests, days, objects + refiling.left_in_retired_epochs(old, catalog))

    def overtaken(self, old: Job) -> bool:
        """Whether loads were set aside, or a sealed day changed, since. What was only added can follow the switch."""
        now = old.archive.days()
        dropped = any(not then.loads <= now.get(day, Sources()).loads for day, then in self.days.items())
        sealed = {day: run.run_id for day, run in runs.published(old.tables).items() if run.sealed}
        resealed = sealed != {day: run.run_id for day, run in self.sealed.items()}
        return dropped or resealed or old.archive.requests() != self.requests

    @property
    def sealed(self) -> dict[date, Run]:
        return {day: run for day, run in self.published.items() if run.sealed}


@dataclass(frozen=True)
class Built:
    runs: list[Run]
    #: Whether a held day bars the switch.
    blocked: bool


def build(rebuild: Rebuild, old: Job, snapshot: Snapshot) -> Built:
    """`rebuild.job` has the new epoch. Raises Conflict if objects are merged or refiled while they are copied."""
    new, force = rebuild.job, rebuild.consent.force
    migration.create(new.tables)
    _protect(new)
    sealed, first = snapshot.sealed, runs.first_day_kept(new.spec)
    carrying.carry(old, new, sealed)
    findings: dict[date, list[Finding]] = defaultdict(list)
    dated: dict[date, set[bool]] = defaultdict(set)
    log.info("Refiling %s archive objects.", f"{len(snapshot.objects):,}")
    groups = refiling.groups(snapshot.objects)
    for place, group in enumerate(groups):
        rebuild.on_progress(WorkProgress("Refiling", place / len(groups)))
        try:
            settled = carrying.settled_records(old, group[0].day, group) if group[0].day in sealed else ()
            if settled and not new.tables.in_dry_run:
                refiling.copy_to_sealed(old, group, settled)
            dated[group[0].day] |= refiling.copy(new, group, new.archive, settled)
        except Damaged as damage:
            findings[group[0].day].append(failure(damage))
        except FileNotFoundError:
            raise Conflict from None
    every = sorted({*new.archive.days(), *(day for day, run in sealed.items() if run.plan)})
    past = [day for day in every if day < first]
    results = {run.day: run for run in rebuild.publish(every[len(past) :])}

    visible = _visible_rows(old)
    # A day that was held before, and shows no rows, loses nothing by staying held.
    harmless = snapshot.held.keys() - visible.keys()
    blocked = any(run.status == "held" and day not in harmless for day, run in results.items())
    for day, rows in ((day, rows) for day, rows in visible.items() if day >= first and day not in sealed):
        untimed, empty = dated.get(day) == {False}, day not in dated and day not in results
        # Rows that readers got after the snapshot follow once the switch is made.
        if (untimed or empty) and day not in findings and _unchanged(old, snapshot, day):
            cause = "none of its messages has a readable time under this spec"
            findings[day].append(checks.rows_lost(rows, cause) if untimed else checks.empty_archive(rows))
        # The new tables lack the rows of a held day, so where rows went is asked only when no such day bars the switch.
        elif day in results and not blocked and _loses_every_row(old, new, results[day]):
            findings[day].append(checks.rows_lost(rows, "the archive has no message for it that this spec keeps"))
    for day, finding in _replacements(rebuild, old, snapshot):
        findings[day].append(finding)
    if not blocked:
        unbuilt = past + [run.day for run in results.values() if run.status == "held"]
        accept = None if force else old.target.command("replay --all --force")
        for day, lost in (pair for pair in _shrunk(old, new, snapshot, unbuilt) if pair[0] >= first):
            if all(other.passed for other in findings[day]):
                findings[day].append(losses.shrank(lost, accept, forceable=True))
    for day, found in findings.items():
        run = results.get(day) or rebuild.new_run(day, Sources(), datetime.now(UTC))
        run.checks += found
        if any(not (finding.passed or (force and finding.forceable)) for finding in found):
            run.status, results[day], blocked = "held", run, True
    return Built([results[day] for day in sorted(results)], blocked)


def _protect(new: Job) -> None:
    """The new tables get the old ones' access policies before they get rows."""
    warehouse, suffix = new.tables.warehouse, new.tables.suffix
    for name in warehouse.tables():
        if name.endswith(suffix):
            warehouse.protect_like(name, name.removesuffix(suffix))


def _visible_rows(old: Job) -> dict[date, int]:
    warehouse = old.tables.warehouse
    view = warehouse.ref(old.tables.view)
    counted = warehouse.query(f"SELECT event_date, COUNT(*) AS n FROM {view} GROUP BY event_date")
    return {row["event_date"]: row["n"] for row in counted.to_pylist()}


def _loses_every_row(old: Job, new: Job, run: Run) -> bool:
    """Whether the day keeps no row in the new epoch, and none of the rows that it had has moved to another day."""
    if run.counts["kept"]:
        return False
    ref = old.tables.warehouse.ref
    rows = f"""SELECT 1 AS found FROM (
        SELECT * FROM {losses.recorded_messages(old.tables, only_kept=True)} AS _recorded
        UNION ALL SELECT event_date, _message_id, _publish_time, FALSE FROM {ref(old.tables.live)}
      ) AS _headrace_record WHERE event_date = @day"""
    not_kept, no_duplicate, not_rejected = (
        absent_from(source, by_message=True)
        for source in (
            losses.recorded_messages(new.tables, only_kept=True),
            ref(new.tables.duplicates),
            ref(new.tables.rejected),
        )
    )
    moved = old.tables.warehouse.query(
        f"{rows} AND NOT {not_kept} UNION ALL {rows} AND NOT {no_duplicate} AND {not_rejected} LIMIT 1",
        {"day": run.day},
    )
    return not len(moved)


def _unchanged(old: Job, snapshot: Snapshot, day: date) -> bool:
    return old.archive.sources(day).fingerprint == snapshot.days.get(day, Sources()).fingerprint


def _replacements(rebuild: Rebuild, old: Job, snapshot: Snapshot) -> Iterator[tuple[date, Finding]]:
    """The new epoch has no copy of a load that is set aside, so the switch would publish every waiting replacement."""
    for day, sources in snapshot.days.items():
        if sources.damage:
            yield day, failure(Damaged(sources.damage))
        elif dropped := losses.dropped_loads(old.archive.loads, sources, snapshot.published.get(day)):
            as_asked = losses.is_retried(rebuild.new_run(day, sources, datetime.now(UTC)), snapshot.held.get(day))
            yield day, losses.replacement(old.target, "--all", dropped.values(), as_asked, forceable=True)


@contextmanager
def _messages_of(new: Job, held: list[date]) -> Iterator[str]:
    """A subquery of the new epoch's records. Those of a day that did not publish come from its archive."""
    tables, recorded = new.tables, losses.recorded_messages(new.tables)
    if not held:
        yield recorded
        return
    name = f"{tables.spec.name}{SCRATCH}{timed_name()}_held"
    with scratch_folder(new.archive.store) as scratch:
        for day in held:
            batches = chain.from_iterable(map(new.decoder.batches, new.archive.read(new.archive.sources(day).objects)))
            for number, batch in enumerate(batches):
                decoded = new.decoder.decode(batch)
                records, elsewhere = decoded.records, ~filings.owned(batch, decoded.parents)
                columns = [pa.repeat(day, len(records)), records["message_id"], records["publish_time"], elsewhere]
                scratch.write(f"{day}.{number}.parquet", as_parquet(pa.table(columns, schema=DUPLICATES_SCHEMA)))
        try:
            tables.warehouse.stage(name, DUPLICATES_SCHEMA, [scratch.uri(each) for each in scratch.names()])
            yield f"({recorded} UNION ALL SELECT * FROM {tables.warehouse.ref(name)})"
        finally:
            tables.warehouse.drop(name)


def _shrunk(old: Job, new: Job, snapshot: Snapshot, held: list[date]) -> Iterator[tuple[date, int]]:
    """For each day, how many messages that the old tables know of are on no day of the new ones."""
    dropped = {
        record
        for day, sources in snapshot.days.items()
        for record in losses.dropped_loads(old.archive.loads, sources, snapshot.published.get(day)).values()
    }
    counting = {load_id for sources in snapshot.days.values() for load_id in sources.loads}
    set_aside = {load_id for sources in snapshot.days.values() for load_id in sources.set_aside}
    replaced = old.archive.loads.records(counting & set_aside)
    with _messages_of(new, held) as records:
        owned = f"(SELECT * FROM {records} AS _record WHERE NOT elsewhere)"
        unclaimed = f"(SELECT * FROM {records} AS _headrace_record WHERE elsewhere AND {absent_from(owned)})"
        found = losses.Found(records, unclaimed if new.spec.message.split else None)
        missing = losses.missing_messages(old.tables, found, dropped, replaced=replaced)
    published = runs.published(old.tables)
    for day, counts in missing.items():
        # What was published or streamed after the snapshot is not in the new tables yet.
        lost = counts.published if published.get(day) == snapshot.published.get(day) else 0
        lost += counts.streamed if _unchanged(old, snapshot, day) else 0
        if lost:
            yield day, lost


def job_for(old: Job, catalog: Catalog, epoch: str, suffix: str) -> Job:
    fresh = Catalog(epoch=epoch, generation=catalog.generation + 1)
    return replace(Job.of(old.plan, old.target, fresh), suffix=suffix)
