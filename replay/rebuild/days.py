"""Rebuilding days from the archive. Each is built and judged, and then published, held or shown."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import partial

from headrace.archive.sources import Sources
from headrace.errors import Conflict, HeadraceError, ServiceError
from headrace.job import Job
from headrace.progress import OnProgress, WorkProgress, unwatched
from headrace.replay import runs
from headrace.replay.erase import removal
from headrace.replay.rebuild import compare, losses
from headrace.replay.rebuild.candidate import Candidate, commit
from headrace.replay.rebuild.judging import (
    DAY_FAULTS,
    Consent,
    StagedDay,
    failure,
    judged,
    judged_again,
    ranked_together,
)
from headrace.replay.refiling import InPlace, Preview, bound_for_replaced
from headrace.replay.retention import expiry
from headrace.replay.runs import Run
from headrace.replay.stage.runner import Runner
from headrace.replay.stage.steps import Staged
from headrace.timed_names import timed_name

ATTEMPTS = 20
#: Roughly how much of a day's rebuild is done once the day is staged.
STAGING_SHARE = 0.6

#: What becomes of a judged day, given its run, its candidate and its published run.
Outcome = Callable[[Run, Candidate | None, Run | None], None]

log = logging.getLogger(__name__)


@dataclass
class _Course:
    """One command's way through its days."""

    archive: InPlace | Preview
    outcome: Outcome
    #: Whether the days that records move to are rebuilt too. If not, they become pending.
    follow: bool
    #: The days that are still to be rebuilt, and the others, whose reports are redone if they look back on a change.
    waiting: set[date]
    settled: set[date]
    ended: set[date] = field(default_factory=set)
    #: The number of rows of each day that has passed its checks, which later days' volumes are compared with.
    kept: dict[date, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Rebuild:
    job: Job
    runner: Runner = field(default_factory=Runner)
    consent: Consent = field(default_factory=Consent)
    #: Every day's run id starts with this.
    name: str = field(default_factory=timed_name)
    on_progress: OnProgress = unwatched

    def publish(
        self, days: Sequence[date], spare_today: bool = False, follow: bool = False, settled: Collection[date] = ()
    ) -> Iterator[Run]:
        """Publish each day whose checks pass, and hold the others.

        With `spare_today`, today stays pending, and is left out, while it fails only on a volume that it has not had
        the time to reach. `_Course` explains `follow` and `settled`.
        """
        course = _Course(InPlace(self.job), partial(self._publish_or_hold, spare_today), follow, {*days}, {*settled})
        return (run for run in self._all(course) if run.status != "planned")

    def settle_after_erasure(self, days: Sequence[date]) -> list[Run]:
        """Rebuild days from which `erase` has taken records, since another copy of an event may win now.

        No check holds them. A day that has changed in any other way is left pending, to be judged by a replay.
        """

        def publish(run: Run, candidate: Candidate | None, previous: Run | None) -> None:
            shrank = any(check.name == losses.ARCHIVE_SHRANK for check in run.failed)
            alike = previous and (run.counts["raw"], run.loads) == (previous.counts["raw"], previous.loads)
            if candidate and previous and alike and not shrank:
                run.checks = [replace(check, accepted=check.forceable and not check.passed) for check in run.checks]
                if not run.holds(force=False):
                    run.status = "published"
                    run.rows_version = previous.rows_version if run.counts == previous.counts else run.rows_version
                    candidate.publish(run, previous)

        return list(self._all(_Course(InPlace(self.job), publish, False, {*days}, set())))

    def show(self, days: Sequence[date], archive: Preview, follow: bool) -> Iterator[Run]:
        """Work out what publishing would change, and change nothing."""
        return self._all(_Course(archive, self._show, follow, {*days}, set()))

    def new_run(self, day: date, sources: Sources, started: datetime) -> Run:
        return Run(
            run_id=self.run_id(day),
            day=day,
            started_at=started,
            plan=self.job.fingerprint,
            generation=self.job.generation,
            time_rule=self.job.plan.time_rule,
            archive_fingerprint=sources.fingerprint,
            objects=len(sources.every_object),
            rows_version=runs.rows_version(sources.fingerprint, self.job.fingerprint),
        )

    def run_id(self, day: date) -> str:
        return f"{self.name}_{day.isoformat().replace('-', '')}"

    def _all(self, course: _Course) -> Iterator[Run]:
        """The days go in order, since a day's checks and reports may read the days before it."""
        while course.waiting:
            self._report(course, 0)
            erasures = runs.erasures_begun(self.job.tables)
            try:
                yield from self._group(sorted(course.waiting), course, erasures)
            except (ServiceError, Conflict):
                # An erasure removes the work of the rebuilds that began before it, which then start again.
                if runs.erasures_begun(self.job.tables) == erasures:
                    raise
                log.info("An erasure has begun; starting again with the days that are left.")
        if self.job.spec.lookbacks or course.settled:  # A sealed day may have the reports of an earlier spec.
            yield from self._last_reports(course)

    def _last_reports(self, course: _Course) -> Iterator[Run]:
        """Redo the reports that are still behind, or say that they wait for another command."""
        published = runs.published(self.job.tables)
        behind = {day for day, run in published.items() if runs.reports_are_behind(run, published)} - course.ended
        if days := len(behind & course.settled):
            self.on_progress(WorkProgress("Redoing reports", 0, 0, days))
            for done, run in enumerate(self._redo_reports(date.max, published, course), 1):
                self.on_progress(WorkProgress("Redoing reports", done / days, done, days))
                yield run
        elif behind:
            mend = self.job.target.command("replay --pending")
            log.info("Later days whose reports look back on a change: %s. To redo them: %s", f"{len(behind):,}", mend)

    def _group(self, days: Sequence[date], course: _Course, erasures: int, attempt: int = 1) -> Iterator[Run]:
        """Stage the first of these days together, as many as make one job, and end each in turn."""
        # The runs are read before the archive is listed. A rival that publishes in between then causes a Conflict, so
        # no run can overwrite one that saw more of the archive.
        published, held = runs.published(self.job.tables), runs.held(self.job.tables)
        course.kept = {day: run.counts["kept"] for day, run in published.items()} | course.kept
        started, listed = datetime.now(UTC), self._listed(days, course.archive)
        objects = {day: sources.objects for day, sources in listed.items()}
        with self.runner.staged(self.job, objects, lambda share: self._report(course, share * len(listed))) as staged:
            left_behind = [item for each in staged.values() for item in each.with_erased]
            if left_behind and isinstance(course.archive, InPlace) and attempt < ATTEMPTS:
                log.info("The archive still has records of erased subjects; removing them.")
                removal.remove(self.job, removal.find(self.job, self.job.eraser(), left_behind))
                yield from self._group(days, course, erasures, attempt + 1)
                return
            self._hold_where_moving_would_drop_rows(staged)
            if misfiled := [item for each in staged.values() for item in each.misfiled]:
                self._refuse_endless_refiling(attempt)
                gained = course.archive.refile_misfiled(misfiled)
                course.waiting |= gained if course.follow else set()
                yield from self._group(
                    sorted({*days, *(gained if course.follow else ())}), course, erasures, attempt + 1
                )
                return
            found = {day: StagedDay(listed[day], staged[day], published.get(day), held.get(day)) for day in listed}
            with ranked_together(self.job, found) as found:
                for place, (day, known) in enumerate(found.items(), 1):
                    yield from self._redo_reports(day, published, course)
                    run = self._looking_back(self._run_for(day, known, started, erasures), published, course)
                    try:
                        with judged(self.job, run, known, self.consent, course.kept) as candidate:
                            course.outcome(run, candidate, known.published)
                    except Conflict:
                        if runs.erasures_begun(self.job.tables) != erasures:
                            raise
                        self._allow_another_attempt(day, attempt)
                        again = list(self._group([day], course, erasures, attempt + 1))
                        published |= {each.day: each for each in again if each.status == "published"}
                        yield from again
                        continue
                    if run.sealed and run.status == "published" and not self.job.suffix:
                        expiry.seal_arrivals(self.job, run, known.sources)
                    self._end(run, published, course)
                    self._report(course, len(listed) - place)
                    yield run

    def _run_for(self, day: date, known: StagedDay, started: datetime, erasures: int) -> Run:
        run = replace(self.new_run(day, known.sources, started), erasures_seen=erasures)
        if known.published and known.published.sealed:
            run.sealed = True
            if runs.is_current(known.published, known.sources, self.job):
                run.rows_version = known.published.rows_version
        return run

    def _listed(self, days: Sequence[date], archive: InPlace | Preview) -> dict[date, Sources]:
        listed, size = {}, 0
        for day in days:
            listed[day] = archive.sources(day)
            size += sum(item.size for item in listed[day].objects)
            if size >= self.runner.group_bytes:
                break
        return listed

    def _looking_back(self, run: Run, published: Mapping[date, Run], course: _Course) -> Run:
        # A day can come up again, if records move to it after its turn.
        again = f"_{timed_name()}" if run.day in course.ended else ""
        reach = max(self.job.spec.lookbacks.values(), default=0)
        return replace(run, run_id=run.run_id + again, looked_back=runs.looked_back(run.day, reach, published))

    def _redo_reports(self, until: date, published: dict[date, Run], course: _Course) -> Iterator[Run]:
        """Redo the checks and reports of the settled days before `until` that look back on a change."""
        for day in sorted(day for day in course.settled - course.waiting if day < until):
            course.settled.discard(day)
            if runs.reports_are_behind(previous := published[day], published):
                course.kept = {each: run.counts["kept"] for each, run in published.items()}
                run = replace(previous, run_id=self.run_id(day), action="reports", status="planned", erasures_seen=None)
                run = self._looking_back(run, published, course)
                # A rival that has published the day meanwhile has redone its reports, or left it pending.
                with suppress(Conflict):
                    with judged_again(self.job, run, previous, course.kept) as candidate:
                        course.outcome(run, candidate, previous)
                    self._end(run, published, course)
                    yield run

    def _end(self, run: Run, published: dict[date, Run], course: _Course) -> None:
        course.waiting.discard(run.day)
        course.settled.discard(run.day)
        course.ended.add(run.day)
        if not run.holds(self.consent.force):
            course.kept[run.day] = run.counts["kept"]
        if run.status == "published":
            published[run.day] = run

    def _report(self, course: _Course, staged_days: float) -> None:
        days = len(course.ended) + len(course.waiting)
        share = (len(course.ended) + staged_days * STAGING_SHARE) / days
        self.on_progress(WorkProgress("Rebuilding", min(share, 1), len(course.ended), days))

    def _hold_where_moving_would_drop_rows(self, staged: Mapping[date, Staged]) -> None:
        """Such a day keeps all its records where they are, unless the loss has been accepted."""
        if self.consent.accepts_losses:
            return
        for day, each in staged.items():
            if bound := bound_for_replaced(self.job, each.misfiled):
                each.misfiled.clear()
                each.faults.append(losses.moves_to_replaced(self.job.target, self.job.archive.loads, day, bound))

    def _refuse_endless_refiling(self, attempt: int) -> None:
        if attempt >= ATTEMPTS:
            raise HeadraceError(
                "Events keep moving to other days. The transform must give the same answer each time: headrace check"
            )
        log.info("Some events belong to other days under this spec; refiling them.")

    def _allow_another_attempt(self, day: date, attempt: int) -> None:
        if not self.job.suffix and self.job.superseded():
            raise superseded()
        if attempt >= ATTEMPTS:
            raise HeadraceError(
                f"Other runs changed {day} first, {ATTEMPTS} times over. Run this when they have ended."
            )
        log.info("Another run changed %s first; starting that day again.", day)

    def _publish_or_hold(self, spare_today: bool, run: Run, candidate: Candidate | None, previous: Run | None) -> None:
        try:
            if candidate and not run.holds(self.consent.force):
                run.status = "published"
                candidate.publish(run, previous)
                if any(check.name == losses.ARCHIVE_SHRANK for check in run.failed):
                    losses.drop_streamed_rows(self.job.tables, candidate.found, run)
                return
            if spare_today and self._is_unfinished(run):
                log.info("%s is not over and its volume is outside the band so far; it stays pending.", run.day)
                return
            run.candidate = candidate.keep() if candidate and run.action == "rebuild" else None
        except DAY_FAULTS as error:
            run.checks.append(failure(error))
        run.status = "held"
        commit(self.job.tables, run, previous, [])

    def _show(self, run: Run, candidate: Candidate | None, _: Run | None) -> None:
        if candidate:
            daily = compare.with_digests(self.job.tables, self.job.tables.warehouse.ref(self.job.tables.daily))
            try:
                run.changes = compare.differences(candidate, [daily], ("added", "removed", "changed"))
            except DAY_FAULTS as error:
                run.checks.append(failure(error))

    def _is_unfinished(self, run: Run) -> bool:
        return run.day >= runs.today(self.job.spec) and [check.name for check in run.failed] == ["volume_band"]


def superseded() -> HeadraceError:
    return HeadraceError("`replay --all` switched to new tables during this run. Run it again with the new spec.")
