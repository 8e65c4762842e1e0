"""Building one day's candidate and judging it. Nothing that readers see is changed here."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from headrace.archive.objects import STREAM, Damaged
from headrace.archive.sources import Sources
from headrace.errors import Conflict, HeadraceError, OutOfMemory, QueryError
from headrace.plan.job import Job
from headrace.replay.holds import copies, emptied_columns, empty_days, losses, replacements, rows_lost, spec_checks
from headrace.replay.holds.rows_lost import Consent
from headrace.replay.rebuild.candidate import Candidate, as_stored, build
from headrace.replay.rebuild.ranking import Ranked, rank_together, staged_sources
from headrace.replay.rebuild.work_tables import WorkTables
from headrace.replay.runs.record import Finding, Run
from headrace.replay.stage.steps import DAMAGED, FAILED, FILINGS_SCHEMA, Staged

#: These hold the day that they happen on. Any other error is an outage or a conflict, and concerns every day.
DAY_FAULTS = (Damaged, QueryError, OutOfMemory)
#: Days are ranked together if each has no more of the archive than the first size, and all no more than the second.
SMALL_DAY_BYTES = 1_000_000
TOGETHER_BYTES = 32_000_000
FEWEST_TOGETHER = 3


@dataclass(frozen=True)
class StagedDay:
    """All that is known of a day before it is built."""

    sources: Sources
    staged: Staged
    published: Run | None
    #: The day's last run, if it was held.
    held: Run | None
    #: A condition that no other command has published since before the day was ranked.
    undisturbed: str = "FALSE"
    #: In a dry run, a subquery of `_daily` as the days before this one would have left it.
    foreseen: str = ""
    #: These two are worked out only if the day was ranked together with others.
    ranked: Ranked | None = None
    has_streamed_rows: bool = True


def stretches(days: Mapping[date, StagedDay]) -> Iterator[dict[date, StagedDay]]:
    """The days in order, with neighbours that can be ranked together in one stretch, and any other by itself."""
    small: dict[date, StagedDay] = {}
    room = TOGETHER_BYTES
    for day, each in days.items():
        size = sum(item.size for item in each.sources.objects)
        is_sealed = each.published and each.published.sealed
        alone = not 0 < size <= SMALL_DAY_BYTES or is_sealed or each.staged.moved or list(_obstacles(each))
        if small and (alone or size > room):
            yield small
            small, room = {}, TOGETHER_BYTES
        if alone:
            yield {day: each}
        else:
            small[day], room = each, room - size
    if small:
        yield small


@contextmanager
def ranked_together(job: Job, days: Mapping[date, StagedDay]) -> Iterator[Mapping[date, StagedDay]]:
    """The days of one stretch, ranked at once if they are enough. If that fails, each is left to be built by itself."""
    with WorkTables(job.tables) as work:
        with suppress(*DAY_FAULTS):
            if len(days) >= FEWEST_TOGETHER:
                days = _ranked(work, days)
        yield days


def _ranked(work: WorkTables, days: Mapping[date, StagedDay]) -> dict[date, StagedDay]:
    accepted, away = staged_sources(work, (each.staged for each in days.values()))
    ranked = rank_together(work, days, work.saved("all_copies", f"SELECT * FROM {accepted} AS _headrace_copy"), away)
    ranked, streamed = copies.with_exact_days_marked(work.tables, ranked), losses.days_streamed(work.tables, days)
    return {day: replace(each, ranked=ranked[day], has_streamed_rows=day in streamed) for day, each in days.items()}


@contextmanager
def judged(
    job: Job, run: Run, day: StagedDay, consent: Consent, kept_by_day: Mapping[date, int], others: Mapping[date, Run]
) -> Iterator[Candidate | None]:
    """Fill in the run's counts and checks. The candidate lasts as long as the block; None if it cannot be built."""
    if day.staged.moved:
        raise Conflict
    with ExitStack() as stack:
        candidate = None
        try:
            way = _way_past_emptiness(job, run.day, day, consent)
            sealing = way == "seal"
            run.sealed |= sealing
            run.loads = [record.summary for record in job.archive.loads.records(day.sources.loads)]
            if day.published and run.sealed:
                run.loads = day.published.loads + [load for load in run.loads if load not in day.published.loads]
            run.checks = list(_obstacles(day)) or ([] if way else list(_if_empty(job, run.day, day)))
            if not run.checks:
                built = build(job.tables, run.day, day.staged, day.published, day.ranked, day.foreseen, sealing)
                candidate = stack.enter_context(built)
                run.counts, run.reasons = candidate.counts, candidate.reasons()
                if candidate.contest and run.day in candidate.contest.lost:
                    run.rows_version = run.run_id  # Its rows depend on more than its own archive.
                elsewhere = spec_checks.rest_of_its_files(run, day.sources, others)
                run.checks += spec_checks.of_the_spec(candidate, kept_by_day, elsewhere)
                run.checks += _drift(job, run, day, others)
                run.checks += copies.findings(candidate, _read_otherwise(job, candidate, others))
            run.checks += _losses(job, run, day, consent, candidate)
        except DAY_FAULTS as error:
            candidate = None
            run.checks.append(failure(error))
        if run.sealed and job.suffix and not day.sources.objects:  # A new epoch only carries such a day over.
            run.checks = [replace(check, accepted=check.forceable and not check.passed) for check in run.checks]
        yield candidate


def _losses(job: Job, run: Run, day: StagedDay, consent: Consent, candidate: Candidate | None) -> Iterator[Finding]:
    """The holds on messages and rows that the day would lose."""
    flags, lost = f"--date {run.day}", list[Finding]()
    if candidate:
        if loss := loss_of(job, run.day, day):
            accept = None if consent.accepts_losses else job.target.command(f"replay {flags} --force")
            yield loss.finding(job, accept, consent.covers_losses)
        if day.published and run.counts["rejected"] + run.counts["filtered"]:
            lost += rows_lost.by_rejection(job, job.tables, day.published, candidate.rejected, consent, flags)
        if not lost and (day.sources.objects or run.day not in consent.may_be_empty):
            loaded = any(item.dated and item.origin != STREAM for item in day.sources.objects)
            yield from empty_days.of_an_empty_day(candidate, loaded)
    if dropped := replacements.dropped_loads(job.archive.loads, day.sources, day.published):
        replaced = rows_lost.by_replacement(job, run, day.held, dropped, consent, candidate, flags)
        lost.append(rows_lost.by_sealed_replacement(job.target, run.day) if run.sealed else replaced)
    yield from rows_lost.as_one(lost)


@contextmanager
def judged_again(
    job: Job, run: Run, others: Mapping[date, Run], kept_by_day: Mapping[date, int]
) -> Iterator[Candidate]:
    """Redo the checks and reports of a day whose rows stay. What was overridden for these rows stays overridden."""
    published = others[run.day]
    overridden = {check.name for check in published.failed}
    elsewhere = 0 if run.counts["kept"] else spec_checks.rest_of_its_files(run, job.archive.sources(run.day), others)
    with as_stored(job.tables, run.day, published.counts) as candidate:
        try:
            found = spec_checks.of_the_spec(candidate, kept_by_day, elsewhere)
            run.checks = [replace(check, accepted=not check.passed and check.name in overridden) for check in found]
        except DAY_FAULTS as error:
            run.checks = [failure(error)]
        yield candidate


def _drift(job: Job, run: Run, day: StagedDay, others: Mapping[date, Run]) -> list[Finding]:
    """Record the shape of the day's records, and judge it. Of a sealed day, only the latest arrivals were read."""
    if run.sealed:
        run.empty_values = day.published.empty_values if day.published else None
        return []
    day.staged.profile.store_in(run)
    return list(emptied_columns.find(job.spec, run, others, job.target.command(f"replay --date {run.day} --force")))


def failure(error: HeadraceError) -> Finding:
    if isinstance(error, Damaged):
        return Finding(DAMAGED, False, str(error), forceable=False)
    return Finding(FAILED, False, f"the warehouse could not build or store the day: {error}", forceable=False)


def _obstacles(day: StagedDay) -> Iterator[Finding]:
    """Why no candidate can be built."""
    yield from day.staged.faults
    if day.sources.damage:
        yield failure(Damaged(day.sources.damage))


def _read_otherwise(job: Job, candidate: Candidate, published: Mapping[date, Run]) -> list[date]:
    """The days whose stored rows meet the candidate's, and may have been read by another plan."""
    days = {candidate.day, *(candidate.contest.shared if candidate.contest else ())} & published.keys()
    return [
        day
        for day in days
        if published[day].sealed or (day != candidate.day and published[day].plan != job.fingerprint)
    ]


def _if_empty(job: Job, day: date, known: StagedDay) -> Iterator[Finding]:
    """A published day that had only undated messages is empty once they are refiled, but has no rows to lose."""
    published = known.published
    if not (known.sources.objects or (published and (published.sealed or not published.counts["kept"]))):
        rows = 0 if job.suffix else empty_days.visible_rows(job.tables, day)  # A new epoch has no readers yet.
        yield empty_days.empty_archive(job, day, rows, loss_of(job, day, known))


def _way_past_emptiness(job: Job, day: date, known: StagedDay, consent: Consent) -> Literal["seal", "clear"] | None:
    """A day that has lost all its objects keeps the rows that it shows. One whose loads are all set aside does not."""
    if known.sources.objects or (known.published and known.published.sealed) or day not in consent.may_be_empty:
        return None
    if loss_of(job, day, known):
        return "seal" if consent.accepts_losses and empty_days.visible_rows(job.tables, day) else None
    return "clear" if replacements.dropped_loads(job.archive.loads, known.sources, known.published) else None


def loss_of(job: Job, day: date, known: StagedDay) -> losses.Loss | None:
    published, sources = {day: known.published} if known.published else {}, {day: known.sources}
    unchanged = known.published and known.published.archive_fingerprint == known.sources.fingerprint
    if unchanged or not (known.has_streamed_rows or known.published):
        return losses.find(job, sources, published, None, job.plan.time_rule).get(day)
    with WorkTables(job.tables) as work:
        filings = work.staged("filings", FILINGS_SCHEMA, known.staged.uris["filings"])
        return losses.find(job, sources, published, filings, job.plan.time_rule).get(day)


def accept_loss(job: Job, run: Run, known: StagedDay) -> None:
    """Call this once the run has published in spite of `archive_shrank`."""
    with WorkTables(job.tables) as work:
        losses.accept(job, run, known.sources, work.staged("filings", FILINGS_SCHEMA, known.staged.uris["filings"]))
