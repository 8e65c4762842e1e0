"""Rebuilding days from the archive. Each is built and judged, and then published, held or shown."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import cached_property, partial

from headrace.archive.sources import Listing, Sources
from headrace.display import counted
from headrace.errors import Conflict, HeadraceError, ServiceError
from headrace.plan import queries
from headrace.plan.job import Job
from headrace.progress import OnProgress, WorkProgress, unwatched
from headrace.replay.erase import removal
from headrace.replay.holds import losses
from headrace.replay.holds.rows_lost import ROWS_LOST, Consent
from headrace.replay.planning import survey
from headrace.replay.planning.planner import Terms
from headrace.replay.planning.stamps import Stamps
from headrace.replay.rebuild import amending, compare, judging, outcomes, refiling, together
from headrace.replay.rebuild.candidate import Candidate
from headrace.replay.rebuild.judging import DAY_FAULTS, StagedDay, failure
from headrace.replay.rebuild.other_days import Foreseen
from headrace.replay.rebuild.work_tables import WorkTables
from headrace.replay.runs import history
from headrace.replay.runs.record import Run, rows_version
from headrace.replay.stage.runner import Runner
from headrace.timed_names import timed_name

ATTEMPTS = 20
#: Roughly how much of a day's rebuild is done once the day is staged.
STAGING_SHARE = 0.6

log = logging.getLogger(__name__)


@dataclass
class _Course:
    """One command's way through its days."""

    sources: Callable[[date], Sources]
    #: What becomes of a judged day, given its run, its candidate and what it was built from.
    outcome: Callable[[Run, Candidate | None, StagedDay], None]
    waiting: set[date]
    may_write: bool = True
    foreseen: Foreseen | None = None
    #: Whether small days that pass their checks may be published in one transaction.
    together: bool = False
    ended: int = 0
    #: The number of rows of each day that has passed its checks, which later days' volumes are compared with.
    kept: dict[date, int] = field(default_factory=dict)
    #: The runs that the command has published, and the days that have since lost rows to one of them.
    published: dict[date, Run] = field(default_factory=dict)
    beaten: set[date] = field(default_factory=set)


@dataclass(frozen=True)
class Rebuild:
    job: Job
    runner: Runner = field(default_factory=Runner)
    consent: Consent = field(default_factory=Consent)
    #: Every day's run id starts with this.
    name: str = field(default_factory=timed_name)
    on_progress: OnProgress = unwatched

    @cached_property
    def _terms(self) -> Terms:
        return survey.terms(self.job)

    def publish(self, days: Sequence[date], everything: bool = False) -> Iterator[Run]:
        """Publish each day whose checks pass, and hold the others. Then redo the reports that this has left behind.

        With `everything`, the command names no days. Today then stays pending, and is left out, while it fails only on
        a volume that it has not had the time to reach. Otherwise another day is given only if its reports hold it.
        """
        course = _Course(partial(refiling.in_place, self.job), partial(self._publish_or_hold, everything), {*days})
        course.together = queries.see_only_their_day(self.job.spec)
        yield from (run for run in self._all(course) if run.status != "planned")
        yield from self._redo_beaten(course)
        if course.published:
            yield from self._return_losers(course)
        if everything or self._terms.span.reads_other_days:
            redone = self._redo_reports()
            yield from (run for run in redone if run.status == "held" or (everything and run.day not in days))

    def settle_after_erasure(self, days: Sequence[date]) -> list[Run]:
        """Rebuild days from which `erase` has taken records, since another copy of an event may win now.

        No check holds them. A day that has changed in any other way is left pending, to be judged by a replay.
        """

        def publish(run: Run, candidate: Candidate | None, known: StagedDay) -> None:
            previous = known.published
            shrank = any(check.name in (losses.ARCHIVE_SHRANK, ROWS_LOST) for check in run.failed)
            alike = previous and (run.counts["raw"], run.loads) == (previous.counts["raw"], previous.loads)
            if candidate and previous and alike and not shrank:
                run.checks = [replace(check, accepted=check.forceable and not check.passed) for check in run.checks]
                if not run.holds(force=False):
                    run.rows_version = previous.rows_version if run.counts == previous.counts else run.rows_version
                    outcomes.publish(self.job, run, candidate, known)

        course = _Course(partial(refiling.in_place, self.job), publish, {*days})
        return [*self._all(course), *self._redo_beaten(course), *self._return_losers(course)]

    def show(self, days: Sequence[date], archive: refiling.Preview) -> Iterator[Run]:
        """Work out what publishing would change, and change nothing."""
        with WorkTables(self.job.tables) as work:
            foreseen = Foreseen(work) if self.job.tables.spans_days and len(days) > 1 else None
            yield from self._all(_Course(archive.sources, partial(self._show, foreseen), {*days}, False, foreseen))

    def new_run(self, day: date, sources: Sources, started: datetime) -> Run:
        return Run(
            run_id=f"{self.name}_{day.isoformat().replace('-', '')}",
            day=day,
            started_at=started,
            plan=self.job.fingerprint,
            generation=self.job.generation,
            time_rule=self.job.plan.time_rule,
            archive_fingerprint=sources.fingerprint,
            objects=len(sources.every_object),
            rows_version=rows_version(sources.fingerprint, self.job.fingerprint),
        )

    def _all(self, course: _Course) -> Iterator[Run]:
        """The days go in order, since a day's checks and reports may read the days before it."""
        while course.waiting:
            self._report(course, 0)
            erasures = history.erasures_begun(self.job.tables)
            try:
                yield from self._group(sorted(course.waiting), course, erasures)
            except (ServiceError, Conflict):
                # An erasure removes the work of the rebuilds that began before it, which then start again.
                if history.erasures_begun(self.job.tables) == erasures:
                    raise
                log.info("An erasure has begun; starting again with the days that are left.")

    def _group(self, days: Sequence[date], course: _Course, erasures: int, attempt: int = 1) -> Iterator[Run]:
        """Stage the first of these days together, as many as make one job, and end each in turn."""
        # The runs are read before the archive is listed. A rival that publishes in between then causes a Conflict, so
        # no run can overwrite one that saw more of the archive.
        tables = self.job.tables
        published, held = history.published(tables), history.held(tables)
        course.kept = {day: run.counts["kept"] for day, run in published.items()} | course.kept
        started, listed = datetime.now(UTC), self._listed(days, course)
        objects = {day: sources.objects for day, sources in listed.items()}
        with self.runner.staged(self.job, objects, lambda share: self._report(course, share * len(listed))) as staged:
            left_behind = [item for each in staged.values() for item in each.with_erased]
            if left_behind and course.may_write and attempt < ATTEMPTS:
                log.info("The archive still has records of erased subjects; removing them.")
                removal.remove(self.job, removal.find(self.job, self.job.eraser(), left_behind))
                yield from self._group(days, course, erasures, attempt + 1)
                return
            undisturbed = history.undisturbed(tables, self.name) if tables.spans_days else "FALSE"
            found = {
                day: StagedDay(listed[day], staged[day], published.get(day), held.get(day), undisturbed)
                for day in listed
            }
            last = course.ended + len(listed)

            def new_run(day: date) -> Run:
                return replace(self.new_run(day, listed[day], started), erasures_seen=erasures)

            for stretch in judging.stretches(found):
                with judging.ranked_together(self.job, stretch) as ranked:
                    for batch in together.batches({day: each.ranked for day, each in ranked.items()}, course.together):
                        if len(batch) > 1:
                            yield from self._end_together(list(map(new_run, batch)), ranked, published, course)
                        for day in filter(course.waiting.__contains__, batch):
                            yield from self._end_alone(new_run(day), ranked[day], published, course, attempt)
                        self._report(course, last - course.ended)

    def _end_together(
        self, runs: list[Run], days: Mapping[date, StagedDay], published: dict[date, Run], course: _Course
    ) -> Iterator[Run]:
        """Publish the days between held ones in one transaction. After a failure, those that are left stay waiting."""
        seen, kept = dict(published), dict(course.kept)
        days = self._as_they_are_now({run.day: days[run.day] for run in runs}, course)
        passed: list[together.Passed] = []
        ended: list[Run] = []

        def publish_passed() -> None:
            if passed:
                outcomes.publish_together(self.job, passed)
                ended.extend(each.run for each in passed)
                passed.clear()

        with suppress(Conflict, *DAY_FAULTS), ExitStack() as stack:
            for run in runs:
                known = days[run.day]
                candidate = stack.enter_context(judging.judged(self.job, run, known, self.consent, kept, seen))
                if candidate and not run.holds(self.consent.force):
                    run.status, seen[run.day], kept[run.day] = "published", run, run.counts["kept"]
                    passed.append(together.Passed(run, candidate, known))
                else:
                    publish_passed()
                    course.outcome(run, candidate, known)
                    ended.append(run)
            publish_passed()
        for run in ended:
            self._note_ended(run, published, course)
        yield from ended

    def _end_alone(
        self, run: Run, known: StagedDay, published: dict[date, Run], course: _Course, attempt: int
    ) -> Iterator[Run]:
        day, erasures = run.day, run.erasures_seen or 0
        try:
            self._end_day(run, known, published, course)
        except Conflict:
            if history.erasures_begun(self.job.tables) != erasures:
                raise
            self._allow_another_attempt(day, attempt)
            yield from self._group([day], course, erasures, attempt + 1)
            published |= {each.day: each for each in [course.published.get(day)] if each}
        else:
            yield run

    def _end_day(self, run: Run, known: StagedDay, published: dict[date, Run], course: _Course) -> None:
        """Judge one staged day, and give it its outcome."""
        day, tables = run.day, self.job.tables
        known = replace(known, foreseen=course.foreseen.daily) if course.foreseen else known
        known = self._as_they_are_now({day: known}, course)[day]
        if known.published and known.published.sealed:
            run.sealed = True
            if self._terms.is_current(known.published, known.sources) and not known.published.loser_returns:
                run.rows_version = known.published.rows_version
        if self._terms.span.reads_other_days:
            run.looked_back = Stamps(published).of(day, self._terms.span)
        with judging.judged(self.job, run, known, self.consent, course.kept, published) as candidate:
            course.outcome(run, candidate, known)
        if not course.may_write and history.erasures_begun(tables) != run.erasures_seen:
            raise Conflict  # A dry run has no commit that would notice the loss of its work tables.
        self._note_ended(run, published, course)
        if run.status == "published" and candidate and candidate.contest:
            course.beaten.update(candidate.contest.days_beaten)

    def _as_they_are_now(self, days: Mapping[date, StagedDay], course: _Course) -> dict[date, StagedDay]:
        """Earlier days may have beaten a day's rows or let them return, which changes its run but not its sources."""
        found, tables = dict(days), self.job.tables
        before = {day: each.published for day, each in days.items() if each.published}
        now = history.published(tables, before) if before and tables.spans_days and course.published else {}
        for day, run in now.items():
            if (run.archive_fingerprint, run.plan) == (before[day].archive_fingerprint, before[day].plan):
                found[day] = replace(days[day], published=run)
        return found

    def _note_ended(self, run: Run, published: dict[date, Run], course: _Course) -> None:
        course.waiting.discard(run.day)
        course.ended += 1
        if not run.holds(self.consent.force):
            course.kept[run.day] = run.counts["kept"]
        if run.status == "published":
            published[run.day] = course.published[run.day] = run
            course.beaten.discard(run.day)

    def _redo_beaten(self, course: _Course) -> Iterator[Run]:
        """Redo the reports of the days that have lost rows to others. Those that the command gave are given again."""
        for day in sorted(course.beaten) if self.job.spec.reports else ():
            amending.amend(self.job, day, "beaten")  # After a conflict, the day is pending or another command has it.
        if course.beaten:
            log.info("Better copies took the place of published rows on %s.", counted(len(course.beaten), "other day"))
            yield from self._recounted(course, course.beaten & course.published.keys())

    def _recounted(self, course: _Course, days: set[date]) -> Iterator[Run]:
        """The command's runs of these days, where rows have since lost to another day's."""
        now = history.published(self.job.tables)
        for day in (day for day in sorted(days) if now[day].counts != course.published[day].counts):
            course.published[day] = replace(course.published[day], counts=now[day].counts)
            yield course.published[day]

    def _return_losers(self, course: _Course) -> Iterator[Run]:
        if self.job.tables.spans_days and (returning := self._days_with_returning_losers()):
            # The command's flags were given for its own days, so these are judged without them.
            yield from replace(self, consent=Consent(), name=f"{self.name}_{timed_name()}").publish(returning)
            yield from self._recounted(course, course.published.keys() - set(returning))

    def _days_with_returning_losers(self) -> list[date]:
        """The days that lack an event, since the copy that beat it has gone, and that have changed in no other way."""
        tables = self.job.tables
        runs = {day: run for day, run in history.published(tables).items() if run.loser_returns}
        found = self.job.archive.sources_of(runs.keys() - history.held(tables).keys()) if runs else {}
        return [day for day, sources in found.items() if self._terms.is_current(runs[day], sources)]

    def _listed(self, days: Sequence[date], course: _Course) -> dict[date, Sources]:
        listed, size = {}, 0
        for day in days:
            listed[day] = course.sources(day)
            size += sum(item.size for item in listed[day].objects)
            if size >= self.runner.group_bytes:
                break
        return listed

    def _redo_reports(self) -> list[Run]:
        """Redo the checks and reports of the days whose rows stand, but whose reports read rows that have changed."""
        span, redone = self._terms.span, {}
        for _ in range(span.depth):  # Redoing one report can leave behind another that reads it.
            seen = survey.outlook(self.job, Listing.of_no_days())
            published, days = dict(seen.recorded.published), [day.date for day in seen.days if day.step == "reports"]
            kept = {day: run.counts["kept"] for day, run in published.items()}
            for done, day in enumerate(days):
                self.on_progress(WorkProgress("Redoing reports", done / len(days), done, len(days)))
                previous = published[day]
                run = replace(previous, run_id=f"{self.name}_{timed_name()}", action="reports", status="planned")
                run.looked_back = Stamps(published).of(day, span)
                # A rival that has published the day meanwhile has redone its reports, or left it pending.
                with suppress(Conflict), judging.judged_again(self.job, run, published, kept) as candidate:
                    if run.holds(self.consent.force):
                        outcomes.hold(self.job, run, previous)
                    else:
                        candidate.publish(run, previous)
                        published[day] = run
                    redone[day] = run
        if redone:
            log.info("Redid the reports of %s, which read rows that have changed.", counted(len(redone), "day"))
        return list(redone.values())

    def _report(self, course: _Course, staged_days: float) -> None:
        days = course.ended + len(course.waiting)
        share = (course.ended + staged_days * STAGING_SHARE) / days
        self.on_progress(WorkProgress("Rebuilding", min(share, 1), course.ended, days))

    def _allow_another_attempt(self, day: date, attempt: int) -> None:
        if not self.job.suffix and self.job.superseded():
            raise superseded()
        if attempt >= ATTEMPTS:
            raise HeadraceError(
                f"Other runs changed {day} first, {ATTEMPTS} times over. Run this when they have ended."
            )
        log.info("Another run changed %s first; starting that day again.", day)

    def _publish_or_hold(self, spare_today: bool, run: Run, candidate: Candidate | None, known: StagedDay) -> None:
        try:
            if candidate and not run.holds(self.consent.force):
                outcomes.publish(self.job, run, candidate, known)
                return
            if spare_today and self._is_unfinished(run):
                log.info("%s is not over and its volume is outside the band so far; it stays pending.", run.day)
                return
            run.candidate = candidate.keep() if candidate else None
        except DAY_FAULTS as error:
            run.checks.append(failure(error))
        run.manifest = None
        outcomes.hold(self.job, run, known.published)

    def _show(self, foreseen: Foreseen | None, run: Run, candidate: Candidate | None, _: StagedDay) -> None:
        if candidate:
            daily = compare.with_digests(self.job.tables, self.job.tables.warehouse.ref(self.job.tables.daily))
            try:
                run.changes = compare.differences(candidate, [daily], ("added", "removed", "changed"))
                if foreseen and not run.holds(self.consent.force):
                    foreseen.add(run.day, candidate.rows)
                if candidate.contest and (beaten := candidate.contest.days_beaten):
                    days = counted(len(beaten), "other day")
                    log.info("Better copies on %s would take the place of rows on %s.", run.day, days)
            except DAY_FAULTS as error:
                run.checks.append(failure(error))

    def _is_unfinished(self, run: Run) -> bool:
        today = self._terms.day_of(datetime.now(UTC))
        return run.day >= today and [check.name for check in run.failed] == ["volume_band"]


def superseded() -> HeadraceError:
    return HeadraceError("`replay --all` switched to new tables during this run. Run it again with the new spec.")
