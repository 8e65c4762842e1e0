"""The `publish` command."""

import sys
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from headrace.cli import options
from headrace.cli.output import print_json, say
from headrace.display import harmless
from headrace.errors import HeadraceError


def publish(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...", help="CSV, TSV, JSON Lines, JSON, .xlsx, Parquet, Avro or ORC; a folder; - for a pipe."
        ),
    ],
    records: options.RecordsOption = None,
    delimiter: options.DelimiterOption = None,
    encoding: options.EncodingOption = "utf-8",
    format: options.FormatOption = None,
    header_row: options.HeaderRowOption = None,
    sheet: options.SheetOption = None,
    spec_path: options.SpecOption = options.DEFAULT_SPEC,
    kind: options.TargetOption = options.Kind.local,
    environment: options.EnvOption = None,
    as_json: options.JsonOption = False,
    attribute: options.AttributeOption = None,
) -> None:
    """Send the events in files to the pipeline's topic."""
    pipeline = options.open_pipeline(spec_path, kind, environment)
    try:
        with _progress_bar() as bar:
            task = bar.add_task("", total=None, events=0)
            result = pipeline.publish(
                files,
                attributes=options.attributes_of(attribute),
                records=records,
                delimiter=delimiter,
                encoding=encoding,
                format=format,
                header_row=header_row,
                sheet=sheet,
                on_progress=lambda now: bar.update(
                    task, description=harmless(now.path), total=now.size, completed=now.position, events=now.published
                ),
            )
    except KeyboardInterrupt as interruption:
        raise HeadraceError(" ".join(["Interrupted.", *getattr(interruption, "__notes__", [])])) from None
    if as_json:
        print_json(vars(result))
    else:
        events = "event" if result.published == 1 else "events"
        say(f"Published {result.published:,} {events} to {pipeline.target.topic}.")


def _progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[events]:,} events"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
