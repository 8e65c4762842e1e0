"""`init`, `check` and `schema`: from a sample to a spec that reads it, with no services."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli import output
from headrace.cli.options import (
    DEFAULT_SPEC,
    HELD,
    AttributeOption,
    DelimiterOption,
    EncodingOption,
    EnvOption,
    FormatOption,
    HeaderRowOption,
    JsonOption,
    Kind,
    MessagesOption,
    RecordsOption,
    SheetOption,
    SpecOption,
    TargetOption,
    attributes_of,
    open_pipeline,
)

if TYPE_CHECKING:
    from headrace.producer.infer.preview import Checked

_OF_THE_SPEC = ("name", "columns", "notes")
_SAMPLE_HELP = "CSV, TSV, JSON Lines, JSON, .xlsx, Parquet, Avro or ORC: a file, a folder, a gs:// address, or -."


def init(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help=_SAMPLE_HELP)] = None,
    schema: Annotated[
        str | None, typer.Option(metavar="FILE", help="An Avro schema, a descriptor set or a BigQuery JSON schema.")
    ] = None,
    type: Annotated[
        str | None, typer.Option(metavar="NAME", help="The full name of the message in a descriptor set.")
    ] = None,
    records: RecordsOption = None,
    delimiter: DelimiterOption = None,
    encoding: EncodingOption = "utf-8",
    format: FormatOption = None,
    header_row: HeaderRowOption = None,
    sheet: SheetOption = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    target: TargetOption = Kind.local,
    environment: EnvOption = None,
) -> None:
    """Write a spec drafted from a sample file or a schema, and say what was guessed."""
    made = open_pipeline(spec_path, target, environment).init(
        file,
        schema=schema,
        type=type,
        records=records,
        delimiter=delimiter,
        encoding=encoding,
        format=format,
        header_row=header_row,
        sheet=sheet,
    )
    output.say(f"Wrote {spec_path}: {made.summary}.")
    for note in made.notes:
        output.say(f"  {note}")
    flags = {"--records": records, "--delimiter": delimiter, "--format": format, "--header-row": header_row}
    flags |= {"--sheet": sheet, "--encoding": None if encoding == "utf-8" else encoding}
    flags |= {"--spec": None if spec_path == DEFAULT_SPEC else str(spec_path)}
    given = [(flag, value) for flag, value in flags.items() if value is not None]
    words = ["check", *([file] if file else []), *(str(word) for pair in given for word in pair)]
    output.say(f"Next: headrace {shlex.join(words)}")


def check(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help=_SAMPLE_HELP)] = None,
    rows: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="How many rows to show: 10, or 1,000 with --json.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 3 on a rejection or a failed check.")] = False,
    attribute: AttributeOption = None,
    records: RecordsOption = None,
    delimiter: DelimiterOption = None,
    encoding: EncodingOption = "utf-8",
    format: FormatOption = None,
    header_row: HeaderRowOption = None,
    sheet: SheetOption = None,
    messages: MessagesOption = False,
    as_json: JsonOption = False,
    spec_path: SpecOption = DEFAULT_SPEC,
    target: TargetOption = Kind.local,
    environment: EnvOption = None,
) -> None:
    """Validate the spec and its SQL, and run them on a file. Needs no services."""
    shown = (1_000 if as_json else 10) if rows is None else rows
    pipeline = open_pipeline(spec_path, target, environment)
    result = pipeline.check(
        file,
        rows=shown,
        attributes=attributes_of(attribute),
        records=records,
        delimiter=delimiter,
        encoding=encoding,
        format=format,
        header_row=header_row,
        sheet=sheet,
        messages=messages,
    )
    for note in result.notes:
        output.note(note)
    if as_json:
        output.print_json({key: value for key, value in vars(result).items() if file or key in _OF_THE_SPEC})
    elif file is None:
        output.say(f"{spec_path} is valid: {result.name}, {len(result.columns):,} columns.")
    else:
        _print_preview(result, file)
    if strict and not result.passes:
        raise typer.Exit(HELD)


def schema(as_json: JsonOption = False, spec_path: SpecOption = DEFAULT_SPEC) -> None:
    """Print the JSON Schema of every spec, with which an editor completes and explains its keys."""
    print(json.dumps(open_pipeline(spec_path, Kind.local, None).schema(), indent=None if as_json else 2))


def _print_preview(result: "Checked", named: str) -> None:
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
        place = f"row {example['row']:,}" + ("" if example["file"] == named else f" of {example['file']}")
        output.say(f"{count:>8,}  {example['reason']}\n{'':10}first in {place}: {example['data'][:300]}")
    for failed in result.failed_checks:
        output.say(f"{failed['date'] or 'These rows'} would fail {failed['name']}: {failed['finding']}")
    if result.unnamed_fields:
        output.say(f"Fields that no column names, kept in the archive only: {', '.join(result.unnamed_fields)}")
