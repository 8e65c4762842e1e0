"""`health`."""

from dataclasses import asdict
from typing import Annotated

import typer

from headrace.cli.options import (
    DEFAULT_SPEC,
    HELD,
    EnvOption,
    JsonOption,
    Kind,
    SpecOption,
    TargetOption,
    open_pipeline,
)
from headrace.cli.output import print_json, say
from headrace.errors import UsageError


def health(
    max_delay: Annotated[
        str, typer.Option(metavar="DURATION", help="How long a message may wait, such as 90s, 15m or 2h.")
    ] = "15m",
    prometheus: Annotated[bool, typer.Option("--prometheus", help="Print gauges in Prometheus's text format.")] = False,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """One line for a monitor. Exits 3 if a message has waited too long, or a day is held or long pending."""
    from headrace.replay.status import words  # `--help` does not wait for this.

    if prometheus and as_json:
        raise UsageError("Choose one of --prometheus and --json.")
    pipeline = open_pipeline(spec_path, kind, environment)
    found = pipeline.health(max_delay=max_delay)
    if prometheus:
        from headrace.api.gauges import as_text

        print(as_text(found), end="")
    elif as_json:
        print_json(asdict(found))
    elif found.healthy:
        say(f"{found.name} is healthy. Backlog: {words.backlog(found.backlog)}. No day is held or overdue.")
    else:
        say(f"{found.name} needs attention: {'; '.join(found.problems)}. See: {pipeline.target.command('status')}")
    if not found.healthy:
        raise typer.Exit(HELD)
