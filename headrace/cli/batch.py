"""`replay`, `load`, `audit` and `tidy`."""

from __future__ import annotations

from datetime import date
from enum import StrEnum
from typing import Annotated, Literal

import typer

from headrace.api.results import DayResult, LoadError
from headrace.cli import runs
from headrace.cli.options import (
    DEFAULT_SPEC,
    HELD,
    DelimiterOption,
    EncodingOption,
    EnvOption,
    FormatOption,
    HeaderRowOption,
    JsonOption,
    Kind,
    MessagesOption,
    RecordsOption,
    SheetOption,
    SpecOption,
    TargetOption,
    day_option,
    open_pipeline,
)
from headrace.cli.output import note, print_json, say, without_unset
from headrace.cli.progress import showing_progress
from headrace.cli.signals import stop_on_signal, unwind_on_sigterm


class Where(StrEnum):
    local = "local"
    dataflow = "dataflow"


ForceOption = Annotated[bool, typer.Option("--force", help="Publish a day even if the spec's checks fail.")]
RunnerOption = Annotated[Where, typer.Option("--runner", help="Where the batch job runs; dataflow needs --target gcp.")]
BeamOptions = Annotated[
    list[str] | None, typer.Option("--beam-option", metavar="--NAME=VALUE", help="Passed to Beam; may be repeated.")
]


def runner_name(where: Where) -> Literal["local", "dataflow"]:
    if where == Where.dataflow:
        unwind_on_sigterm()
    return where.value


def _exit_if_held(days: list[DayResult]) -> None:
    if any(day.status == "held" for day in days):
        raise typer.Exit(HELD)


def replay(
    first: Annotated[date | None, day_option("--date", "The day to rebuild, or the first of them.")] = None,
    last: Annotated[date | None, day_option("--to", "The last day to rebuild.")] = None,
    pending: Annotated[
        bool, typer.Option("--pending", help="Each day whose archive, spec or lookups changed.")
    ] = False,
    max_days: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="With --pending: rebuild the rows of N days at most.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every day; applies a changed key, time or type.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")] = False,
    force: ForceOption = False,
    withdraw: Annotated[
        bool, typer.Option("--withdraw-replacement", help="First undo a `load --replace` that has not published.")
    ] = False,
    where: RunnerOption = Where.local,
    beam_options: BeamOptions = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rebuild days from the raw archive, and publish each one whose checks pass."""
    pipeline = open_pipeline(spec_path, kind, environment)
    with showing_progress() as on_progress:
        days = pipeline.replay(
            first,
            last,
            pending=pending,
            all=every,
            dry_run=dry_run,
            force=force,
            withdraw_replacement=withdraw,
            runner=runner_name(where),
            beam_options=beam_options or (),
            max_days=max_days,
            on_progress=on_progress,
            on_day=runs.day_printer(pipeline, as_json),
        )
    if as_json:
        runs.print_days_as_json(days)
    if not days:
        note("No day needs rebuilding.")
    _exit_if_held(days)


def load(
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders or gs:// addresses.")],
    day: Annotated[date | None, day_option("--date", "The day the files are for; rows with no time go there.")] = None,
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
    format: FormatOption = None,
    header_row: HeaderRowOption = None,
    sheet: SheetOption = None,
    messages: MessagesOption = False,
    where: RunnerOption = Where.local,
    beam_options: BeamOptions = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put files into the archive without Pub/Sub, then rebuild the days they touch."""
    pipeline = open_pipeline(spec_path, kind, environment)
    try:
        with showing_progress() as on_progress:
            days = pipeline.load(
                paths,
                date=day,
                replace=replace,
                force=force,
                run_id=run_id,
                watch=watch,
                settle_seconds=settle_seconds,
                records=records,
                delimiter=delimiter,
                encoding=encoding,
                format=format,
                header_row=header_row,
                sheet=sheet,
                messages=messages,
                runner=runner_name(where),
                stop=stop_on_signal() if watch else None,
                beam_options=beam_options or (),
                on_progress=on_progress,
                on_day=runs.day_printer(pipeline, as_json),
            )
    except LoadError as error:
        if as_json:
            runs.print_days_as_json(error.days)
        raise
    if as_json:
        runs.print_days_as_json(days)
    if not watch:
        _exit_if_held(days)


def audit(
    day: Annotated[date, day_option("--date", "The day to audit.")],
    where: RunnerOption = Where.local,
    beam_options: BeamOptions = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare a day's archive with the view, event by event."""
    pipeline = open_pipeline(spec_path, kind, environment)
    result = pipeline.audit(day, runner=runner_name(where), beam_options=beam_options or ())
    runs.print_audit(pipeline, result, as_json)
    if not result.adds_up:
        raise typer.Exit(HELD)


def tidy(
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Apply the spec's retention, merge small archive objects, and drop old live rows and finished candidates."""
    tidied = vars(open_pipeline(spec_path, kind, environment).tidy())
    done = without_unset(tidied, *tidied)
    if as_json:
        print_json(done)
    else:
        say(", ".join(f"{count:,} {what.replace('_', ' ')}" for what, count in done.items()) + ".")
