"""`init` and `check`: from a sample to a spec that reads it, with no services."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli import output
from headrace.cli.options import (
    DEFAULT_SPEC,
    DelimiterOption,
    EncodingOption,
    JsonOption,
    Kind,
    RecordsOption,
    SpecOption,
    TargetOption,
    open_pipeline,
)

if TYPE_CHECKING:
    from headrace.producer.infer.preview import Checked

_OF_THE_SPEC = ("name", "columns", "notes")
_SAMPLE_HELP = "CSV, TSV, JSON Lines, JSON or Parquet: a path, a gs:// address, or - for standard input."


def init(
    file: Annotated[str, typer.Argument(metavar="FILE", help=_SAMPLE_HELP)],
    records: RecordsOption = None,
    delimiter: DelimiterOption = None,
    encoding: EncodingOption = "utf-8",
    spec_path: SpecOption = DEFAULT_SPEC,
    target: TargetOption = Kind.local,
) -> None:
    """Write a spec inferred from a sample file, and say what was guessed."""
    made = open_pipeline(spec_path, target).init(file, records=records, delimiter=delimiter, encoding=encoding)
    output.say(f"Wrote {spec_path}: {made.summary}.")
    for note in made.notes:
        output.say(f"  {note}")
    flags = (("--records", records, None), ("--delimiter", delimiter, None), ("--encoding", encoding, "utf-8"))
    given = [
        (flag, value) for flag, value, default in (*flags, ("--spec", spec_path, DEFAULT_SPEC)) if value != default
    ]
    output.say(f"Next: headrace check {shlex.join([file, *(str(word) for pair in given for word in pair)])}")


def check(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help=_SAMPLE_HELP)] = None,
    rows: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="How many rows to show: 10, or 1,000 with --json.")
    ] = None,
    records: RecordsOption = None,
    delimiter: DelimiterOption = None,
    encoding: EncodingOption = "utf-8",
    as_json: JsonOption = False,
    spec_path: SpecOption = DEFAULT_SPEC,
    target: TargetOption = Kind.local,
) -> None:
    """Validate the spec, and preview a file's rows and rejections. Needs no services."""
    shown = (1_000 if as_json else 10) if rows is None else rows
    pipeline = open_pipeline(spec_path, target)
    result = pipeline.check(file, rows=shown, records=records, delimiter=delimiter, encoding=encoding)
    for note in result.notes:
        output.note(note)
    if as_json:
        output.print_json({key: value for key, value in vars(result).items() if file or key in _OF_THE_SPEC})
    elif file is None:
        output.say(f"{spec_path} is valid: {result.name}, {len(result.columns):,} columns.")
    else:
        _print_preview(result)


def _print_preview(result: "Checked") -> None:
    from headrace.decode import reason_group  # `--help` does not wait for this.

    if result.rows:
        output.print_table(list(result.rows[0]), [list(row.values()) for row in result.rows])
        output.say("")
    output.say(
        f"{result.raw:,} raw: {result.kept:,} kept, {result.duplicates:,} duplicates, "
        f"{result.rejected:,} rejected, {result.filtered:,} filtered."
    )
    first = {reason_group(rejection["reason"]): rejection for rejection in reversed(result.rejections)}
    for group, count in result.reasons.items():
        example = first[group]
        output.say(f"{count:>8,}  {example['reason']}\n{'':10}first in row {example['row']:,}: {example['data'][:300]}")
    if result.unnamed_fields:
        output.say(f"Fields that no column names, kept in the archive only: {', '.join(result.unnamed_fields)}")
