"""The `deploy` command."""

from __future__ import annotations

from typing import Annotated

import typer

from headrace.api.wording import of_deployment
from headrace.cli.options import DEFAULT_SPEC, EnvOption, JsonOption, Kind, SpecOption, TargetOption, open_pipeline
from headrace.cli.output import print_json, say


def deploy(
    beam_options: Annotated[
        list[str] | None, typer.Argument(metavar="[-- BEAM OPTIONS]", help="Passed on to Beam.")
    ] = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.gcp,
    environment: EnvOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")] = False,
    wait_minutes: Annotated[
        float, typer.Option("--wait", metavar="MINUTES", min=0, help="How long a start, update or drain may take.")
    ] = 60,
    as_json: JsonOption = False,
) -> None:
    """Start the streaming job on Dataflow, or update it in place. A job that cannot be updated is drained first."""
    pipeline = open_pipeline(spec_path, kind, environment)
    result = pipeline.deploy(dry_run=dry_run, wait_minutes=wait_minutes, beam_options=beam_options or ())
    if as_json:
        keys = "name", "action", "dry_run", "job_id", "previous_job_id", "seek_time"
        print_json({key: getattr(result, key) for key in keys})
        return
    for line in of_deployment(result):
        say(line)
