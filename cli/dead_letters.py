"""`headrace dead-letters`."""

from typing import Annotated

import typer

from headrace.cli.options import DEFAULT_SPEC, JsonOption, Kind, SpecOption, TargetOption, open_target

app = typer.Typer(help="Show rejected messages, or send them again.", no_args_is_help=True)

ReasonOption = Annotated[
    str | None, typer.Option("--reason", metavar="TEXT", help="Only those whose reason contains this, in any case.")
]


@app.command("list")
def list_letters(
    reason: ReasonOption = None,
    limit: Annotated[int, typer.Option("--limit", min=1, metavar="N", help="The most messages to read.")] = 100_000,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    as_json: JsonOption = False,
) -> None:
    """Show the dead letters, grouped by reason, without consuming them."""
    from headrace.cli.output import note, print_json, print_table, say
    from headrace.dead_letters import listing

    _, target = open_target(spec_path, kind)
    letters, complete = listing.collect(target, reason, limit, whole=as_json)
    if as_json:
        print_json([listing.entry(letter) for letter in letters])
    elif letters:
        print_table(["messages", "reason", "first id", "first message"], listing.summary(letters))
    else:
        say(f"No dead letter's reason contains {reason!r}." if reason else "No dead letters.")
    if missing := sum(letter.archived_under is not None for letter in letters):
        note(f"The bytes of {missing:,} very large messages were not found in the archive.")
    if not complete:
        remedy = "Raise --limit" if len(letters) == limit else "They are large: leave out --json"
        note(f"Stopped after {len(letters):,} messages; there are more. {remedy}, or choose some with --reason.")


@app.command()
def redrive(
    reason: ReasonOption = None,
    spec_path: SpecOption = DEFAULT_SPEC,
    kind: TargetOption = Kind.local,
    as_json: JsonOption = False,
) -> None:
    """Send the dead letters to the pipeline again. Safe to interrupt and repeat; none is counted twice."""
    from headrace.cli.output import print_json, say
    from headrace.consumer.redrive import redrive
    from headrace.errors import HeadraceError

    _, target = open_target(spec_path, kind)
    outcome = redrive(target, reason)
    if as_json:
        print_json({"redriven": outcome.redriven, "left": outcome.left})
    elif outcome.redriven:
        say(f"Sent {outcome.redriven:,} messages again. Any that are still rejected will return as dead letters.")
        say("If their days are already published, bring those along: headrace replay --pending")
    elif not outcome.left:
        say(f"No dead letter's reason contains {reason!r}." if reason else "No dead letters.")
    if outcome.left:
        raise HeadraceError(
            f"{outcome.left:,} messages are too large to send again, and stay dead letters. "
            "To decode them from the archive instead: headrace replay --pending"
        )
