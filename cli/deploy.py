"""The `deploy` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.options import DEFAULT_SPEC, EnvOption, JsonOption, Kind, SpecOption, TargetOption, open_pipeline
from headrace.cli.output import print_json, say

if TYPE_CHECKING:
    from headrace.api.results import Deployed

_DONE = {"start": "Started", "update": "Updated", "replace": "Drained the old job and started"}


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
        print_json({key: getattr(result, key) for key in ("name", "action", "dry_run", "job_id", "previous_job_id")})
    elif result.url:
        say(f"{_DONE[result.action]} {result.name}: {result.url}")
    else:
        say(_intention(result))


def _intention(result: Deployed) -> str:
    if result.previous_job_id is None:
        return f"Would start {result.name}."
    previous = f"job {result.previous_job_id} ({result.previous_state})"
    if result.action == "start":
        return f"Would wait for {previous} to end, then start {result.name}."
    return f"Would update {result.name}, {previous}, in place. If Dataflow refuses, would drain it and start anew."
