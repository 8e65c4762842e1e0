"""`up`, `down`, `env` and `demo`."""

import shlex
from contextlib import ExitStack
from typing import Annotated

import typer

from headrace.cli.options import DEFAULT_SPEC, Kind, SpecOption, TargetOption, open_target
from headrace.errors import ServiceError


def up(
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Run the local services here until stopped.")
    ] = False,
) -> None:
    """Start the local services, and create or update the topics and tables."""
    from headrace.cli.output import say
    from headrace.infra.local import process
    from headrace.infra.provision import provision

    spec, target = open_target(spec_path, kind)
    with ExitStack() as stack:
        if target.is_local and foreground:
            from headrace.infra.local import server

            stack.enter_context(server.serving(target.site))
            stack.callback(server.wait_for_signal)
        elif target.is_local:
            process.start(target.site)
        provision(spec, target)
        where = f"Its data is in {target.site}" if target.is_local else f"Its archive is {target.archive_root}"
        say(f"{spec.name} is up: topic {target.topic}, view {spec.name}. {where}.")


def down(spec_path: SpecOption = DEFAULT_SPEC, kind: TargetOption = Kind.local) -> None:
    """Stop the local services. Nothing is deleted."""
    from headrace.cli.output import say
    from headrace.infra.local import process
    from headrace.target import local_home

    if kind == Kind.gcp:
        say("Nothing to stop here. To stop a Dataflow job, drain it: gcloud dataflow jobs drain JOB_ID")
        return
    # The spec is not read: a mistake in it must not keep the services running.
    home = local_home(spec_path.absolute().parent)
    say(f"Stopped. The data stays in {home}." if process.stop(home) else f"The services in {home} were not running.")


def env(spec_path: SpecOption = DEFAULT_SPEC, kind: TargetOption = Kind.local) -> None:
    """Print export lines that point other Pub/Sub clients here: eval "$(headrace env)"."""
    from headrace.infra.local import process

    _, target = open_target(spec_path, kind)
    if target.is_local and not process.running(target.site):
        raise ServiceError(f"The local services are not running in {target.site}. Start them: headrace up")
    settings = {
        "PUBSUB_EMULATOR_HOST": target.broker_address() if target.is_local else None,
        "PUBSUB_PROJECT_ID": target.project,
        "GOOGLE_CLOUD_PROJECT": target.project,
        "HEADRACE_TOPIC": target.topic,
    }
    for name, value in settings.items():
        if value:
            print(f"export {name}={shlex.quote(value)}")


def demo(spec_path: SpecOption = DEFAULT_SPEC, kind: TargetOption = Kind.local) -> None:
    """Run the whole story on generated taxi trips, in a folder of its own, and stop again."""
    from headrace.cli.demo.story import run
    from headrace.errors import UsageError

    if kind == Kind.gcp or spec_path != DEFAULT_SPEC:
        raise UsageError("The demo brings its own spec and runs locally. Leave out --spec and --target.")
    run()
