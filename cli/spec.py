"""`init` and `check`: from a sample to a spec that reads it, with no services."""

import os
import shlex
from dataclasses import asdict
from typing import Annotated

import typer

from headrace.cli.options import (
    DEFAULT_SPEC,
    DelimiterOption,
    EncodingOption,
    JsonOption,
    Kind,
    RecordsOption,
    SpecOption,
    TargetOption,
)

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
    from headrace import files
    from headrace.cli import output
    from headrace.errors import UsageError
    from headrace.producer.infer.draft import draft_spec
    from headrace.spec import parse_spec

    if os.path.lexists(spec_path):
        raise UsageError(f"{spec_path} already exists, and init never overwrites. Name a new file with --spec.")
    options = files.ReadOptions(records, delimiter, encoding)
    draft = draft_spec(files.read_each(files.find([file], options), options), file)
    parse_spec(draft.text, label=f"the spec inferred from {file}")
    try:
        spec_path.parent.mkdir(parents=True, exist_ok=True)
        with spec_path.open("x", encoding="utf-8") as written:
            written.write(draft.text)
    except OSError as error:
        raise UsageError(f"Cannot write {spec_path}: {error.strerror}. Name another file with --spec.") from error

    output.say(f"Wrote {spec_path}: {draft.summary}.")
    for note in draft.notes:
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
    from headrace import files
    from headrace.cli import output
    from headrace.cli.options import open_target
    from headrace.producer.infer import preview

    spec, notes = preview.offline(open_target(spec_path, target)[0])
    decoder = preview.checked_decoder(spec)
    for note in notes:
        output.note(note)
    summary = {"name": spec.name, "columns": decoder.columns.names, "notes": notes}
    if file is None and as_json:
        output.print_json(summary)
    elif file is None:
        output.say(f"{spec_path} is valid: {spec.name}, {len(decoder.columns):,} columns.")
    else:
        shown = (1_000 if as_json else 10) if rows is None else rows
        with files.open_file(file) as stream:
            batches = files.read(stream, file, files.ReadOptions(records, delimiter, encoding))
            result = preview.preview(spec, decoder, batches, file, shown)
        if as_json:
            output.print_json(summary | asdict(result))
        else:
            preview.print_preview(result)
