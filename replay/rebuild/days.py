"""Rebuilding days from the archive. Each is built and judged, and then published, held or shown."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import partial

from headrace.archive.sources import Sources
from headrace.errors import Conflict, HeadraceError
from headrace.job import Job
from headrace.replay import runs
from headrace.replay.rebuild import compare, losses
from headrace.replay.rebuild.candidate import Candidate, commit
from headrace.replay.rebuild.judging import DAY_FAULTS, Consent, StagedDay, failure, judged
from headrace.replay.refiling import InPlace, Preview, bound_for_replaced
from headrace.replay.runs import Run
from headrace.replay.stage.runner import Runner
from headrace.replay.stage.steps import Staged
from headrace.spec import zones
from headrace.timed_names import timed_name

ATTEMPTS = 20

#: What becomes of a judged day, given its run, its candidate and its published run.
Outcome = Callable[[Run, Candidate | None, Run | None], None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rebuild:
    job: Job
    runner: Runner = field(default_factory=Runner)
    consent: Consent = field(default_factory=Consent)
    #: Every day's run id starts with this.
    name: str = field(default_factory=timed_name)

    def publish(self, days: Sequence[date], spare_today: bool = False, follow: bool = False) -> Iterator[Run]:
        """Publish each day whose checks pass, and hold the others.

        With `spare_today`, today stays pending, and is left out, while it fails only on a volume that it has not had
        the time to reach. With `follow`, the days that records move to are rebuilt too; without, they become pending.
        """
        ended = self._each(days, InPlace(self.job), partial(self._publish_or_hold, spare_today), {}, follow)
        return (run for run in ended if run.status != "planned")

    def show(self, days: Sequence[date], archive: Preview, follow: bool) -> Iterator[Run]:
        """Work out what publishing would change, and change nothing."""
        return self._each(days, archive, self._show, {}, follow)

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
        )

    def _each(
        self,
        days: Sequence[date],
        archive: InPlace | Preview,
        outcome: Outcome,
        kept_so_far: Mapping[date, int],
        follow: bool = False,
        attempt: int = 1,
    ) -> Iterator[Run]:
        """The days go in order, since a day's volume is checked against that of the day before."""
        # The runs are read before the archive is listed. A rival that publishes in between then causes a Conflict, so
        # no run can overwrite one that saw more of the archive.
        published, held = runs.published(self.job.tables), runs.held(self.job.tables)
        kept = {**kept_so_far, **{day: run.counts["kept"] for day, run in published.items()}}
        started = datetime.now(UTC)
        listed = {day: archive.sources(day) for day in days}
        with self.runner.staged(self.job, {day: sources.objects for day, sources in listed.items()}) as staged:
            self._hold_where_moving_would_drop_rows(staged)
            if misfiled := [item for each in staged.values() for item in each.misfiled]:
                self._refuse_endless_refiling(attempt)
                gained = archive.refile_misfiled(misfiled)
                more = sorted({*days, *(gained if follow else ())})
                yield from self._each(more, archive, outcome, kept, follow, attempt + 1)
                return
            for day, sources in listed.items():
                run = self.new_run(day, sources, started)
                known = StagedDay(sources, staged[day], published.get(day), held.get(day))
                try:
                    with judged(self.job, run, known, self.consent, kept) as candidate:
                        outcome(run, candidate, known.published)
                except Conflict:
                    self._allow_another_attempt(day, attempt)
                    [run] = self._each([day], archive, outcome, kept, attempt=attempt + 1)
                if not run.holds(self.consent.force):
                    kept[day] = run.counts["kept"]
                yield run

    def _hold_where_moving_would_drop_rows(self, staged: Mapping[date, Staged]) -> None:
        """Such a day keeps all its records where they are, unless the loss has been accepted."""
        if self.consent.force and self.consent.covers_losses:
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
                    losses.drop_streamed_rows(self.job.tables, candidate.messages, run)
                return
            if spare_today and self._is_unfinished(run):
                log.info("%s is not over and its volume is outside the band so far; it stays pending.", run.day)
                return
            run.candidate = candidate.keep() if candidate else None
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
        today = datetime.now(zones.zone(self.job.spec.timezone)).date()
        return run.day >= today and [check.name for check in run.failed] == ["volume_band"]


def superseded() -> HeadraceError:
    return HeadraceError("`replay --all` switched to new tables during this run. Run it again with the new spec.")
