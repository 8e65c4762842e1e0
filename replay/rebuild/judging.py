"""Building one day's candidate and judging it. Nothing that readers see is changed here."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date

from headrace.archive.objects import STREAM, Damaged
from headrace.archive.sources import Sources
from headrace.errors import Conflict, HeadraceError, OutOfMemory, QueryError
from headrace.job import Job
from headrace.replay.rebuild import checks, losses
from headrace.replay.rebuild.candidate import Candidate, as_stored, build
from headrace.replay.rebuild.ranking import Ranked, rank_together
from headrace.replay.rebuild.work_tables import WorkTables
from headrace.replay.runs import FORCED, Finding, Run
from headrace.replay.stage.steps import DAMAGED, FAILED, Staged

#: These hold the day that they happen on. Any other error is an outage or a conflict, and concerns every day.
DAY_FAULTS = (Damaged, QueryError, OutOfMemory)
#: Days are ranked together if each has no more of the archive than the first size, and all no more than the second.
SMALL_DAY_BYTES = 1_000_000
TOGETHER_BYTES = 32_000_000
FEWEST_TOGETHER = 3


@dataclass(frozen=True)
class Consent:
    """What the operator has allowed, by the command and its flags."""

    #: Publish even if the spec's checks fail.
    force: bool = False
    #: Whether `force` also accepts the loss of published messages. That of `replay` does; that of `load` does not.
    covers_losses: bool = True
    #: For each day, the loads that this very command has asked to set aside.
    replacing: Mapping[date, frozenset[str]] = field(default_factory=dict)

    @property
    def accepts_losses(self) -> bool:
        return self.force and self.covers_losses


@dataclass(frozen=True)
class StagedDay:
    """All that is known of a day before it is built."""

    sources: Sources
    staged: Staged
    published: Run | None
    #: The day's last run, if it was held.
    held: Run | None
    #: These two are known only if the day was ranked together with others.
    ranked: Ranked | None = None
    has_rows_in_tables: bool = True


@contextmanager
def ranked_together(job: Job, days: Mapping[date, StagedDay]) -> Iterator[dict[date, StagedDay]]:
    """The same days, with the small ones ranked at once. If that fails, each is left to be built by itself."""
    small, room = {}, TOGETHER_BYTES
    for day, each in days.items():
        size = sum(item.size for item in each.sources.objects)
        is_sealed = each.published and each.published.sealed
        if size <= min(room, SMALL_DAY_BYTES) and not (is_sealed or each.staged.moved or list(_obstacles(each))):
            small[day], room = each.staged, room - size
    with WorkTables(job.tables) as work:
        ranked, known = {}, set()
        with suppress(*DAY_FAULTS):
            if len(small) >= FEWEST_TOGETHER:
                known, ranked = losses.days_in_tables(job.tables, small), rank_together(work, small)
        yield {
            day: replace(each, ranked=ranked[day], has_rows_in_tables=day in known) if day in ranked else each
            for day, each in days.items()
        }


@contextmanager
def judged(
    job: Job, run: Run, day: StagedDay, consent: Consent, kept_by_day: Mapping[date, int]
) -> Iterator[Candidate | None]:
    """Fill in the run's counts and checks. The candidate lasts as long as the block; None if it cannot be built."""
    if day.staged.moved:
        raise Conflict
    with ExitStack() as stack:
        candidate, dropped = None, {}
        run.checks = list(_obstacles(day))
        try:
            run.loads = [record.summary for record in job.archive.loads.records(day.sources.loads)]
            if day.published and run.sealed:
                run.loads = day.published.loads + [load for load in run.loads if load not in day.published.loads]
            dropped = losses.dropped_loads(job.archive.loads, day.sources, day.published)
            if not run.checks:
                candidate = stack.enter_context(build(job.tables, run.day, day.staged, day.published, day.ranked))
                run.counts, run.reasons = candidate.counts, candidate.reasons()
                loaded = any(item.dated and item.origin != STREAM for item in day.sources.objects)
                run.checks += [*checks.of_an_empty_day(candidate, loaded), *checks.of_the_spec(candidate, kept_by_day)]
                can_lose = day.has_rows_in_tables or day.published
                if can_lose and (lost := lost_messages(job, candidate, day.sources, day.published)):
                    accept = job.target.command(f"replay --date {run.day} --force")
                    run.checks.append(
                        losses.shrank(lost, None if consent.accepts_losses else accept, consent.covers_losses)
                    )
        except DAY_FAULTS as error:
            candidate = None
            run.checks.append(failure(error))
        if dropped and run.sealed:
            run.checks.append(losses.replacement_when_sealed(job.target, run.day))
        elif dropped:
            as_asked = dropped.keys() <= consent.replacing.get(run.day, set()) or losses.is_retried(run, day.held)
            days = f"--date {run.day}"
            run.checks.append(losses.replacement(job.target, days, dropped.values(), as_asked, consent.covers_losses))
        if run.sealed and job.suffix and not day.sources.objects:  # A new epoch only carries such a day over.
            run.checks = [replace(check, accepted=check.forceable and not check.passed) for check in run.checks]
        if consent.accepts_losses:
            run.checks.append(Finding(FORCED, True, "run with --force"))
        yield candidate


@contextmanager
def judged_again(job: Job, run: Run, published: Run, kept_by_day: Mapping[date, int]) -> Iterator[Candidate]:
    """Redo the checks and reports of a day whose rows stay. What was overridden for these rows stays overridden."""
    overridden = {check.name for check in published.failed}
    with as_stored(job.tables, run.day, published.counts) as candidate:
        try:
            found = checks.of_the_spec(candidate, kept_by_day)
            run.checks = [replace(check, accepted=not check.passed and check.name in overridden) for check in found]
        except DAY_FAULTS as error:
            run.checks = [failure(error)]
        yield candidate


def failure(error: HeadraceError) -> Finding:
    if isinstance(error, Damaged):
        return Finding(DAMAGED, False, str(error), forceable=False)
    return Finding(FAILED, False, f"the warehouse could not build or store the day: {error}", forceable=False)


def _obstacles(day: StagedDay) -> Iterator[Finding]:
    """Why no candidate can be built."""
    yield from day.staged.faults
    if day.sources.damage:
        yield failure(Damaged(day.sources.damage))
    # A day that had only undated messages is empty once they are refiled, and has no rows to lose.
    if not day.sources.objects and (not day.published or (day.published.counts["kept"] and not day.published.sealed)):
        yield checks.empty_archive(day.published.counts["kept"] if day.published else 0)


def lost_messages(job: Job, candidate: Candidate, sources: Sources, published: Run | None) -> int:
    """How many of the day's messages are in the tables, but not in the sources that the candidate was built from."""
    if published and published.sealed and (deleted := losses.deleted_rows(job.tables, published)):
        return deleted
    if published and published.archive_fingerprint == sources.fingerprint:
        return 0
    # Under another time rule, even one since undone, a message that had no time may have moved to its own day. Then
    # only rows and their copies are looked for, the streamed ones of any age among them, since those have a time.
    alike = published and published.time_rule == job.plan.time_rule and (published.generation or 0) >= job.rule_since
    missing = losses.missing_messages(
        job.tables,
        candidate.found,
        losses.dropped_loads(job.archive.loads, sources, published).values(),
        candidate.day,
        streamed_since=published.started_at if published and alike else None,
        only_timed=not alike,
    ).get(candidate.day)
    if missing is None:
        return 0
    # A row is archived before it is streamed, so it can be missing innocently only if the day has grown meanwhile.
    grown = job.archive.sources(candidate.day).fingerprint != sources.fingerprint
    return missing.published + (0 if grown else missing.streamed)
