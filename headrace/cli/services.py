"""`up`, `down`, `env` and `demo`."""

import os
import shlex
from contextlib import ExitStack
from typing import Annotated

import typer

from headrace.cli.options import DEFAULT_SPEC, EnvOption, Kind, SpecOption, TargetOption, open_pipeline
from headrace.cli.output import say
from headrace.cli.signals import stop_on_signal
from headrace.errors import UsageError


def up(
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Run the local services here until stopped.")
    ] = False,
) -> None:
    """Start the local services, and create or update the topics and tables."""
    pipeline = open_pipeline(spec_path, kind, environment)
    with ExitStack() as stack:
        if foreground:
            stack.enter_context(pipeline.serving())
        else:
            pipeline.up()
        target = pipeline.target
        where = f"Its data is in {target.site}" if target.is_local else f"Its archive is {target.archive_root}"
        stop = stop_on_signal() if foreground and target.is_local else None
        say(f"{target.name} is up: topic {target.topic}, view {target.name}. {where}.")
        # A signal that lands on another thread does not wake this one, so the wait is cut into short ones.
        while stop and not stop.wait(0.25):
            pass


def down(spec_path: SpecOption = DEFAULT_SPEC, kind: TargetOption = Kind.local, environment: EnvOption = None) -> None:
    """Stop the local services. Nothing is deleted."""
    from headrace.target import local_home  # `--help` does not wait for this.

    if kind == Kind.gcp:
        say("Nothing to stop here. To stop a Dataflow job, drain it: gcloud dataflow jobs drain JOB_ID")
        return
    home = local_home(spec_path.absolute().parent, environment or os.environ.get("HEADRACE_ENV"))
    stopped = open_pipeline(spec_path, kind, environment).down()
    say(f"Stopped. The data stays in {home}." if stopped else f"The services in {home} were not running.")


def env(spec_path: SpecOption = DEFAULT_SPEC, kind: TargetOption = Kind.local, environment: EnvOption = None) -> None:
    """Print export lines that point other Pub/Sub clients here: eval "$(headrace env)"."""
    for name, value in open_pipeline(spec_path, kind, environment).env().items():
        print(f"export {name}={shlex.quote(value)}")


def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Keep its folder, to open in the studio.")] = False,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
) -> None:
    """Run the whole story on generated taxi trips, in a folder of its own, and stop again."""
    from headrace.cli.demo.story import run  # `--help` does not wait for this.

    if kind == Kind.gcp or spec_path != DEFAULT_SPEC:
        raise UsageError("The demo brings its own spec and runs locally. Leave out --spec and --target.")
    os.environ.pop("HEADRACE_ENV", None)
    run(keep)
