"""`status`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from headrace import limits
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
from headrace.cli.output import note, print_json
from headrace.errors import UsageError


def status(
    days: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=limits.DAYS_PER_REPLAY, help="The latest days to show; held ones always."),
    ] = 60,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write one self-contained page.")] = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show days, runs, the backlog, dead letters and what producers have changed. Exits 3 if a day is held."""
    from headrace.cli.status import page, text  # `--help` does not wait for these.

    pipeline = open_pipeline(spec_path, kind, environment)
    found = pipeline.status(days=days)
    if html:
        try:
            html.write_text(page.render(found, pipeline.target), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"Cannot write {html}: {error.strerror}. Give --html another path.") from error
    if as_json:
        print_json(asdict(found))
    else:
        text.show(found, pipeline.target)
    if html:
        note(f"Wrote {html}.")
    if found.held:
        raise typer.Exit(HELD)
