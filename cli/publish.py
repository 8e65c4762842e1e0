"""The `publish` command."""

from typing import Annotated

import typer

from headrace.cli import options


def publish(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...", help="CSV, TSV, JSON Lines, JSON or Parquet, gzipped or not; a folder; - for a pipe."
        ),
    ],
    records: options.RecordsOption = None,
    delimiter: options.DelimiterOption = None,
    encoding: options.EncodingOption = "utf-8",
    spec_path: options.SpecOption = options.DEFAULT_SPEC,
    kind: options.TargetOption = options.Kind.local,
    as_json: options.JsonOption = False,
) -> None:
    """Send the events in files to the pipeline's topic."""
    from headrace.cli.output import print_json, say
    from headrace.files import ReadOptions
    from headrace.producer.sending import send_files

    spec, target = options.open_target(spec_path, kind)
    published = send_files(spec, target, files, ReadOptions(records, delimiter, encoding))
    if as_json:
        print_json({"published": published})
    else:
        say(f"Published {published:,} {'event' if published == 1 else 'events'} to {target.topic}.")
