"""`headrace dead-letters`."""

from collections import defaultdict
from typing import Annotated

import typer

from headrace.api.results import DeadLetter
from headrace.cli.hints import with_whole_hints
from headrace.cli.options import DEFAULT_SPEC, EnvOption, JsonOption, Kind, SpecOption, TargetOption, open_pipeline
from headrace.cli.output import note, print_json, print_table, say, with_data_as_text
from headrace.errors import HeadraceError

EXAMPLE_BYTES = 100

app = typer.Typer(help="Show rejected messages, send them again, or drop them.", no_args_is_help=True)

ReasonOption = Annotated[
    str | None, typer.Option("--reason", metavar="TEXT", help="Only those whose reason contains this, in any case.")
]


@app.command("list")
@with_whole_hints
def list_letters(
    reason: ReasonOption = None,
    limit: Annotated[int, typer.Option("--limit", min=1, metavar="N", help="The most messages to read.")] = 100_000,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the dead letters, grouped by reason, without consuming them."""
    max_bytes = None if as_json else EXAMPLE_BYTES + 1
    letters = open_pipeline(spec_path, kind, environment).dead_letters(reason, limit=limit, max_bytes=max_bytes)
    if as_json:
        print_json([with_data_as_text(vars(letter)) for letter in letters])
    elif letters:
        print_table(["messages", "reason", "first id", "first message"], _summary(letters))
    else:
        say(f"No dead letter's reason contains {reason!r}." if reason else "No dead letters.")
    if missing := sum(letter.data is None for letter in letters):
        note(f"The bytes of {missing:,} very large messages were not found in the archive.")


def _summary(letters: list[DeadLetter]) -> list[tuple[int, str, str, str]]:
    """For each reason, commonest first: its count, and the id and opening of its first message."""
    from headrace.decode import reason_group  # `--help` does not wait for this.

    groups = defaultdict(list)
    for letter in letters:
        groups[reason_group(letter.reason)].append(letter)
    rows = [(len(group), why, group[0].message_id, _opening(group[0].data or b"")) for why, group in groups.items()]
    return sorted(rows, key=lambda row: (-row[0], row[1]))


def _opening(data: bytes) -> str:
    text = " ".join(data[:EXAMPLE_BYTES].decode(errors="replace").split())
    return text + "..." if len(data) > EXAMPLE_BYTES else text


@app.command()
@with_whole_hints
def redrive(
    reason: ReasonOption = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send the dead letters to the pipeline again. Safe to interrupt and repeat; none is counted twice."""
    pipeline = open_pipeline(spec_path, kind, environment)
    outcome = pipeline.redrive(reason)
    if as_json:
        print_json(vars(outcome))
    elif outcome.redriven:
        say(f"Sent {outcome.redriven:,} messages again. Any that are still rejected will return as dead letters.")
        say(f"If their days are already published, bring those along: {pipeline.target.command('replay --pending')}")
    elif not outcome.left:
        say(f"No dead letter's reason contains {reason!r}." if reason else "No dead letters.")
    if outcome.left:
        raise HeadraceError(
            f"{outcome.left:,} messages are too large to send again, and stay dead letters. "
            "To decode them from the archive instead: headrace replay --pending"
        )


@app.command()
def purge(
    reason: ReasonOption = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    environment: EnvOption = None,
    as_json: JsonOption = False,
) -> None:
    """Drop the waiting dead letters. Their messages stay in the archive, and a replay still counts them."""
    outcome = open_pipeline(spec_path, kind, environment).purge(reason)
    if as_json:
        print_json(vars(outcome))
    else:
        say(f"Dropped {outcome.purged:,} dead letters. Their messages stay in the archive.")
