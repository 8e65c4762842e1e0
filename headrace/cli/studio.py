"""`studio`."""

import signal
import threading
import webbrowser
from importlib.util import find_spec
from typing import Annotated

import typer

from headrace.cli.options import DEFAULT_SPEC, EnvOption, Kind, SpecOption, TargetOption
from headrace.cli.output import note, say
from headrace.errors import UsageError


def studio(
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="A file or folder to take the sample from.")
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 picks a free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
) -> None:
    """Shape, run and mend the pipeline in the browser. It serves this machine only, until Ctrl-C."""
    if find_spec("nicegui") is None:
        raise UsageError(
            "The studio needs the extra headrace[studio]. Install it from Headrace's folder: pip install '.[studio]'"
        )
    from headrace.studio.server import serve
    from headrace.studio.session import Session

    def announce(address: str) -> None:
        say(address)
        note("The studio is at that address. Ctrl-C stops it.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    # The server stops in good order on these two, so closing the terminal is made to look like one of them.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    serve(Session(spec_path, "gcp" if kind == Kind.gcp else "local", environment), file, port, announce)
