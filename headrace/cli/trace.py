"""`trace`."""

from datetime import date
from typing import Annotated

import typer

from headrace.cli.options import (
    DEFAULT_SPEC,
    EnvOption,
    JsonOption,
    Kind,
    SpecOption,
    TargetOption,
    day_option,
    open_pipeline,
)
from headrace.cli.output import print_json, say, with_data_as_text
from headrace.display import cell

COPIES_SHOWN = 100
CHARACTERS_SHOWN = 1_000


def trace(
    day: Annotated[date, day_option("--date", "The day of the events.")],
    where: Annotated[str, typer.Option(metavar="CONDITION", help="GoogleSQL over the spec's columns: \"id = 'a1'\".")],
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the raw messages behind some events, and why each won, lost or was rejected."""
    copies = open_pipeline(spec_path, kind, environment).trace(day, where)
    if as_json:
        fields = ({key: value for key, value in vars(copy).items() if value is not None} for copy in copies)
        print_json(list(map(with_data_as_text, fields)))
        return
    for copy in copies[:COPIES_SHOWN]:
        say(f"{copy.outcome}: {copy.reason}")
        say(f"  message {copy.message_id} from {copy.source}, at {cell(copy.publish_time)}")
        if copy.attributes:
            say(f"  {cell(copy.attributes)[:CHARACTERS_SHOWN]}")
        text = copy.record or copy.data.decode(errors="backslashreplace")
        say("  " + " ".join(text[:CHARACTERS_SHOWN].splitlines()))
    if len(copies) > COPIES_SHOWN:
        say(f"These are the first {COPIES_SHOWN} of {len(copies):,} copies; --json prints them all.")
    elif not copies:
        say(f"No archived message of {day} meets that condition.")
