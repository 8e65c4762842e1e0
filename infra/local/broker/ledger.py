"""What a subscription has leased and acknowledged, as ranges of positions in its topic's log."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from headrace.infra.local.broker.journal import HighWaterMark, Journal, recover

Range = tuple[int, int]

NEVER = math.inf
SHORTEST_REWRITE_BYTES = 64_000


def ranges(positions: np.ndarray) -> list[Range]:
    ordered = np.sort(positions)
    breaks = np.flatnonzero(np.diff(ordered) > 1)
    return list(zip(ordered[np.r_[0, breaks + 1]].tolist(), (ordered[np.r_[breaks, -1]] + 1).tolist(), strict=True))


class Ledger:
    """For each position, the time at which its message is next due for delivery, or NEVER once it is acknowledged.

    Neighbouring positions mostly share a time, so it is held as steps: `_due[i]` applies from `_edges[i]` up to the
    next edge. Acknowledgements are written to a journal. Leases are not, so after a restart whatever is unacknowledged
    is due. The class is not thread-safe.
    """

    def __init__(self, path: Path) -> None:
        self._edges, self._due = array("q", [0]), array("d", [0.0])
        #: How many positions are acknowledged, counting from position zero.
        self.acknowledged = 0
        records, damaged = recover(path)
        for _, record in records:
            self.postpone(np.frombuffer(record, "<i8").reshape(-1, 2).tolist(), NEVER)
        self._journal = Journal(path)
        self._rewrite_at = SHORTEST_REWRITE_BYTES
        self._mark = HighWaterMark(path.with_suffix(".mark"))
        #: Whether acknowledgements were found to be lost when the file was opened.
        self.damaged = damaged or self.acknowledged < self._mark.read()
        self._mark.write(self.acknowledged)

    @staticmethod
    def create(path: Path, start: int) -> None:
        Journal.create(path, _record([(0, start)])).close()

    @property
    def oldest(self) -> int:
        """The first position that is not acknowledged."""
        return self._edges[1]

    @property
    def reached(self) -> int:
        """One past the last position that was leased or acknowledged."""
        return self._edges[-1]

    def unacknowledged(self, spans: Iterable[Range]) -> list[Range]:
        return [(left, right) for span in spans for left, right, due in self._steps(*span) if due != NEVER]

    def due(self, now: float, end: int) -> Iterator[Range]:
        """The ranges to deliver, oldest first."""
        for step in np.flatnonzero(np.array(self._due) <= now):
            if self._edges[step] < end:
                yield self._edges[step], self._edges[step + 1] if step + 1 < len(self._edges) else end

    def next_expiry(self, now: float) -> float:
        due = np.array(self._due)
        return float(due[due > now].min())

    def leased(self, start: int, stop: int, now: float) -> int:
        return sum(right - left for left, right, due in self._steps(start, stop) if now < due < NEVER)

    def acknowledge(self, spans: Sequence[Range]) -> None:
        # The record is not synced, because all that a power cut can cost is a redelivery.
        self._journal.append(_record(spans), sync=False)
        self.postpone(spans, NEVER)
        self._mark.write(self.acknowledged)
        if self._journal.size > self._rewrite_at:
            self.rewrite()

    def rewrite(self) -> None:
        """Store all acknowledgements as one record, durably."""
        done = [(left, right) for left, right, due in self._steps(0, self._edges[-1]) if due == NEVER]
        long, self._journal = self._journal, Journal.create(self._journal.path, _record(done))
        long.close()
        self._rewrite_at = SHORTEST_REWRITE_BYTES + 2 * self._journal.size

    def postpone(self, spans: Iterable[Range], until: float) -> None:
        """Make messages due at `until`, except those already acknowledged."""
        for span in spans:
            for left, right, due in self._steps(*span):
                if due != NEVER:
                    self._set(left, right, until)
                    self.acknowledged += right - left if until == NEVER else 0

    def close(self) -> None:
        self._journal.close()
        self._mark.close()

    def _steps(self, start: int, stop: int) -> list[tuple[int, int, float]]:
        first, last = bisect_right(self._edges, start), bisect_left(self._edges, stop)
        inner = self._edges[first:last]
        return list(zip([start, *inner], [*inner, stop], self._due[first - 1 : last], strict=True))

    def _set(self, start: int, stop: int, due: float) -> None:
        first, last = bisect_left(self._edges, start), bisect_right(self._edges, stop)
        before, after = self._due[first - 1] if first else None, self._due[last - 1]
        steps = [(start, due)] * (before != due) + [(stop, after)] * (after != due)
        self._edges[first:last] = array("q", [edge for edge, _ in steps])
        self._due[first:last] = array("d", [value for _, value in steps])


def _record(spans: Sequence[Range]) -> bytes:
    return np.array(spans, "<i8").tobytes()
