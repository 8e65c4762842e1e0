"""Gathering what `status` shows. Nothing is changed, and the fields below are its JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from headrace.archive import erasures
from headrace.archive.catalog import Catalog
from headrace.decode import reason_group
from headrace.errors import ServiceError
from headrace.plan.job import Job
from headrace.replay.drift import changes
from headrace.replay.drift.changes import ChangedColumn, UnnamedField
from headrace.replay.drift.profile import Profile
from headrace.replay.planning import planner, survey
from headrace.replay.rebuild.reasons import rejection_reasons
from headrace.replay.runs import history
from headrace.replay.runs.record import Run
from headrace.replay.status.unnamed import sampled
from headrace.schema import quoted
from headrace.services.backlog import Backlog, Waiting, waiting
from headrace.services.dead_letters import listing
from headrace.tables import migration
from headrace.tables.definitions import COUNTS, Tables, among
from headrace.tables.migration import NeedsRebuild

RUNS_SHOWN = 50
REASONS_SHOWN = 10
LETTERS_READ = 10_000


@dataclass(frozen=True)
class Day:
    date: date
    status: str  # published, sealed, expired, held or pending
    #: Why it has that status.
    reason: str
    #: The rows that the view has now.
    visible: int
    #: The counts are those of the held run, else of the published one. They are None if the day was never rebuilt.
    raw: int | None
    kept: int | None
    duplicates: int | None
    rejected: int | None
    filtered: int | None
    run_id: str | None
    #: For a held day, the figures of each failed check.
    findings: dict[str, str]
    candidate: str | None
    #: The share of each column's values that are null or empty.
    null_shares: dict[str, float]

    @property
    def volume(self) -> int:
        return (self.kept or 0) if self.status == "held" else self.visible

    @property
    def rejected_share(self) -> float:
        return (self.rejected or 0) / (self.raw or 1)


@dataclass(frozen=True)
class PastRun:
    run_id: str
    date: date
    status: str
    started_at: datetime
    finished_at: datetime | None
    raw: int
    kept: int
    duplicates: int
    rejected: int
    filtered: int
    failed_checks: list[str]
    files: list[str]


@dataclass(frozen=True)
class Freshness:
    #: The latest time among the events, leaving out days that have not begun in any time zone.
    newest_event: date | datetime | None
    last_streamed_at: datetime | None
    last_published_at: datetime | None
    #: When a consumer last worked, even if it found nothing to write.
    last_round_at: datetime | None


@dataclass(frozen=True)
class Reason:
    reason: str
    count: int


@dataclass(frozen=True)
class DeadLetters:
    count: int
    #: False if there are more than were read.
    complete: bool
    reasons: list[Reason]


@dataclass(frozen=True)
class Status:
    name: str
    checked_at: datetime
    days: list[Day]
    #: Earlier days that are not listed. None of them is held.
    days_left_out: int
    held: list[date]
    pending: list[date]
    freshness: Freshness
    #: The commonest reasons in the runs of the listed days.
    rejection_reasons: list[Reason]
    #: None if the broker did not answer.
    dead_letters: DeadLetters | None
    backlog: Backlog
    unnamed_fields: list[UnnamedField]
    changed_columns: list[ChangedColumn]
    runs: list[PastRun]
    warnings: list[str]
    #: The days whose raw data is no longer whole, and those whose rows have expired before their raw data.
    sealed: list[date]
    expired: list[date]
    #: The days that have not begun yet, so that their events must come from a wrong clock. They are not among `days`.
    future: list[Day]


def gather(job: Job, catalog: Catalog, most_days: int) -> Status:
    tables, warnings, now = job.tables, [], datetime.now(UTC)
    try:
        migration.refuse_changed_identity(tables, catalog)
    except NeedsRebuild as error:
        warnings.append(str(error))
    seen = survey.outlook(job)
    published, pending = seen.recorded.published, seen.dates("pending")
    every = [day for day in seen.days if day.state != "expired" or day.sources.every_object]
    begun, future = [day for day in every if not day.future], [day for day in every if day.future]
    shown = [day for place, day in enumerate(begun) if day.held or place >= len(begun) - most_days]
    days = _days(tables, shown)
    warnings += [
        f"{tables.daily} has {rows:,} rows for {day}, where its run published {published[day].counts['kept']:,}. "
        f"Mend it: {job.target.command(f'replay --date {day}')}"
        for day, rows in sorted(seen.recorded.altered.items())
    ]
    if not warnings:
        warnings += _behind_the_spec(job)
    if began := erasures.unfinished_since(job.archive.store):
        warnings.append(
            f"The erasure of {began:%Y-%m-%d %H:%M} UTC has not finished. Unless it still runs, run it again."
        )
    try:
        dead_letters = _dead_letters(job)
    except ServiceError as error:
        dead_letters = None
        warnings.append(f"The dead letters could not be read. {error}")
    try:
        queued = waiting(job.target)
    except ServiceError as error:
        queued = Waiting(Backlog(), None, None)
        warnings.append(f"The backlog could not be read. {error}")
    profiles = {day.date: profile for day in begun if (profile := _profile(day))}
    return Status(
        name=job.spec.name,
        checked_at=now,
        days=days,
        days_left_out=len(begun) - len(shown),
        held=seen.dates("held"),
        pending=pending,
        freshness=_freshness(tables, catalog, days, published.values(), now, queued.last_round_at),
        rejection_reasons=_rejection_reasons(tables, days),
        dead_letters=dead_letters,
        backlog=queued.backlog,
        unnamed_fields=_unnamed_fields(job, begun, profiles),
        changed_columns=[change for change in changes.changed_columns(profiles) if change.day >= shown[0].date],
        runs=list(map(_past, history.latest(tables, RUNS_SHOWN))),
        warnings=warnings,
        sealed=[day.date for day in every if day.published and day.published.sealed and day.state != "expired"],
        expired=[day.date for day in every if day.state == "expired"],
        future=_days(tables, future) if future else [],
    )


def _profile(day: planner.Day) -> Profile | None:
    return next(filter(None, (Profile.stored(run) for run in (day.held, day.published) if run)), None)


def _unnamed_fields(job: Job, days: list[planner.Day], profiles: Mapping[date, Profile]) -> list[UnnamedField]:
    """A sample stands in for the messages that no run has counted, so that a new field shows on its first day."""
    counts = {day: Counter(profile.unnamed) for day, profile in profiles.items()}
    uncounted = {day.date: day.sources for day in days if day.changed or day.date not in counts}
    for day, sample in sampled(job, uncounted).items():
        counts[day] = counts.get(day, Counter()) | sample
    return changes.unnamed_fields(job.spec, counts)


def _behind_the_spec(job: Job) -> Iterator[str]:
    """Warn of a view that lacks the spec's columns."""
    tables, command = job.tables, job.target.command
    shown = {field.name.lower() for field in tables.warehouse.schema(tables.view) or []}
    if new := [name for name in tables.visible if name.lower() not in shown]:
        yield f"The tables lack {', '.join(new)}. Add them: {command('up')}"


def _days(tables: Tables, shown: list[planner.Day]) -> list[Day]:
    """A published day's run has counted its rows, so the view is read for the other days alone."""
    settled = {day.date: day.published for day in shown if day.published and day.state in ("published", "sealed")}
    counted = tables.warehouse.query(
        f"SELECT event_date, COUNT(*) AS n FROM {tables.warehouse.ref(tables.view)} "
        f"WHERE {among(day.date for day in shown if day.date not in settled)} GROUP BY event_date"
    )
    visible = {row["event_date"]: row["n"] for row in counted.to_pylist()}
    visible |= {day: run.counts["kept"] for day, run in settled.items()}
    existing = set(tables.warehouse.tables()) if any(day.held for day in shown) else set()
    days = []
    for day in shown:
        run, candidate = day.held or day.published, tables.held(day.date)
        days.append(
            Day(
                date=day.date,
                status=day.state,
                reason=day.reason,
                visible=visible.get(day.date, 0),
                run_id=run.run_id if run else None,
                null_shares={
                    name: round(fill.empty / fill.of, 4)
                    for name, fill in (_profile(day) or Profile()).columns.items()
                    if fill.of
                },
                findings={check.name: check.finding for check in day.held.failed} if day.held else {},
                candidate=candidate if day.held and f"{candidate}_rejected" in existing else None,
                **{name: run.counts[name] if run else None for name in COUNTS},
            )
        )
    return days


def _freshness(
    tables: Tables,
    catalog: Catalog,
    days: list[Day],
    published: Iterable[Run],
    now: datetime,
    last_round: datetime | None,
) -> Freshness:
    warehouse, newest = tables.warehouse, None
    begun = [day.date for day in days if day.visible and day.date <= now.date() + timedelta(days=1)]
    # The catalog's time column is the view's, even while the spec names another.
    if begun and (time := catalog.identity["time"]):
        sql = f"SELECT MAX({quoted(time)}) AS newest FROM {warehouse.ref(tables.view)} WHERE {among(begun[-1:])}"
        newest = warehouse.query(sql)["newest"][0].as_py()
    streamed = warehouse.query(f"SELECT MAX(_arrived_at) AS newest FROM {warehouse.ref(tables.live)}")
    last_run = max((run.finished_at for run in published if run.finished_at), default=None)
    return Freshness(newest, streamed["newest"][0].as_py(), last_run, last_round)


def _rejection_reasons(tables: Tables, days: list[Day]) -> list[Reason]:
    ref = tables.warehouse.ref
    sources = [f"{ref(tables.rejected)} WHERE {among(day.date for day in days if day.status != 'held')}"]
    sources += [ref(f"{day.candidate}_rejected") for day in days if day.candidate and day.rejected]
    rows = " UNION ALL ".join(f"SELECT outcome, reason FROM {source}" for source in sources)
    return _commonest(rejection_reasons(tables.warehouse, f"({rows})"))


def _dead_letters(job: Job) -> DeadLetters:
    letters, complete = listing.collect(job.target, None, LETTERS_READ, max_bytes=0)
    counts = Counter(sorted(reason_group(letter.reason) for letter in letters))
    return DeadLetters(len(letters), complete, _commonest(counts))


def _commonest(counts: Mapping[str, int]) -> list[Reason]:
    return [Reason(*pair) for pair in Counter(counts).most_common(REASONS_SHOWN)]


def _past(run: Run) -> PastRun:
    return PastRun(
        run_id=run.run_id,
        date=run.day,
        status=run.status,
        started_at=run.started_at,
        finished_at=run.finished_at,
        failed_checks=[check.name for check in run.failed],
        files=[load["file"] for load in run.loads],
        **run.counts,
    )
