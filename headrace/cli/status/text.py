"""`status` in the terminal."""

import math
import sys

from headrace.cli.output import print_table, say
from headrace.display import counted
from headrace.replay.status import words
from headrace.replay.status.facts import Day, Reason, Status
from headrace.tables.definitions import COUNTS
from headrace.target import Target

BAR_WIDTH = 12
LINES_SHOWN = 20


def show(status: Status, target: Target) -> None:
    say(f"{status.name}: {words.headline(status)}")
    for warning in status.warnings:
        say(f"\n{warning}")
    if status.days:
        say("")
        _days(status.days)
    if status.days_left_out:
        say(f"{counted(status.days_left_out, 'earlier day')} not shown; raise --days to see them.")
    if status.future:
        say(f"\n{words.FUTURE}")
        _days(status.future)
    for day in status.days + status.future:
        for name, finding in day.findings.items():
            say(f"{day.date} failed {name}: " + finding.replace("\n", "\\n"))
        if day.candidate:
            say("  Inspect: " + target.command(f'query "SELECT * FROM {day.candidate}"'))
    say("")
    for label, value in words.freshness(status).items():
        say(f"{label}: {value}")
    say(f"Backlog: {words.backlog(status.backlog)}")
    _reasons("Top rejection reasons in rebuilt days:", status.rejection_reasons)
    say(f"Dead letters: {words.letters(status.dead_letters)}")
    _reasons(None, status.dead_letters.reasons if status.dead_letters else [])
    _listed("Columns that changed:", [f"{each.name}: {words.change(each)}" for each in status.changed_columns])
    _listed(
        "Fields that no column names (add a column, or list them under `ignore`):",
        [f"{_line(each.name)}: {words.occurrences(each)}" for each in status.unnamed_fields],
    )
    for purpose, command in words.next_steps(status, target):
        say(f"{purpose}: {command}")


def _days(days: list[Day]) -> None:
    largest = max(1, *(day.volume for day in days))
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
            for day in days
        ),
    )


def _listed(title: str, lines: list[str]) -> None:
    if lines:
        say("\n  ".join([title, *lines[:LINES_SHOWN]]))
    if lines[LINES_SHOWN:]:
        say(f"  and {len(lines) - LINES_SHOWN:,} more, which --json lists")


def _reasons(title: str | None, reasons: list[Reason]) -> None:
    if title and reasons:
        say(title)
    for found in reasons:
        say(f"{found.count:>10,}  {_line(found.reason)}")


def _line(text: str) -> str:
    """Text from an event must not pass for a line of its own."""
    return text[:200].replace("\n", "\\n")
