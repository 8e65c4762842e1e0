"""What a deployment has done, or would do, in the words that the command and the studio share."""

from collections.abc import Iterator

from headrace.api.results import Deployed

_DONE = {"start": "Started", "update": "Updated", "replace": "Drained the old job and started"}


def of_deployment(result: Deployed) -> Iterator[str]:
    if result.seek_time:
        yield _recovery(result)
    yield f"{_DONE[result.action]} {result.name}: {result.url}" if result.url else _intention(result)


def _recovery(result: Deployed) -> str:
    reach = "the start of its retention" if result.seeks_everything else f"{result.seek_time:%Y-%m-%d %H:%M:%S} UTC"
    return (
        f"Job {result.previous_job_id} did not drain, so it may have dropped messages. "
        f"{'Would seek' if result.dry_run else 'Took'} the subscription back to {reach}; copies count once."
    )


def _intention(result: Deployed) -> str:
    if result.previous_job_id is None or result.seek_time:
        return f"Would start {result.name}."
    previous = f"job {result.previous_job_id} ({result.previous_state})"
    if result.action == "start":
        return f"Would wait for {previous} to end, then start {result.name}."
    return f"Would update {result.name}, {previous}, in place. If Dataflow refuses, would drain it and start anew."
