"""The phrases that the terminal, the page and the studio share."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, datetime
from typing import TYPE_CHECKING

from headrace.display import counted, duration

if TYPE_CHECKING:  # `health` does not wait for what `status` needs.
    from headrace.replay.drift.changes import ChangedColumn, UnnamedField
    from headrace.replay.status.facts import DeadLetters, Status
    from headrace.services.backlog import Backlog
    from headrace.target import Target

FUTURE = "These days have not begun, so a clock that is set wrong gave them their events."


def figure(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def moment(value: date | datetime | None) -> str:
    if not isinstance(value, datetime):
        return str(value or "none yet")
    return value.replace(tzinfo=None).isoformat(" ", "seconds") + (" UTC" if value.tzinfo else "")


def _with_age(value: date | datetime | None, now: datetime) -> str:
    if not (isinstance(value, datetime) and value.tzinfo and value <= now):
        return moment(value)
    return f"{moment(value)} ({duration((now - value).total_seconds())} ago)"


def freshness(status: Status) -> dict[str, str]:
    found = status.freshness
    moments = {
        "Newest event": found.newest_event,
        "Last streamed row": found.last_streamed_at,
        "Consumer last worked": found.last_round_at,
        "Last published run": found.last_published_at,
    }
    return {label: _with_age(value, status.checked_at) for label, value in moments.items() if value}


def headline(status: Status) -> str:
    total = len(status.days) + status.days_left_out + len(status.future)
    if not total:
        return "the archive has no events"
    published = total - len(status.held) - len(status.pending) - len(status.expired)
    aged = "".join(
        f", {len(days):,} {word}" for word, days in (("sealed", status.sealed), ("expired", status.expired)) if days
    )
    return f"{counted(published, 'day')} published, {len(status.held):,} held, {len(status.pending):,} pending{aged}"


def letters(found: DeadLetters | None) -> str:
    return "unknown" if found is None else f"{'' if found.complete else 'over '}{found.count:,}"


def backlog(found: Backlog) -> str:
    if found.messages is None:
        return "unknown, as the broker does not say"
    oldest = f", the oldest for {duration(found.oldest_seconds)}" if found.messages and found.oldest_seconds else ""
    return f"{counted(found.messages, 'message')} waiting{oldest}"


def occurrences(field: UnnamedField) -> str:
    days = (
        f"on {field.first_day}" if field.first_day == field.last_day else f"from {field.first_day} to {field.last_day}"
    )
    return f"{counted(field.count, 'time')} {days}"


def change(column: ChangedColumn) -> str:
    return f"from {column.null_share_before:.0%} to {column.null_share:.0%} null or empty on {column.day}"


def next_steps(status: Status, target: Target) -> Iterator[tuple[str, str]]:
    """What needs doing, and its command."""
    for day in status.days + status.future:
        if day.status == "held":
            yield f"Once {day.date} is mended", target.command(f"replay --date {day.date}")
    if status.backlog.messages and (status.backlog.oldest_seconds or 0) > 60:
        yield "If no consumer is running", target.command("consume" if target.is_local else "deploy")
    if status.pending:
        yield "To check and publish the pending days", target.command("replay --pending")
    if status.dead_letters and status.dead_letters.count:
        yield "To see the dead letters", target.command("dead-letters list")
