"""Telling when a day's reports are behind the other days that they read.

A run stores a stamp of those days as it found them, such as `6:0 9f3c`: how many days the reports read before and after
their own, and a sum over those days' rows. A report that reads another report adds a sum over the days' own stamps.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from datetime import date
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import xxhash

from headrace.plan import queries
from headrace.plan.identity import short_hash
from headrace.replay.runs.record import BEHIND, Run
from headrace.spec import Spec

EVERY_DAY = date.max.toordinal()


class Span(NamedTuple):
    """How many days the reports read on each side of their own, and how many of them can form a chain."""

    back: int = 0
    ahead: int = 0
    depth: int = 1

    @classmethod
    def of(cls, spec: Spec) -> "Span":
        reach, names = queries.reach(spec), {name.lower() for name in (*spec.reports, *spec.views)}
        chained = sum(bool(queries.tables_read(query) & names) for query in [*spec.report_queries.values()][1:])
        back, ahead = (EVERY_DAY if days is None else days for days in (reach.back, reach.ahead))
        return cls(back, ahead, 1 + chained)

    @property
    def reads_other_days(self) -> bool:
        return bool(self.back or self.ahead)

    def covers(self, day: date, other: date) -> bool:
        """Whether the reports of `day` may read `other`."""
        return -self.back <= (other - day).days <= self.ahead


class Stamps:
    """Make a new one once a run has published."""

    def __init__(self, published: Mapping[date, Run]) -> None:
        self._published = published
        self._days = sorted(published)
        self._totals = cache(self._running_totals)

    def of(self, day: date, span: Span) -> str | None:
        if not span.reads_other_days:
            return None
        first, own, after, last = self._window(day, span)
        totals = map(self._totals, range(span.depth))
        sums = (each[own] - each[first] + each[last] - each[after] for each in totals)
        return " ".join([f"{span.back}:{span.ahead}", *(f"{each:x}" for each in sums)])

    def are_behind(self, run: Run, span: Span) -> bool:
        """A stamp is checked by its own span, since a sealed day may have the reports of an earlier spec."""
        if run.looked_back == BEHIND:
            return True
        head, *sums = (run.looked_back or "0d").split()
        if head.endswith("d"):
            return self._is_behind_in_format_2(run, int(head[:-1]), span)
        back, ahead = map(int, head.split(":"))
        return run.looked_back != self.of(run.day, Span(back, ahead, len(sums)))

    def _is_behind_in_format_2(self, run: Run, stamped: int, span: Span) -> bool:
        """Such a stamp covers only a stated `lookback`. Any other day that the reports read is judged by its time."""
        first, own, _, _ = self._window(run.day, Span(stamped))
        versions = [(day, self._published[day].rows_version) for day in self._days[first:own]]
        if stamped and run.looked_back != f"{stamped}d {short_hash(versions)}":
            return True
        earliest, _, after, last = self._window(run.day, span)
        others = map(self._published.__getitem__, self._days[earliest:first] + self._days[after:last])
        return any(other.action != "reports" and other.ended_at > run.ended_at for other in others)

    def _window(self, day: date, span: Span) -> tuple[int, int, int, int]:
        """The places among the published days at which the span begins, reaches the day, leaves it and ends."""
        days, number, key = self._days, day.toordinal(), date.toordinal
        first, last = bisect_left(days, number - span.back, key=key), bisect_right(days, number + span.ahead, key=key)
        return first, bisect_left(days, day), bisect_right(days, day), last

    def _running_totals(self, level: int) -> list[int]:
        def part(day: date) -> int:
            run = self._published[day]
            version = (run.looked_back or "").split()[level : level + 1] if level else run.rows_version
            return xxhash.xxh3_64_intdigest(f"{day}{version}".encode())

        return [0, *accumulate(map(part, self._days))]
