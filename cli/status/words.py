"""The phrases that the terminal and the page share."""

from collections.abc import Iterator
from datetime import date, datetime

from headrace.display import counted
from headrace.replay.status.facts import DeadLetters, Status
from headrace.target import Target

_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))


def figure(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def moment(value: date | datetime | None) -> str:
    if not isinstance(value, datetime):
        return str(value or "none yet")
    return value.replace(tzinfo=None).isoformat(" ", "seconds") + (" UTC" if value.tzinfo else "")


def _with_age(value: date | datetime | None, now: datetime) -> str:
    if not (isinstance(value, datetime) and value.tzinfo and value <= now):
        return moment(value)
    seconds = int((now - value).total_seconds())
    unit, length = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), _UNITS[-1])
    return f"{moment(value)} ({counted(seconds // length, unit)} ago)"


def freshness(status: Status) -> dict[str, str]:
    found = status.freshness
    moments = {
        "Newest event": found.newest_event,
        "Last streamed row": found.last_streamed_at,
        "Last published run": found.last_published_at,
    }
    return {label: _with_age(value, status.checked_at) for label, value in moments.items() if value}


def headline(status: Status) -> str:
    total = len(status.days) + status.days_left_out
    if not total:
        return "the archive has no events"
    published = total - len(status.held) - len(status.pending) - len(status.expired)
    aged = "".join(
        f", {len(days):,} {word}" for word, days in (("sealed", status.sealed), ("expired", status.expired)) if days
    )
    return f"{counted(published, 'day')} published, {len(status.held):,} held, {len(status.pending):,} pending{aged}"


def letters(found: DeadLetters | None) -> str:
    return "unknown" if found is None else f"{'' if found.complete else 'over '}{found.count:,}"


def next_steps(status: Status, target: Target) -> Iterator[tuple[str, str]]:
    """What needs doing, and its command."""
    for day in status.days:
        if day.status == "held":
            yield f"Once {day.date} is mended", target.command(f"replay --date {day.date}")
    if status.pending:
        yield "To check and publish the pending days", target.command("replay --pending")
    if status.dead_letters and status.dead_letters.count:
        yield "To see the dead letters", target.command("dead-letters list")
