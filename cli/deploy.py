"""The `deploy` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.options import DEFAULT_SPEC, JsonOption, Kind, SpecOption, TargetOption, open_target

if TYPE_CHECKING:
    from headrace.consumer.dataflow.rollout import Outcome

_DONE = {"start": "Started", "update": "Updated", "replace": "Drained the old job and started"}


def deploy(
    beam_options: Annotated[
        list[str] | None, typer.Argument(metavar="[-- BEAM OPTIONS]", help="Passed on to Beam.")
    ] = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.gcp,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")] = False,
    wait_minutes: Annotated[
        float, typer.Option("--wait", metavar="MINUTES", min=0, help="How long a start, update or drain may take.")
    ] = 60,
    as_json: JsonOption = False,
) -> None:
    """Start the streaming job on Dataflow, or update it in place. A job that cannot be updated is drained first."""
    from functools import partial

    from headrace.cli.output import print_json, say
    from headrace.consumer.dataflow.graph import dataflow_stream
    from headrace.consumer.dataflow.rollout import Rollout, plan
    from headrace.dataflow.jobs import Dataflow, describe
    from headrace.dataflow.options import dataflow_options, stream_job_name
    from headrace.errors import UsageError
    from headrace.job import Job
    from headrace.migration import refuse_changed_identity

    if kind != Kind.gcp:
        raise UsageError("deploy runs the job on Dataflow, with --target gcp. To run it here: headrace consume")
    spec, target = open_target(spec_path, kind)
    options = dataflow_options(spec, target, stream_job_name(spec), streaming=True, extra=beam_options or ())
    dataflow = Dataflow(options, target.patience_seconds)
    job, catalog = Job.inspect(spec, target)
    # Whatever is wrong with the spec, the graph or the options shows now, before anything changes.
    refuse_changed_identity(job.tables, catalog)
    describe(options, partial(dataflow_stream, job=job))
    if dry_run:
        outcome = plan(dataflow)
    else:
        outcome = Rollout(dataflow, partial(dataflow_stream, job=Job.start(spec, target)), wait_minutes * 60).run()
    if as_json:
        print_json(
            {
                "name": dataflow.name,
                "action": outcome.action,
                "dry_run": dry_run,
                "job_id": outcome.job.id if outcome.job else None,
                "previous_job_id": outcome.previous.id if outcome.previous else None,
            }
        )
    elif outcome.job:
        say(f"{_DONE[outcome.action]} {dataflow.name}: {dataflow.page(outcome.job)}")
    else:
        say(_intention(dataflow.name, outcome))


def _intention(name: str, outcome: Outcome) -> str:
    from headrace.dataflow.jobs import state_name

    if outcome.previous is None:
        return f"Would start {name}."
    previous = f"job {outcome.previous.id} ({state_name(outcome.previous)})"
    if outcome.action == "start":
        return f"Would wait for {previous} to end, then start {name}."
    return f"Would update {name}, {previous}, in place. If Dataflow refuses, would drain it and start anew."
