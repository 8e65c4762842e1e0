"""`status` in the terminal."""

import math
import sys

from headrace.cli.output import print_table, say
from headrace.cli.status import words
from headrace.display import counted
from headrace.replay.status.facts import Reason, Status
from headrace.tables import COUNTS
from headrace.target import Target

BAR_WIDTH = 12


def show(status: Status, target: Target) -> None:
    say(f"{status.name}: {words.headline(status)}")
    for warning in status.warnings:
        say(f"\n{warning}")
    if status.days:
        say("")
        _days(status)
    for day in status.days:
        for name, finding in day.findings.items():
            say(f"{day.date} failed {name}: {finding}")
        if day.candidate:
            say("  Inspect: " + target.command(f'query "SELECT * FROM {day.candidate}"'))
    say("")
    for label, value in words.freshness(status).items():
        say(f"{label}: {value}")
    _reasons("Top rejection reasons in rebuilt days:", status.rejection_reasons)
    say(f"Dead letters: {words.letters(status.dead_letters)}")
    _reasons(None, status.dead_letters.reasons if status.dead_letters else [])
    if status.unnamed_fields:
        say(f"Fields that no column names: {', '.join(_line(name) for name in status.unnamed_fields)}")
    for purpose, command in words.next_steps(status, target):
        say(f"{purpose}: {command}")


def _days(status: Status) -> None:
    largest = max(1, *(day.volume for day in status.days))
    block = "█" if (sys.stdout.encoding or "").lower() == "utf-8" else "#"
    print_table(
        ["day", "status", *COUNTS, "visible", "volume"],
        (
            [
                day.date,
                day.status,
                *("-" if day.raw is None else getattr(day, name) for name in COUNTS),
                day.visible,
                block * math.ceil(BAR_WIDTH * day.volume / largest),
            ]
            for day in status.days
        ),
    )
    if status.days_left_out:
        say(f"{counted(status.days_left_out, 'earlier day')} not shown; raise --days to see them.")


def _reasons(title: str | None, reasons: list[Reason]) -> None:
    if title and reasons:
        say(title)
    for found in reasons:
        say(f"{found.count:>10,}  {_line(found.reason)}")


def _line(text: str) -> str:
    """Text from an event must not pass for a line of its own."""
    return text[:200].replace("\n", "\\n")
