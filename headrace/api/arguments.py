"""Checking the arguments of `Pipeline`'s methods. The messages name flags, whose names the arguments share."""

import os
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from typing import Any, Literal, Protocol

from pydantic import TypeAdapter, ValidationError

from headrace import limits
from headrace.errors import UsageError
from headrace.spec.model import Duration

PathLike = str | os.PathLike[str]
Day = date | str


class ArrowRows(Protocol):
    """An Arrow table, or a DataFrame of pandas, Polars or the like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


#: A file, or what serves in place of one.
Data = PathLike | Mapping[str, Any] | Iterable[Mapping[str, Any] | bytes] | ArrowRows


def paths(given: Data | Iterable[PathLike]) -> list[str]:
    """The paths of the files. Events or a table become one file, which is held in memory."""
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]

    from headrace.files import in_memory

    if hasattr(given, "__arrow_c_stream__"):
        return [in_memory.of_table(given)]
    if not isinstance(given, Iterable):
        raise UsageError(
            f"Expected a path, a list of events, an Arrow table or a DataFrame; got {type(given).__name__}."
        )
    items: list[Any] = [given] if isinstance(given, Mapping | bytes) else list(given)
    if not items:
        raise UsageError("The list is empty. Give at least one file or event.")
    if all(isinstance(item, str | os.PathLike) for item in items):
        return list(map(os.fspath, items))
    return [in_memory.of_events(items)]


def one_path(given: Data | None) -> str | None:
    if given is None:
        return None
    path, *others = paths(given)
    if others:
        raise UsageError("Give one file or folder. If these texts are events, give each as a dict or as bytes.")
    return path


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


def duration(flag: str, given: timedelta | str) -> timedelta:
    """It is written as in a spec, or as a number of seconds."""
    try:
        return TypeAdapter(Duration).validate_python(f"{given}s" if re.fullmatch(r"[\d.]+", str(given)) else given)
    except ValidationError:
        raise UsageError(f"{flag} takes a duration from 1ms to 31d, such as 90s, 15m or 2h; got {given!r}.") from None


def run_id(given: str | None) -> str | None:
    if given is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,200}", given):
        raise UsageError(f"--run-id takes up to 200 letters, digits, _ and -; got {given!r}.")
    return given


def within(flag: str, given: float | None, lowest: float, highest: float = float("inf")) -> None:
    if given is not None and not lowest <= given <= highest:
        span = f"{lowest:,} or more" if highest == float("inf") else f"from {lowest:,} to {highest:,}"
        raise UsageError(f"{flag} takes a number, {span}; got {given!r}.")
