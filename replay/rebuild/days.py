"""Rebuilding days from the archive: stage, check, then publish or hold."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from headrace import clients
from headrace.archive.objects import STREAM, Archived, fingerprint
from headrace.errors import Conflict, HeadraceError
from headrace.job import Job
from headrace.replay import runs
from headrace.replay.load import delivery as loads
from headrace.replay.rebuild import candidate as candidates
from headrace.replay.rebuild import checks, compare
from headrace.replay.runs import Finding, Run
from headrace.replay.stage.runner import Runner
from headrace.replay.stage.steps import Staged
from headrace.timed_names import timed_name

ATTEMPTS = 20
log = logging.getLogger(__name__)


@dataclass
class Rebuild:
    job: Job
    runner: Runner = field(default_factory=Runner)
    force: bool = False
    dry_run: bool = False
    #: Leave today pending, rather than held, while all that is wrong is a volume that it has not had time to reach.
    spare_today: bool = False
    #: Every day's run id starts with this.
    name: str = field(default_factory=timed_name)
    #: Where a day's objects come from, if not from the archive as it stands.
    listing: Callable[[date], list[Archived]] | None = None
    _kept_by_day: dict[date, int] = field(default_factory=dict)

    def run_id(self, day: date) -> str:
        return f"{self.name}_{day.isoformat().replace('-', '')}"

    def days(self, days: Sequence[date], attempt: int = 1) -> Iterator[Run]:
        """Rebuild in order, since a day's volume is checked against the day before."""
        # Read before listing: then a run that commits from an older listing than this one's can be told.
        published = runs.published(self.job.tables)
        self._kept_by_day |= {day: run.counts["kept"] for day, run in published.items()}
        started = datetime.now(UTC)
        archived = {day: (self.listing or self.job.archive.day)(day) for day in days}
        with self.runner.staged(self.job, archived) as staged:
            for day, objects in archived.items():
                run = Run(self.run_id(day), day, started, self.job.fingerprint, fingerprint(objects), len(objects))
                run.loads = loads.described(
                    clients.store(self.job.target), {item.origin for item in objects} - {STREAM}
                )
                loaded = any(item.dated and item.origin != STREAM for item in objects)
                try:
                    self._finish(run, staged[day], published.get(day), loaded)
                except Conflict:
                    yield from self._again(day, attempt)
                else:
                    if self.dry_run or run.status != "planned":
                        yield run

    def _again(self, day: date, attempt: int) -> Iterator[Run]:
        if not self.job.suffix and self.job.superseded():
            raise HeadraceError(
                "`replay --all` switched to new tables during this run. Run it again with the new spec."
            )
        if attempt == ATTEMPTS:
            raise HeadraceError(
                f"Other runs changed {day} first, {ATTEMPTS} times over. Run this when they have ended."
            )
        log.info("Another run changed %s first; starting that day again.", day)
        return self.days([day], attempt + 1)

    def _finish(self, run: Run, staged: Staged, previous: Run | None, loaded: bool) -> None:
        tables = self.job.tables
        if staged.moved:
            raise Conflict
        run.checks = [Finding("damaged_archive", False, damage, forceable=False) for damage in staged.damage]
        # A day that held nothing but undated messages is empty once they are refiled, and has no rows to lose.
        if not run.objects and (not previous or previous.counts["kept"]):
            run.checks.append(checks.empty_archive())
        if run.checks:
            if not self.dry_run:
                self._hold(run, previous)
            return
        with candidates.build(tables, run.day, staged) as candidate:
            run.counts, run.reasons = candidate.counts, candidate.reasons()
            run.checks = list(checks.run_checks(candidate, self._kept_by_day, loaded))
            if not run.holds(self.force):
                self._kept_by_day[run.day] = run.counts["kept"]
            if self.dry_run:
                daily = tables.warehouse.ref(tables.daily)
                run.changes = compare.differences(candidate, [daily], ("added", "removed", "changed"))
            elif not run.holds(self.force):
                run.status = "published"
                candidate.publish(run, previous)
                self._drop_held(run.day)
            elif self._unfinished(run):
                log.info("%s is not over and its volume is outside the band so far; it stays pending.", run.day)
            else:
                run.candidate = candidate.keep()
                self._hold(run, previous)

    def _hold(self, run: Run, previous: Run | None) -> None:
        run.status = "held"
        candidates.commit(self.job.tables, run, previous, [])

    def _drop_held(self, day: date) -> None:
        tables, name = self.job.tables, candidates.held_name(self.job.tables, day)
        if tables.warehouse.schema(name) is not None:
            tables.warehouse.drop(f"{name}_rejected")
            tables.warehouse.drop(name)

    def _unfinished(self, run: Run) -> bool:
        today = datetime.now(ZoneInfo(self.job.spec.timezone)).date()
        return self.spare_today and run.day >= today and [check.name for check in run.failed] == ["volume_band"]
