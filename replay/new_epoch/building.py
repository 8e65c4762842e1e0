"""Building every day in a new epoch, and finding what would be lost by switching to it. The old epoch is only read."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Self

from headrace.archive.catalog import Catalog
from headrace.archive.objects import Archived, Damaged
from headrace.archive.scratch import Scratch, scratch_folder
from headrace.archive.sources import Sources
from headrace.display import counted
from headrace.errors import Conflict
from headrace.plan.job import Job
from headrace.progress import WorkProgress
from headrace.replay.holds import empty_days, losses, replacements, rows_lost
from headrace.replay.planning import survey
from headrace.replay.rebuild import refiling
from headrace.replay.rebuild.days import Rebuild
from headrace.replay.rebuild.judging import failure
from headrace.replay.rebuild.work_tables import WorkTables, absent_from, recorded_messages
from headrace.replay.retention import carrying
from headrace.replay.runs import history
from headrace.replay.runs.record import Finding, Run
from headrace.replay.stage.steps import FILINGS_SCHEMA, as_filings, as_parquet
from headrace.tables import migration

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
        published, held = history.published(old.tables), history.held(old.tables)
        requests, days = old.archive.requests(), old.archive.days()
        days |= {day: old.archive.sources(day) for day in published.keys() - days.keys()}
        objects = [item for sources in days.values() for item in sources.every_object]
        return cls(published, held, requests, days, objects + refiling.left_in_retired_epochs(old, catalog))

    def overtaken(self, old: Job) -> bool:
        """Whether loads were set aside, or a sealed day changed, since. What was only added can follow the switch."""
        now = old.archive.days()
        dropped = any(not then.loads <= now.get(day, Sources()).loads for day, then in self.days.items())
        sealed = {day: run.run_id for day, run in history.published(old.tables).items() if run.sealed}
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
    sealed, first = snapshot.sealed, survey.first_day_kept(new)
    carrying.carry(old, new, sealed, force)
    findings: dict[date, list[Finding]] = defaultdict(list)
    with scratch_folder(old.archive.store) as scratch, WorkTables(old.tables) as work:
        dated = _copy(rebuild, old, snapshot, scratch, findings)
        filings = work.staged("filings", FILINGS_SCHEMA, list(map(scratch.uri, scratch.names())))
        lost = _losses(old, snapshot, filings)
    for day in (day for day in lost if day >= first and day not in findings):
        accept = None if force else old.target.command("replay --all --force")
        findings[day].append(lost[day].finding(old, accept, switching=True))
    every = sorted({*new.archive.days(), *(day for day, run in sealed.items() if run.plan)})
    past = [day for day in every if day < first]
    results = {run.day: run for run in rebuild.publish(every[len(past) :])}

    for day, finding in _rows_lost(rebuild, old, snapshot):
        findings[day].append(finding)
    visible = _visible_rows(old)
    # A day that was held before, and shows no rows, loses nothing by staying held.
    harmless = snapshot.held.keys() - visible.keys()
    blocked = any(run.status == "held" and day not in harmless for day, run in results.items())
    for day, rows in ((day, rows) for day, rows in visible.items() if day >= first and day not in sealed):
        untimed, empty = dated.get(day) == {False}, day not in dated and day not in results
        # Rows that readers got after the snapshot follow once the switch is made.
        unreadable = any(not finding.forceable for finding in findings.get(day, ()))
        explained = any(each.name == rows_lost.ROWS_LOST and not each.passed for each in findings.get(day, ()))
        if (untimed or empty) and not unreadable and _unchanged(old, snapshot, day):
            cause = "none of its messages has a readable time under this spec"
            findings[day] = [
                empty_days.all_rows_lost(rows, cause)
                if untimed
                else empty_days.empty_archive(old, day, rows, lost.get(day), switching=True)
            ]
        # The new tables lack the rows of a held day, so where rows went is asked only when no such day bars the switch.
        elif day in results and not (blocked or explained) and _loses_every_row(old, new, results[day]):
            findings[day].append(
                empty_days.all_rows_lost(rows, "the archive has no message for it that this spec keeps")
            )
    for day, found in findings.items():
        run = results.get(day) or rebuild.new_run(day, Sources(), datetime.now(UTC))
        run.checks += found
        if any(not (finding.passed or (force and finding.forceable)) for finding in found):
            run.status, results[day], blocked = "held", run, True
    if not (blocked or new.tables.in_dry_run):
        _keep_settled(old, snapshot)
    return Built([results[day] for day in sorted(results)], blocked)


def _keep_settled(old: Job, snapshot: Snapshot) -> None:
    """The new epoch has no copy of the records that a sealed day's rows stand for, so they join its other messages."""
    sealed = snapshot.sealed
    try:
        for group in refiling.groups(item for item in snapshot.objects if item.day in sealed):
            if settled := carrying.settled_records(old, group[0].day, group):
                refiling.copy_to_sealed(old, group, settled)
    except FileNotFoundError:
        raise Conflict from None


def _copy(
    rebuild: Rebuild, old: Job, snapshot: Snapshot, scratch: Scratch, findings: dict[date, list[Finding]]
) -> dict[date, set[bool]]:
    """File every message in the new epoch, and list in `scratch` where each was filed until now.

    Returns, for each of the old days, whether its records have a readable time. Damage is added to `findings`.
    """
    new, sealed, groups = rebuild.job, snapshot.sealed, refiling.groups(snapshot.objects)
    dated: dict[date, set[bool]] = defaultdict(set)
    log.info("Refiling %s.", counted(len(snapshot.objects), "archive object"))
    for place, group in enumerate(groups):
        rebuild.on_progress(WorkProgress("Refiling", place / len(groups)))
        day = group[0].day
        try:
            settled = carrying.settled_records(old, day, group) if day in sealed else ()
            for number, (batch, written) in enumerate(refiling.copy(new, group, new.archive, settled)):
                scratch.write(f"{place}.{number}.parquet", as_parquet(as_filings(group[0], batch)))
                dated[day] |= {item.dated for item in written}
        except Damaged as damage:
            findings[day].append(failure(damage))
        except FileNotFoundError:
            raise Conflict from None
    return dated


def _losses(old: Job, snapshot: Snapshot, filings: str) -> dict[date, losses.Loss]:
    """What the old epoch has lost. A day that was published after the snapshot was judged by that run."""
    days = dict.fromkeys(_visible_rows(old), Sources()) | snapshot.days
    found, published = losses.find(old, days, snapshot.published, filings, old.rules[-1]), history.published(old.tables)
    return {day: loss for day, loss in found.items() if published.get(day) == snapshot.published.get(day)}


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
    """Whether the day keeps no row in the new epoch, and none of the rows that it had is accepted on another day."""
    if run.counts["kept"]:
        return False
    accepted = f"(SELECT * FROM {recorded_messages(new.tables)} AS _recorded WHERE outcome IN ('kept', 'duplicates'))"
    moved = old.tables.warehouse.query(
        f"""SELECT 1 AS found FROM (
              SELECT * FROM {recorded_messages(old.tables)} AS _recorded WHERE outcome = 'kept' UNION ALL
              SELECT event_date, _message_id, _publish_time, 'kept' FROM {old.tables.warehouse.ref(old.tables.live)}
            ) AS _headrace_record WHERE event_date = @day AND NOT {absent_from(accepted, by_message=True)} LIMIT 1""",
        {"day": run.day},
    )
    return not len(moved)


def _unchanged(old: Job, snapshot: Snapshot, day: date) -> bool:
    return old.archive.sources(day).fingerprint == snapshot.days.get(day, Sources()).fingerprint


def _rows_lost(rebuild: Rebuild, old: Job, snapshot: Snapshot) -> Iterator[tuple[date, Finding]]:
    """The new epoch has no copy of a load that is set aside, so the switch would publish every waiting replacement."""
    for day, sources in snapshot.days.items():
        if sources.damage:
            yield day, failure(Damaged(sources.damage))
        elif dropped := replacements.dropped_loads(old.archive.loads, sources, snapshot.published.get(day)):
            run, held = rebuild.new_run(day, sources, datetime.now(UTC)), snapshot.held.get(day)
            yield day, rows_lost.by_replacement(old, run, held, dropped, rebuild.consent, None, "--all")
    rejected = old.tables.warehouse.ref(rebuild.job.tables.rejected)
    for run in (run for run in snapshot.published.values() if not run.sealed):
        for lost in rows_lost.by_rejection(old, old.tables, run, rejected, rebuild.consent, "--all"):
            yield run.day, lost


def job_for(old: Job, catalog: Catalog, epoch: str, suffix: str) -> Job:
    fresh = Catalog(epoch=epoch, generation=catalog.generation + 1)
    return replace(Job.of(old.plan, old.target, fresh), suffix=suffix)
