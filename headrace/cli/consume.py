"""`consume`."""

from typing import Annotated

import typer

from headrace.cli.options import DEFAULT_SPEC, EnvOption, JsonOption, Kind, SpecOption, TargetOption, open_pipeline
from headrace.cli.output import print_json, without_unset
from headrace.cli.signals import drain_on_signal


def consume(
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    until_idle: Annotated[bool, typer.Option("--until-idle", help="Stop once the subscription is empty.")] = False,
    idle_seconds: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            min=0,
            help="Stop once it has stayed empty this long. --until-idle waits 0 s locally, else 12 s or more.",
        ),
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Serve Prometheus metrics; 0 picks a free port.")
    ] = None,
    metrics_address: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to serve them.")] = "127.0.0.1",
    as_json: JsonOption = False,
) -> None:
    """Stream messages into the archive and the warehouse. Ctrl-C or SIGTERM drains and stops."""
    stop = drain_on_signal()
    counts = open_pipeline(spec_path, kind, environment).consume(
        until_idle=until_idle,
        idle_seconds=idle_seconds,
        stop=stop,
        metrics_port=metrics_port,
        metrics_address=metrics_address,
    )
    if as_json:
        print_json(without_unset(vars(counts), "erased"))
