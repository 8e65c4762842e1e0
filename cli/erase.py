"""`erase`."""

import logging
import sys
from typing import Annotated

import typer

from headrace.cli.options import DEFAULT_SPEC, EnvOption, JsonOption, Kind, SpecOption, TargetOption, open_pipeline
from headrace.cli.output import print_json, say
from headrace.cli.progress import showing_progress
from headrace.display import counted
from headrace.errors import UsageError

log = logging.getLogger(__name__)


def erase(
    values: Annotated[list[str] | None, typer.Argument(metavar="[VALUE]...", help="Values of the `subject`.")] = None,
    from_file: Annotated[
        str | None, typer.Option("--from", metavar="FILE", help="A value on each line, or a table with that column.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would go, and change nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove people from the archive, the tables and the dead letters for good, and keep their old events out."""
    pipeline = open_pipeline(spec_path, kind, environment)

    def confirm(subjects: int) -> None:
        if not yes:
            where = f"{pipeline.target.name} in {pipeline.target.archive_root}"
            print(
                f"Erase {counted(subjects, 'subject')} from {where}? It cannot be undone. [y/N] ",
                end="",
                file=sys.stderr,
                flush=True,
            )
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise UsageError("Nothing was erased. Answer y, or pass --yes. To see what would go, pass --dry-run.")

    with showing_progress() as on_progress:
        done = pipeline.erase(
            values or (), from_file=from_file, dry_run=dry_run, confirm=confirm, on_progress=on_progress
        )
    if not (done.days or done.dead_letters or done.files_removed):
        log.warning(
            "Nothing holds these subjects. Unless they were erased before, check the values: each must match %s "
            "exactly, in letter case and spaces too.",
            pipeline.spec.subject,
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
        if pipeline.target.is_local:
            say("The local services' own files lose the deleted bytes at the next `headrace down`.")
