"""The options and the output that all commands share. Importing this must stay cheap: `--help` does."""

from __future__ import annotations

from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.errors import UsageError

if TYPE_CHECKING:
    from headrace.api.pipeline import Pipeline

#: The exit status when a day is held, or does not add up.
HELD = 3


class Kind(StrEnum):
    local = "local"
    gcp = "gcp"


DEFAULT_SPEC = Path("pipeline.yaml")
SpecOption = Annotated[Path, typer.Option("--spec", metavar="FILE", help="The pipeline's spec.")]
TargetOption = Annotated[Kind, typer.Option("--target", help="The local services, or Google Cloud.")]
EnvOption = Annotated[
    str | None, typer.Option("--env", metavar="NAME", help="One of the spec's environments; else HEADRACE_ENV.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value; progress goes to standard error.")]

# For the commands that read users' files.
RecordsOption = Annotated[
    str | None, typer.Option("--records", metavar="PATH", help="In a JSON file, the dotted path of the list of events.")
]
DelimiterOption = Annotated[
    str | None, typer.Option("--delimiter", metavar="CHARACTER", help="A CSV file's separator, if it is ambiguous.")
]
EncodingOption = Annotated[str, typer.Option("--encoding", metavar="NAME", help="A text file's encoding.")]
FormatOption = Annotated[
    str | None,
    typer.Option("--format", metavar="NAME", help="csv, tsv, jsonl, json, xlsx, parquet, avro or orc."),
]
HeaderRowOption = Annotated[
    int | None, typer.Option("--header-row", metavar="N", help="The line of a table's header, or 0 if it has none.")
]
SheetOption = Annotated[
    str | None, typer.Option("--sheet", metavar="NAME", help="The sheet of an .xlsx file, if several have data.")
]
MessagesOption = Annotated[
    bool, typer.Option("--messages", help="Each row is a Pub/Sub message, as a subscription stored it.")
]
AttributeOption = Annotated[
    list[str] | None,
    typer.Option("--attribute", metavar="K=V", help="An attribute for each message. Repeat it for more."),
]


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"expected a real day as YYYY-MM-DD; got {text!r}") from None


def day_option(flag: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(flag, parser=_day, metavar="YYYY-MM-DD", help=help)


def attributes_of(pairs: list[str] | None) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for name, sign, value in (pair.partition("=") for pair in pairs or []):
        if not sign or name in attributes:
            raise UsageError(f"--attribute takes NAME=VALUE, once for each name; got {name + sign + value!r}.")
        attributes[name] = value
    return attributes


def open_pipeline(spec_path: Path, kind: Kind, environment: str | None) -> Pipeline:
    from headrace.api.pipeline import Pipeline  # `--help` does not wait for this.

    return Pipeline(spec_path, "gcp" if kind == Kind.gcp else "local", environment)
