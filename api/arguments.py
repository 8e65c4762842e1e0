"""Checking the arguments of `Pipeline`'s methods. The messages name flags, whose names the arguments share."""

import os
import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Literal

from headrace import limits
from headrace.errors import UsageError

PathLike = str | os.PathLike[str]
Day = date | str


def paths(given: PathLike | Iterable[PathLike]) -> list[str]:
    return [os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def day(given: Day) -> date:
    if isinstance(given, date) and not isinstance(given, datetime):
        return given
    try:
        return date.fromisoformat(str(given))
    except ValueError:
        raise UsageError(f"Expected a real day, as a date or as YYYY-MM-DD; got {given!r}.") from None


def days(first: Day | None, last: Day | None, pending: bool, every: bool) -> list[date] | Literal["pending", "all"]:
    if [first is not None, pending, every].count(True) != 1 or (last and not first):
        raise UsageError("Choose the days in one way: --date D [--to D], --pending or --all.")
    if first is None:
        return "pending" if pending else "all"
    start, end = day(first), day(last or first)
    if end < start:
        raise UsageError(f"--to {end} is before --date {start}. Swap them.")
    if (end - start).days >= limits.DAYS_PER_REPLAY:
        raise UsageError(
            f"That is over the limit of {limits.DAYS_PER_REPLAY:,} days. Use --all for every archived day."
        )
    return [start + timedelta(days=offset) for offset in range((end - start).days + 1)]


def run_id(given: str | None) -> str | None:
    if given is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,200}", given):
        raise UsageError(f"--run-id takes up to 200 letters, digits, _ and -; got {given!r}.")
    return given


def within(flag: str, given: float | None, lowest: float, highest: float = float("inf")) -> None:
    if given is not None and not lowest <= given <= highest:
        span = f"{lowest:,} or more" if highest == float("inf") else f"from {lowest:,} to {highest:,}"
        raise UsageError(f"{flag} takes a number, {span}; got {given!r}.")
