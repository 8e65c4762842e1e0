"""`erase`."""

import sys
from typing import Annotated

import typer

from headrace.cli.batch import BeamOptions, RunnerOption, Where, runner_name
from headrace.cli.options import DEFAULT_SPEC, EnvOption, JsonOption, Kind, SpecOption, TargetOption, open_pipeline
from headrace.cli.output import print_json, say
from headrace.cli.progress import showing_progress
from headrace.display import counted
from headrace.errors import UsageError


def erase(
    values: Annotated[list[str] | None, typer.Argument(metavar="[VALUE]...", help="Values of the `subject`.")] = None,
    from_file: Annotated[
        str | None, typer.Option("--from", metavar="FILE", help="A value on each line, or a table with that column.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would go, and change nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    where: RunnerOption = Where.local,
    beam_options: BeamOptions = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove people from the archive, the tables and the dead letters for good, and keep their old events out."""
    pipeline = open_pipeline(spec_path, kind, environment)

    def confirm(subjects: int) -> None:
        if not yes:
            place = f"{pipeline.target.name} in {pipeline.target.archive_root}"
            print(
                f"Erase {counted(subjects, 'subject')} from {place}? It cannot be undone. [y/N] ",
                end="",
                file=sys.stderr,
                flush=True,
            )
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise UsageError("Nothing was erased. Answer y, or pass --yes. To see what would go, pass --dry-run.")

    with showing_progress() as on_progress:
        done = pipeline.erase(
            values or (),
            from_file=from_file,
            dry_run=dry_run,
            confirm=confirm,
            runner=runner_name(where),
            beam_options=beam_options or (),
            on_progress=on_progress,
        )
    if as_json:
        print_json(vars(done))
        return
    mentions = f", {done.by_mention:,} of them by a mention" if done.by_mention else ""
    verb = "Would erase" if dry_run else "Erased"
    say(f"{verb} {counted(done.subjects, 'subject')}, on {counted(len(done.days), 'day')}:")
    say(f"  {counted(done.records, 'record')} in {counted(done.objects_rewritten, 'archive object')}{mentions}")
    letters, files = counted(done.dead_letters, "dead letter"), counted(done.files_removed, "delivered file")
    say(f"  {counted(done.rows, 'row')}, {letters} and {files}")
    if done.receipt:
        say(f"The receipt is {done.receipt}.")
