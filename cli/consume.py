"""`consume`."""

import logging
import os
import signal
import threading
from typing import Annotated

import typer

from headrace.cli.options import DEFAULT_SPEC, JsonOption, Kind, SpecOption, TargetOption, open_target

log = logging.getLogger(__name__)


def consume(
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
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
    stop = _stop_on_signal()
    spec, target = open_target(spec_path, kind)

    from headrace.cli.output import print_json
    from headrace.consumer.local_runner.counts import Counts
    from headrace.consumer.local_runner.idle import Idleness
    from headrace.consumer.local_runner.run import run

    counts = Counts(spec.name)
    if metrics_port is not None:
        counts.serve(metrics_address, metrics_port)
    run(spec, target, counts, stop, Idleness(idle_seconds) if until_idle or idle_seconds is not None else None)
    if as_json:
        print_json(counts.now())


def _stop_on_signal() -> threading.Event:
    stop, signalled = threading.Event(), False

    def handle(*_: object) -> None:
        nonlocal signalled
        if signalled:
            log.error("Stopped without draining. What was not acknowledged will be delivered again.")
            os._exit(1)
        signalled = True
        log.info("Draining. Signal again to exit at once.")
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop
