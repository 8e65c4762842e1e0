"""`column_emptied`: a column that earlier days filled is nearly all null, as when a producer renames or drops a field.

Healthy columns empty too, at weekends or out of season. So a day is held only on one of two kinds of evidence: a new
field has taken the column's place, or the column has never been anything but well filled.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import dropwhile, groupby, takewhile
from typing import NamedTuple

from headrace.decode import paths, unnamed
from headrace.replay.drift.profile import OTHER_NAMES, Fill, Profile
from headrace.replay.runs.record import Finding, Run
from headrace.spec import Spec
from headrace.tables.scrubbing import NEW_FIELDS

COLUMN_EMPTIED = "column_emptied"
#: A column is emptied when it has no more than this share of the values that its past leads one to expect.
LEFT = 0.05
#: With this many expected, chance leaves none about once in three million days, and far less if most rows had one.
FEWEST_EXPECTED = 15
#: The recent days say how full a column usually is, and the year's whether it has seasons.
RECENT_DAYS, YEAR_DAYS = 28, 366
#: With no new field to explain it, a column must have been this full overall, and on each day, for at least this long.
WELL_FILLED, WELL_FILLED_EACH_DAY, FEWEST_DAYS = 0.8, 0.5, 3
#: A column that was added is judged once it has been filled for this long.
SETTLED_DAYS = 14
NAMES_SHOWN = 5


class _Day(NamedTuple):
    """One column on one day."""

    date: date
    fill: Fill
    fields: Mapping[str, int]
    records: int
    #: The records that were rejected or filtered. Their fields are counted, and their columns are not.
    turned_away: int


def find(spec: Spec, run: Run, published: Mapping[date, Run], accept: str) -> Iterator[Finding]:
    """`accept` is the command that publishes the day as it is."""
    own, profile = published.get(run.day), Profile.stored(run)
    # A run of an earlier release has no profile, so the column may already have been empty when the day was published.
    if profile is None or (own and Profile.stored(own) is None):
        return
    suspects = [path for path, fill in profile.columns.items() if fill.of and fill.filled <= LEFT * fill.of]
    earlier = sorted((day for day in published if day < run.day), reverse=True)[:YEAR_DAYS] if suspects else []
    found = [text for path in suspects if (text := _judge(spec, path, run, own, [published[day] for day in earlier]))]
    if found:
        more = f" So are {len(found) - NAMES_SHOWN:,} more columns." if len(found) > NAMES_SHOWN else ""
        yield Finding(
            COLUMN_EMPTIED, False, f"{' '.join(found[:NAMES_SHOWN])}{more} If that is as it should be: {accept}"
        )


def _judge(spec: Spec, path: str, run: Run, own: Run | None, earlier: list[Run]) -> str | None:
    """`own` is the day's published run, and `earlier` are those of the days before it, the newest first."""
    [today], as_published = _days(path, [run]), _days(path, [own] if own else [])
    recent = as_published + _days(path, earlier[:RECENT_DAYS])
    # The days before the column's first value say nothing about it.
    recent = list(dropwhile(lambda day: not day.fill.filled, reversed(recent)))[::-1]
    usual = _share(recent)
    # One small day may lack values by chance, so the latest empty days are judged together with this one. If the
    # published ones alone are enough to fail the check, the empty column has already been accepted.
    empty = list(takewhile(lambda day: day.fill.filled <= LEFT * usual * day.fill.of, recent))
    before = recent[len(empty) :]
    emptied = [today, *(day for day in empty if day.date < run.day)]
    usual, since = _share(before), Fill.total(day.fill for day in emptied)
    if not _is_emptied(since, usual) or _is_emptied(Fill.total(day.fill for day in empty), usual):
        return None
    if sum(day.fill.filled for day in before) < FEWEST_EXPECTED:
        return None
    new = [name for name in today.fields if name not in before[-1].fields and not name.endswith(OTHER_NAMES)]
    new = sorted(unnamed.worth_listing(new, spec), key=lambda name: abs(today.fields[name] - usual * today.fill.of))
    year = (as_published + _days(path, earlier))[len(empty) :]
    heirs = [name for name in new if _takes_over(name, emptied, before)]
    if heirs and _comes_and_goes(year, usual):
        heirs = []
    if not heirs and not _always_well_filled(year):
        return None
    text = (
        f"{path} is null or empty in {today.fill.empty:,} of {today.fill.of:,} rows, "
        f"where {usual:.0%} had a value up to {before[0].date}."
    )
    if new:
        text += (
            f"{NEW_FIELDS}{', '.join((heirs or new)[:NAMES_SHOWN])}; {_reading_both(spec, path, (heirs or new)[0])}."
        )
    return text


def _days(path: str, runs: Sequence[Run]) -> list[_Day]:
    days = []
    for run in runs:
        if profile := Profile.stored(run):
            counts = run.counts
            # A run that did not have the column counts as one that found it empty.
            fill = profile.columns.get(path, Fill(counts["kept"], counts["kept"]))
            away = counts["rejected"] + counts["filtered"]
            days += [_Day(run.day, fill, profile.unnamed, counts["raw"] or 1, away)] if fill.of else []
    return days


def _share(days: Sequence[_Day]) -> float:
    total = Fill.total(day.fill for day in days)
    return total.filled / (total.of or 1)


def _is_emptied(fill: Fill, usual: float) -> bool:
    return usual * fill.of >= FEWEST_EXPECTED and fill.filled <= LEFT * usual * fill.of


def _always_well_filled(days: Sequence[_Day]) -> bool:
    """The newest day may be the one during which the values stopped."""
    whole = days[1:] if days and _share(days[:1]) < WELL_FILLED else days
    return (
        len(whole) >= FEWEST_DAYS
        and _share(whole) >= WELL_FILLED
        and all(day.fill.of < FEWEST_EXPECTED or _share([day]) >= WELL_FILLED_EACH_DAY for day in whole)
    )


def _comes_and_goes(days: Sequence[_Day], usual: float) -> bool:
    """Whether the column has been emptied before, used to be much fuller, or has only just begun to be filled."""
    stretches = [
        list(stretch) for _, stretch in groupby(days, lambda day: day.fill.filled <= LEFT * usual * day.fill.of)
    ]
    gaps = [stretch for stretch in stretches if _is_emptied(Fill.total(day.fill for day in stretch), usual)]
    if usual < _share([day for day in days if day.fill.filled]) / 2:
        return True
    return bool(gaps) and (gaps != stretches[-1:] or len(days) - len(gaps[0]) < SETTLED_DAYS)


def _takes_over(name: str, emptied: Sequence[_Day], before: Sequence[_Day]) -> bool:
    """Whether the field occurs about as often as the column did, and the column fell only as the field rose.

    `emptied` are the days since the column's last values, and `before` the recent ones up to then, the newest first.
    """

    if name not in emptied[-1].fields:
        return False

    def rate(days: Sequence[_Day]) -> float:
        return sum(day.fields.get(name, 0) for day in days) / (sum(day.records for day in days) or 1)

    during, without = ([day for day in before if (name in day.fields) == has] for has in (True, False))
    usual, lately = _share(without), Fill.total(day.fill for day in without[:7])
    expected, count = usual * sum(day.fill.of for day in emptied), sum(day.fields.get(name, 0) for day in emptied)
    # Each row of a table has every field, whether or not it has a value for it.
    not_too_often = rate(emptied) >= 1 or _reaches(expected + sum(day.turned_away for day in emptied), count)
    was_level = _reaches(lately.filled, usual * lately.of)
    left = usual * (1 - 0.9 * min(1, rate(during) / rate(emptied)))
    meanwhile = Fill.total(day.fill for day in during)
    return _reaches(count, expected) and not_too_often and was_level and _reaches(left * meanwhile.of, meanwhile.filled)


def _reaches(count: float, expected: float) -> bool:
    """Whether a count is not far below another, allowing for chance."""
    return count >= 0.8 * expected - 2 * math.sqrt(expected)


def _reading_both(spec: Spec, path: str, field: str) -> str:
    """The advice for a column whose field may now have this name."""
    columns, outer = spec.columns, []
    *records, name = path.split(".")
    for record in records:
        outer += paths.names((columns[record].sources or [record])[0])
        columns = columns[record].fields
    column, prefix = columns.get(name), "".join(f"{each}." for each in outer)
    if not (column and (column.reads_record or column.names_itself(name)) and field.startswith(prefix)):
        return "if one of them is its source under a new name, add that to `from`"
    sources = [*(column.sources or [name]), field.removeprefix(prefix)]
    listed = ", ".join(each if each.replace(".", "_").isidentifier() else json.dumps(each) for each in sources)
    return f"to read both names, give {name} `from: [{listed}]`"
