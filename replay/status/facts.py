"""Gathering what `status` shows. Nothing is changed, and the fields below are its JSON."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from headrace import migration
from headrace.archive import erasures
from headrace.archive.catalog import Catalog
from headrace.dead_letters import listing
from headrace.decode import reason_group
from headrace.errors import ServiceError
from headrace.job import Job
from headrace.migration import NeedsRebuild
from headrace.replay import runs
from headrace.replay.rebuild.candidate import rejection_reasons
from headrace.replay.runs import Run, Standing
from headrace.replay.status.unnamed import unnamed_fields
from headrace.schema import quoted
from headrace.tables import COUNTS, GENERATION, Tables

RUNS_SHOWN = 50
REASONS_SHOWN = 10
LETTERS_READ = 10_000


@dataclass(frozen=True)
class Day:
    date: date
    status: str  # published, sealed, expired, held or pending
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
    unnamed_fields: list[str]
    runs: list[PastRun]
    warnings: list[str]
    #: The days whose raw data has begun to expire, and those whose rows have, but whose raw data is still archived.
    sealed: list[date]
    expired: list[date]


def gather(job: Job, catalog: Catalog, most_days: int) -> Status:
    tables, warnings, now = job.tables, [], datetime.now(UTC)
    try:
        migration.refuse_changed_identity(tables, catalog)
    except NeedsRebuild as error:
        warnings.append(str(error))
    standing = Standing.read(job)
    published, held, archived = standing.published, standing.held, standing.archived
    expired = {day for day in standing.past - held.keys() if not (day in published and published[day].plan)}
    every = sorted({*archived, *held} | (published.keys() - expired))
    pending = standing.pending
    shown = sorted({*every[-most_days:], *held})
    days = _days(tables, shown, published, held, set(pending), expired)
    warnings += [
        f"{tables.daily} has {rows:,} rows for {day}, where its run published {published[day].counts['kept']:,}. "
        f"Mend it: {job.target.command(f'replay --date {day}')}"
        for day, rows in sorted(standing.altered.items())
    ]
    if not warnings:
        warnings += _behind_the_spec(job, catalog, bool(pending))
    if began := erasures.unfinished_since(job.archive.store):
        warnings.append(
            f"The erasure of {began:%Y-%m-%d %H:%M} UTC has not finished. Unless it still runs, run it again."
        )
    try:
        dead_letters = _dead_letters(job)
    except ServiceError as error:
        dead_letters = None
        warnings.append(f"The dead letters could not be read. {error}")
    return Status(
        name=job.spec.name,
        checked_at=now,
        days=days,
        days_left_out=len(every) - len(shown),
        held=sorted(held),
        pending=pending,
        freshness=_freshness(tables, catalog, days, published.values(), now),
        rejection_reasons=_rejection_reasons(tables, days),
        dead_letters=dead_letters,
        unnamed_fields=unnamed_fields(job, archived),
        runs=list(map(_past, runs.latest(tables, RUNS_SHOWN))),
        warnings=warnings,
        sealed=sorted(standing.sealed - expired),
        expired=sorted(expired & archived.keys()),
    )


def _behind_the_spec(job: Job, catalog: Catalog, any_pending: bool) -> Iterator[str]:
    """Warn of a view that lacks the spec's columns, and of a consumer that still runs with an earlier spec."""
    tables, command = job.tables, job.target.command
    shown = {field.name.lower() for field in tables.warehouse.schema(tables.view) or []}
    if new := [name for name in tables.visible if name.lower() not in shown]:
        yield f"The tables lack {', '.join(new)}. Run `{command('up')}`, and restart any running consumer."
    if catalog.applied_at and any_pending:
        late = tables.warehouse.query(
            f"SELECT COALESCE({GENERATION}, 0) AS generation FROM {tables.warehouse.ref(tables.live)} "
            "WHERE _arrived_at > @applied ORDER BY _arrived_at DESC LIMIT 1",
            {"applied": catalog.applied_at},
        )
        if len(late) and late["generation"][0].as_py() < catalog.generation:
            yield (
                "The newest rows came from a consumer that has an earlier spec, so they lack what has changed since. "
                f"Restart it, or deploy it again, and then run: {command('replay --pending')}"
            )


def _among(days: Iterable[date]) -> str:
    """A condition for these days. It lists constants, so that BigQuery reads only their partitions."""
    listed = ", ".join(f"DATE '{day}'" for day in days)
    return f"event_date IN ({listed})" if listed else "FALSE"


def _days(
    tables: Tables,
    shown: list[date],
    published: Mapping[date, Run],
    held: Mapping[date, Run],
    pending: set[date],
    expired: set[date],
) -> list[Day]:
    """A published day's run has counted its rows, so the view is read for the other days alone."""
    unsettled = {day for day in shown if day in held or day in pending or day in expired}
    counted = tables.warehouse.query(
        f"SELECT event_date, COUNT(*) AS n FROM {tables.warehouse.ref(tables.view)} "
        f"WHERE {_among(sorted(unsettled))} GROUP BY event_date"
    )
    visible = {row["event_date"]: row["n"] for row in counted.to_pylist()}
    existing = set(tables.warehouse.tables()) if held else set()
    sealed = {day for day, run in published.items() if run.sealed}
    states: dict[str, Container[date]] = {"held": held, "pending": pending, "expired": expired, "sealed": sealed}
    days = []
    for day in shown:
        run, candidate = held.get(day) or published.get(day), tables.held(day)
        days.append(
            Day(
                date=day,
                status=next((name for name, among in states.items() if day in among), "published"),
                visible=visible.get(day, 0) if day in unsettled else published[day].counts["kept"],
                run_id=run.run_id if run else None,
                findings={check.name: check.finding for check in held[day].failed} if day in held else {},
                candidate=candidate if day in held and f"{candidate}_rejected" in existing else None,
                **{name: run.counts[name] if run else None for name in COUNTS},
            )
        )
    return days


def _freshness(tables: Tables, catalog: Catalog, days: list[Day], published: Iterable[Run], now: datetime) -> Freshness:
    warehouse, newest = tables.warehouse, None
    begun = [day.date for day in days if day.visible and day.date <= now.date() + timedelta(days=1)]
    # The catalog's time column is the view's, even while the spec names another.
    if begun and (time := catalog.identity["time"]):
        sql = f"SELECT MAX({quoted(time)}) AS newest FROM {warehouse.ref(tables.view)} WHERE {_among(begun[-1:])}"
        newest = warehouse.query(sql)["newest"][0].as_py()
    streamed = warehouse.query(f"SELECT MAX(_arrived_at) AS newest FROM {warehouse.ref(tables.live)}")
    last_run = max((run.finished_at for run in published if run.finished_at), default=None)
    return Freshness(newest, streamed["newest"][0].as_py(), last_run)


def _rejection_reasons(tables: Tables, days: list[Day]) -> list[Reason]:
    ref = tables.warehouse.ref
    sources = [f"{ref(tables.rejected)} WHERE {_among(day.date for day in days if day.status != 'held')}"]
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
