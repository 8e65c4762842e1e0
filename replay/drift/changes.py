"""What the runs' records say has changed, and when. Nothing here reads or writes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date

from headrace.decode import unnamed
from headrace.replay.drift.profile import MOST_NAMES, Profile
from headrace.spec import Spec

#: A column has changed when its share of nulls is this far outside the range of the week before, on days of this size.
SHIFT, DAYS_COMPARED, FEWEST_ROWS = 0.25, 7, 15


@dataclass(frozen=True)
class UnnamedField:
    name: str
    first_day: date
    last_day: date
    count: int


@dataclass(frozen=True)
class ChangedColumn:
    name: str
    day: date
    #: The share of its values that were null or empty on the day before, and on this one.
    null_share_before: float
    null_share: float


def unnamed_fields(spec: Spec, days: Mapping[date, Mapping[str, int]]) -> list[UnnamedField]:
    """The newest come first."""
    found: dict[str, tuple[date, date, int]] = {}
    for day in sorted(days):
        for name, count in days[day].items():
            first, _, earlier = found.get(name, (day, day, 0))
            found[name] = first, day, earlier + count
    listed = [UnnamedField(name, *found[name]) for name in unnamed.worth_listing(found, spec)]
    return sorted(listed, key=lambda field: field.first_day, reverse=True)[:MOST_NAMES]


def changed_columns(days: Mapping[date, Profile]) -> list[ChangedColumn]:
    """The last change of each column. The newest come first."""
    shares: dict[str, list[tuple[date, float]]] = {}
    for day in sorted(days):
        for name, fill in days[day].columns.items():
            if fill.of >= FEWEST_ROWS:
                shares.setdefault(name, []).append((day, fill.empty / fill.of))
    last = {change.name: change for name, series in shares.items() for change in _changes(name, series)}
    return sorted(last.values(), key=lambda change: change.day, reverse=True)


def _changes(name: str, series: list[tuple[date, float]]) -> Iterator[ChangedColumn]:
    for place, (day, share) in enumerate(series[1:], 1):
        before = [each for _, each in series[max(0, place - DAYS_COMPARED) : place]]
        if not min(before) - SHIFT < share < max(before) + SHIFT:
            yield ChangedColumn(name, day, round(before[-1], 4), round(share, 4))
