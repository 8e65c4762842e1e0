"""`replay`, `load`, `audit` and `tidy`."""

from __future__ import annotations

import re
from datetime import date, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from headrace import limits
from headrace.cli.options import (
    DEFAULT_SPEC,
    DelimiterOption,
    EncodingOption,
    JsonOption,
    Kind,
    RecordsOption,
    SpecOption,
    TargetOption,
    open_target,
)
from headrace.errors import UsageError

if TYPE_CHECKING:
    from headrace.replay.runs import Run
    from headrace.replay.stage.runner import Runner

HELD = 3


class Where(StrEnum):
    local = "local"
    dataflow = "dataflow"


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"expected a real day as YYYY-MM-DD; got {text!r}") from None


def _day_option(flag: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(flag, parser=_day, metavar="YYYY-MM-DD", help=help)


ForceOption = Annotated[bool, typer.Option("--force", help="Publish a day even if the spec's checks fail.")]
RunnerOption = Annotated[Where, typer.Option("--runner", help="Where the batch job runs; dataflow needs --target gcp.")]
BeamOptions = Annotated[
    list[str] | None, typer.Option("--beam-option", metavar="--NAME=VALUE", help="Passed to Beam; may be repeated.")
]


def _runner(where: Where, kind: Kind, beam_options: list[str] | None) -> Runner:
    from headrace.replay.stage.runner import Runner

    if where == Where.dataflow and kind != Kind.gcp:
        raise UsageError("Dataflow cannot reach the local services. Add --target gcp.")
    return Runner(where == Where.dataflow, tuple(beam_options or ()))


def _exit_if_held(runs: list[Run]) -> None:
    if any(run.status == "held" for run in runs):
        raise typer.Exit(HELD)


def _range(first: date, last: date) -> list[date]:
    if last < first:
        raise UsageError(f"--to {last} is before --date {first}. Swap them.")
    if (last - first).days >= limits.DAYS_PER_REPLAY:
        raise UsageError(
            f"That is over the limit of {limits.DAYS_PER_REPLAY:,} days. Use --all for every archived day."
        )
    return [first + timedelta(days=offset) for offset in range((last - first).days + 1)]


def replay(
    first: Annotated[date | None, _day_option("--date", "The day to rebuild, or the first of them.")] = None,
    last: Annotated[date | None, _day_option("--to", "The last day to rebuild.")] = None,
    pending: Annotated[
        bool, typer.Option("--pending", help="Each day whose archive, spec or lookups changed.")
    ] = False,
    every: Annotated[bool, typer.Option("--all", help="Every day; applies a changed key, time or type.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")] = False,
    force: ForceOption = False,
    where: RunnerOption = Where.local,
    beam_options: BeamOptions = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    as_json: JsonOption = False,
) -> None:
    """Rebuild days from the raw archive, and publish each one whose checks pass."""
    if [first is not None, pending, every].count(True) != 1 or (last and not first):
        raise UsageError("Choose the days in one way: --date D [--to D], --pending or --all.")
    days = _range(first, last or first) if first else None

    from headrace.cli import runs as printing
    from headrace.cli.output import note
    from headrace.job import Job
    from headrace.replay import replaying
    from headrace.replay.rebuild.days import Rebuild

    spec, target = open_target(spec_path, kind)
    runner = _runner(where, kind, beam_options)
    job, catalog = Job.inspect(spec, target)
    which = days or (replaying.PENDING if pending else replaying.ALL)
    runs = printing.print_runs(spec, replaying.replay(Rebuild(job, runner, force, dry_run), catalog, which), as_json)
    if not runs:
        note("No day needs rebuilding.")
    _exit_if_held(runs)


def load(
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders or gs:// addresses.")],
    day: Annotated[date | None, _day_option("--date", "The day the files are for; rows with no time go there.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="These files replace the day's earlier loads.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep loading each new, complete file in a folder.")] = False,
    settle_seconds: Annotated[
        float, typer.Option(min=0, help="With --watch: how long a file must stay unchanged.")
    ] = 3,
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="Start each day's run id with this.")] = None,
    force: ForceOption = False,
    records: RecordsOption = None,
    delimiter: DelimiterOption = None,
    encoding: EncodingOption = "utf-8",
    where: RunnerOption = Where.local,
    beam_options: BeamOptions = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    as_json: JsonOption = False,
) -> None:
    """Put files into the archive without Pub/Sub, then rebuild the days they touch."""
    if run_id is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,200}", run_id):
        raise UsageError(f"--run-id takes up to 200 letters, digits, _ and -; got {run_id!r}.")
    if watch and len(paths) != 1:
        raise UsageError("--watch takes one folder.")

    from headrace import files
    from headrace.cli import runs as printing
    from headrace.job import Job
    from headrace.replay import refiling
    from headrace.replay.load import watch as watching
    from headrace.replay.load.loader import Loading
    from headrace.replay.rebuild.days import Rebuild
    from headrace.timed_names import timed_name

    runner, options = _runner(where, kind, beam_options), files.ReadOptions(records, delimiter, encoding)

    def start() -> Loading:
        job = Job.start(*open_target(spec_path, kind))
        refiling.gather_strays(job)
        name = f"{run_id}_{timed_name()}" if run_id else timed_name()
        return Loading(Rebuild(job, runner, force, name=name), options, day, replace)

    loading = start()
    spec = loading.rebuild.job.spec
    if watch:
        printing.print_runs(spec, watching.watch(paths[0], settle_seconds, start), as_json)
        return
    runs = printing.print_runs(spec, loading.files(files.expand(paths)), as_json)
    if loading.problems:
        raise UsageError("\n".join(loading.problems))
    _exit_if_held(runs)


def audit(
    day: Annotated[date, _day_option("--date", "The day to audit.")],
    where: RunnerOption = Where.local,
    beam_options: BeamOptions = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    as_json: JsonOption = False,
) -> None:
    """Compare a day's archive with the view, event by event."""
    from headrace.cli import runs as printing
    from headrace.job import Job
    from headrace.replay import audit as auditing
    from headrace.replay import replaying

    spec, target = open_target(spec_path, kind)
    job, catalog = Job.inspect(spec, target)
    replaying.require_applied(job, catalog)
    result = auditing.audit(job, catalog, day, _runner(where, kind, beam_options))
    if not printing.print_audit(spec, result, as_json):
        raise typer.Exit(HELD)


def tidy(spec_path: SpecOption = DEFAULT_SPEC, kind: TargetOption = Kind.local, as_json: JsonOption = False) -> None:
    """Merge small archive objects, and drop old live rows and finished candidates."""
    from headrace.cli.output import print_json, say
    from headrace.job import Job
    from headrace.replay import tidy as housekeeping

    done = housekeeping.tidy(Job.start(*open_target(spec_path, kind)))
    if as_json:
        print_json(done)
    else:
        say(", ".join(f"{count:,} {what.replace('_', ' ')}" for what, count in done.items()) + ".")
