"""`archive_shrank`: the archive has lost something that it had.

The published run's manifest and the receipts say which objects a day should have. Two kinds of message are in no
manifest, and are looked for one by one: those streamed since that run, and those of a run of an earlier format.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from itertools import islice

from headrace.archive.objects import STREAM, Archived
from headrace.archive.sources import Sources
from headrace.display import counted
from headrace.messages import RECORD_SUFFIX
from headrace.plan.job import Job
from headrace.replay.holds.replacements import dropped_loads
from headrace.replay.rebuild.work_tables import absent_from, recorded_messages
from headrace.replay.runs.record import Finding, Run
from headrace.tables.definitions import Tables, among

ARCHIVE_SHRANK = "archive_shrank"
UNDO = "put the earlier spec back and "
OBJECTS_NAMED = 5


@dataclass
class Loss:
    objects: list[Archived] = field(default_factory=list)
    #: How many messages are missing that no manifest covers, or how many rows of a sealed day are.
    messages: int = 0

    def __bool__(self) -> bool:
        return bool(self.objects or self.messages)

    def finding(self, job: Job, accept: str | None, forceable: bool = True, switching: bool = False) -> Finding:
        """`accept` is the command that would accept the loss, if there is one to name.

        `switching` says that the spec needs `replay --all`, and so cannot load anything yet.
        """
        lost = f"{self.messages:,} of the day's messages"
        if self.objects:
            names = ", ".join(job.archive.store.uri(item.name) for item in self.objects[:OBJECTS_NAMED])
            lost = f"{counted(len(self.objects), 'object')}: {names}" + ", and more" * (
                len(self.objects) > OBJECTS_NAMED
            )
        records = map(job.archive.loads.find, sorted({item.origin for item in self.objects} - {STREAM}))
        files = ", ".join(record.file for record in islice(filter(None, records), OBJECTS_NAMED))
        ways_on = (
            f" Restore its objects from a backup or, if they came from files, {UNDO * switching}load those again"
            + (f" ({files})." if files else ".")
            + (f" To go on without those messages: {accept}" if accept else "")
        )
        return Finding(ARCHIVE_SHRANK, False, f"the archive has shrunk: it has lost {lost}.{ways_on}", forceable)


def find(
    job: Job, days: Mapping[date, Sources], published: Mapping[date, Run], filings: str | None, rule: str
) -> dict[date, Loss]:
    """What each of these days has lost, if anything.

    `filings` is a table of the messages in the sources, or None if the days are unchanged or the tables have nothing
    of them. `rule` is the time rule under which the sources are filed.
    """
    archive, losses = job.archive, {day: Loss() for day in days}
    changed, without_manifest = [], []
    for day, sources in days.items():
        run = published.get(day)
        if run and run.sealed:
            losses[day].messages = _deleted_rows(job.tables, run)
        if run and run.archive_fingerprint == sources.fingerprint:
            continue
        changed.append(day)
        manifest = archive.ledger.manifest(run.manifest) if run and run.manifest else None
        losses[day].objects = archive.lost(day, manifest or set(), sources)
        if run and manifest is None and not run.sealed:
            without_manifest.append(run)
    if filings and changed:
        for day, count in _missing(job.tables, filings, _streamed(job.tables, changed)).items():
            # A row is archived before it is streamed. But if the day has changed since it was listed, these rows may
            # be in objects that arrived later, so they do not count as lost.
            losses[day].messages += count * (archive.sources(day).fingerprint == days[day].fingerprint)
    if filings and without_manifest:
        for day, count in _missing(job.tables, filings, _recorded(job, without_manifest, days, rule)).items():
            losses[day].messages += count
    return {day: loss for day, loss in losses.items() if loss}


def accept(job: Job, run: Run, sources: Sources, filings: str) -> None:
    """Once a run has published without the lost messages, no later one misses them, and the view does not show them."""
    job.archive.ledger.leave_receipts(job.archive.lost(run.day, set(), sources))
    job.tables.warehouse.query(
        f"""DELETE FROM {job.tables.warehouse.ref(job.tables.live)} AS _headrace_record
            WHERE event_date = @day AND _arrived_at < @began AND {_unfiled(filings, "_", "TRUE")}""",
        {"day": run.day, "began": run.started_at},
    )


def days_streamed(tables: Tables, days: Collection[date]) -> set[date]:
    """Those of the days that have rows in `_live`."""
    found = tables.warehouse.query(
        f"SELECT DISTINCT event_date FROM {tables.warehouse.ref(tables.live)} WHERE {among(days)}"
    )
    return set(found["event_date"].to_pylist())


def _deleted_rows(tables: Tables, sealed: Run) -> int:
    """How many rows have gone from a sealed day's `_daily`, which is their only copy."""
    sql = f"SELECT COUNT(*) AS n FROM {tables.warehouse.ref(tables.daily)} WHERE event_date = @day"
    return max(0, sealed.counts["kept"] - tables.warehouse.query(sql, {"day": sealed.day})["n"][0].as_py())


def _streamed(tables: Tables, days: Collection[date]) -> str:
    """A subquery of the days' streamed records that no published run has seen."""
    rows = f"""SELECT event_date, _message_id AS message_id, _publish_time AS publish_time, TRUE AS timed
        FROM {tables.warehouse.ref(tables.live)} WHERE _epoch = '{tables.epoch}' AND {among(days)}"""
    seen = f"(SELECT * FROM {recorded_messages(tables)} AS _recorded WHERE {among(days)})"
    return f"(SELECT * FROM ({rows}) AS _headrace_record WHERE {absent_from(seen)})"


def _recorded(job: Job, runs: list[Run], days: Mapping[date, Sources], rule: str) -> str:
    """A subquery of the records that these runs saw, and that should still be on their days."""
    # Under another time rule, even one since undone, a message that had no time may have moved to its own day.
    unmoved = among(run.day for run in runs if run.time_rule == rule and (run.generation or 0) >= job.rule_since)
    conditions = [
        among(run.day for run in runs),
        f"(outcome IN ('kept', 'duplicates') OR {unmoved})",
        "outcome IS NOT NULL",
    ]
    for run in runs:
        for load in dropped_loads(job.archive.loads, days[run.day], run).values():
            # All messages of a load have one publish time.
            conditions.append(
                f"NOT ({among([run.day])} AND publish_time = TIMESTAMP '{load.loaded_at.isoformat(' ')}')"
            )
    return f"""(SELECT event_date, message_id, publish_time, outcome IN ('kept', 'duplicates') AS timed
        FROM {recorded_messages(job.tables)} AS _recorded WHERE {" AND ".join(conditions)})"""


def _missing(tables: Tables, filings: str, records: str) -> dict[date, int]:
    found = tables.warehouse.query(
        f"""SELECT event_date, COUNT(*) AS n FROM (SELECT DISTINCT * FROM {records} AS _headrace_record
            WHERE {_unfiled(filings, "", "_headrace_record.timed")}) AS _missing GROUP BY event_date"""
    )
    return {row["event_date"]: row["n"] for row in found.to_pylist()}


def _unfiled(filings: str, prefix: str, timed: str) -> str:
    """A condition that the message of `_headrace_record` is not filed on its day. One with a time is filed as dated."""
    return f"""NOT EXISTS (SELECT 1 FROM {filings} AS _filing
        WHERE _filing.message_id = REGEXP_REPLACE(_headrace_record.{prefix}message_id, '{RECORD_SUFFIX}', '')
          AND _filing.publish_time = _headrace_record.{prefix}publish_time
          AND _filing.event_date = _headrace_record.event_date AND (_filing.dated OR NOT {timed}))"""
