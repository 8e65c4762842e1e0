"""The `headrace` command. Its commands turn flags into calls of `Pipeline`, and results into words or JSON."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from headrace import logs
from headrace.cli import batch, consume, dead_letters, deploy, erase, publish, query, services, spec, studio, trace
from headrace.cli.hints import with_whole_hints
from headrace.cli.output import LogLines
from headrace.cli.status.command import status as show_status
from headrace.cli.status.health import health
from headrace.errors import HeadraceError

log = logging.getLogger(__name__)

_COMMANDS: tuple[Callable[..., None], ...] = (
    services.demo,
    studio.studio,
    spec.init,
    spec.check,
    spec.schema,
    services.up,
    services.down,
    services.env,
    publish.publish,
    consume.consume,
    batch.replay,
    batch.load,
    query.query,
    query.tables,
    trace.trace,
    batch.audit,
    show_status,
    health,
    batch.tidy,
    erase.erase,
    deploy.deploy,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"headrace {version('headrace')}")
        raise typer.Exit()


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Carry events from Pub/Sub to BigQuery, each once, and rebuild any day from the raw archive."""


def application() -> typer.Typer:
    app = typer.Typer(callback=_root, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    for command in _COMMANDS:
        app.command()(with_whole_hints(command))
    app.add_typer(dead_letters.app, name="dead-letters")
    return app


def run(arguments: list[str]) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    logs.configure(LogLines())
    if isinstance(sys.stdout, io.TextIOWrapper):  # A character that the locale lacks is printed as an escape.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        application()(arguments, prog_name="headrace")
    except HeadraceError as error:
        log.error("%s", error)
        sys.exit(error.exit_status)


def prepare_process() -> None:
    """Most of a short command's time goes in importing libraries and in freeing them, so both are made cheaper.

    The collector's thresholds stay as they are. Raising them doubles the consumer's memory on large messages.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that spin, and that nothing uses.
    atexit.register(gc.freeze)


def main() -> None:
    prepare_process()
    run(sys.argv[1:])


def replay() -> None:
    prepare_process()
    run(["replay", *sys.argv[1:]])
