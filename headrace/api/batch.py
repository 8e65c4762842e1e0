"""What `Pipeline`'s methods for rebuilding days share."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import Any

from headrace import files
from headrace.api.results import DayResult
from headrace.errors import UsageError
from headrace.progress import OnProgress
from headrace.replay.holds.rows_lost import Consent
from headrace.replay.load.loader import Loader, refuse_unloadable
from headrace.replay.rebuild import refiling
from headrace.replay.rebuild.days import Rebuild
from headrace.replay.runs.record import Run
from headrace.replay.stage.runner import Runner
from headrace.spec import Spec
from headrace.tables import startup
from headrace.target import Target
from headrace.timed_names import timed_name


def runner(name: str, target: Target, beam_options: Sequence[str]) -> Runner:
    if name not in ("local", "dataflow"):
        raise UsageError(f"The runner is local or dataflow; got {name!r}.")
    if name == "dataflow" and target.is_local:
        raise UsageError("Dataflow cannot reach the local services. Add --target gcp.")
    return Runner(name == "dataflow", tuple(beam_options))


def loader(
    spec: Spec,
    target: Target,
    runner: Runner,
    options: files.ReadOptions,
    day: date | None,
    *,
    replace: bool,
    force: bool,
    run_id: str | None,
    on_progress: OnProgress,
) -> Loader:
    if not options.messages:
        refuse_unloadable(spec)
    job = startup.prepare(spec, target)
    refiling.refile_waiting(job)
    name = f"{run_id}_{timed_name()}" if run_id else timed_name()
    return Loader(Rebuild(job, runner, Consent(force, covers_losses=False), name, on_progress), options, day, replace)


def results(runs: Iterable[Run], on_day: Callable[[DayResult], object] | None) -> list[DayResult]:
    done = []
    for run in runs:
        done.append(_result(run))
        if on_day:
            on_day(done[-1])
    return done


def latest(days: list[DayResult]) -> list[DayResult]:
    """One result for each day, in order. A day comes twice if a later one changes it after its turn."""
    return sorted({day.date: day for day in days}.values(), key=lambda day: day.date)


def _result(run: Run) -> DayResult:
    figures: dict[str, Any] = {**run.counts, **(run.changes or {})}
    return DayResult(
        date=run.day,
        run_id=run.run_id,
        status=run.status,
        failed_checks=[check.name for check in run.failed],
        findings={check.name: check.finding for check in run.failed},
        reasons=run.reasons,
        candidate=run.candidate,
        erased=run.erased,
        forceable=not run.holds(force=True),
        **figures,
    )
