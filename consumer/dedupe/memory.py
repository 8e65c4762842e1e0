"""The best copy written of each recent event, as immutable sorted runs in Beam's bags.

Each window adds a run to the `recent` bag, whose runs are merged now and then. Once large or old enough they are sealed
into one run, in a ring of bags that are only added to or cleared. So no window rewrites more than one sealed run's
worth, however much is remembered.
"""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from headrace.consumer.dedupe.copies import COLUMN_TYPES, Copies, may_beat, starts_event

_VERSION = 1
_HEADER = struct.Struct("<4q")
_RECENT_RUNS = 8
#: A run spans at most this share of the time to remember, and expires whole: that much late, and never early.
_RUNS_IN_HORIZON = 8
_RUNS_IN_CAP = 12


class Bag(Protocol):
    def read(self) -> Iterable[bytes]: ...
    def add(self, value: bytes) -> None: ...
    def clear(self) -> None: ...


@dataclass(frozen=True)
class Run:
    """Copies in order of event, recorded from `oldest` to `newest` (event time, in microseconds)."""

    copies: Copies
    oldest: int
    newest: int

    def __len__(self) -> int:
        return len(self.copies.high)

    def encode(self) -> bytes:
        header = _HEADER.pack(_VERSION, len(self), self.oldest, self.newest)
        return b"".join([header, *(column.data for column in self.copies)])

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        """Copies nothing."""
        _, count, oldest, newest = _HEADER.unpack_from(stored)
        columns, offset = [], _HEADER.size
        for kind in COLUMN_TYPES:
            columns.append(np.frombuffer(stored, kind, count, offset))
            offset += columns[-1].nbytes
        return cls(Copies(*columns), oldest, newest)


def _merge(runs: Sequence[Run]) -> Run:
    """Of an event in several runs, the copy recorded last stays."""
    copies = Copies(*(np.concatenate(parts) for parts in zip(*(run.copies for run in reversed(runs)), strict=True)))
    copies = copies.take(np.argsort(copies.high, kind="stable"))
    starts = starts_event(copies)
    return Run(copies if starts.all() else copies.take(starts), runs[0].oldest, runs[-1].newest)


class _Shelf:
    """A bag, and its runs from oldest to newest."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        readable = (stored for stored in bag.read() if _HEADER.unpack_from(stored)[0] == _VERSION)
        self.runs = sorted(map(Run.decode, readable), key=lambda run: (run.oldest, run.newest))

    @property
    def keys(self) -> int:
        return sum(map(len, self.runs))

    @property
    def newest(self) -> float:
        return self.runs[-1].newest if self.runs else -np.inf

    def add(self, run: Run) -> None:
        self._bag.add(run.encode())
        self.runs.append(run)

    def clear(self) -> None:
        self._bag.clear()
        self.runs = []


class Memory:
    """Remembers for `horizon` microseconds. Past about `max_keys`, the oldest bag of the ring is forgotten early."""

    def __init__(self, recent: Bag, ring: Sequence[Bag], now: int, horizon: int, max_keys: int) -> None:
        self._recent, self._ring = _Shelf(recent), [_Shelf(bag) for bag in ring]
        self._horizon, self._max_keys = horizon, max_keys
        shelves = [*self._ring, self._recent]
        #: Always after the last run, so that runs have one order even when windows come out of theirs.
        self.now = int(max(now, *(shelf.newest + 1 for shelf in shelves)))
        for shelf in shelves:
            if shelf.runs and self._expired(shelf.runs[-1]):
                shelf.clear()

    def _expired(self, run: Run) -> bool:
        return self.now - run.newest > self._horizon

    def worth_writing(self, copies: Copies) -> np.ndarray:
        """Where a copy is of an event not remembered, or may beat the remembered one. Fastest in order of event."""
        worth = np.ones(len(copies.high), bool)
        for shelf in (*self._ring, self._recent):
            for run in shelf.runs:
                if not self._expired(run):
                    places = np.searchsorted(run.copies.high[:-1], copies.high)
                    found = np.flatnonzero(run.copies.high[places] == copies.high)
                    if found.size:
                        new, old = copies.take(found), run.copies.take(places[found])
                        worth[found] &= (new.low != old.low) | may_beat(new, old)
        return worth

    def record(self, copies: Copies) -> None:
        """Remember copies that have been written, one for each event."""
        if not len(copies.high):
            return
        runs = self._recent.runs
        large = self._recent.keys >= self._max_keys // _RUNS_IN_CAP
        seal = bool(runs) and (large or self.now - runs[0].oldest > self._horizon // _RUNS_IN_HORIZON)
        if seal or len(runs) >= _RECENT_RUNS:
            merged = _merge(runs)
            self._recent.clear()
            (self._shelf_for(merged) if seal else self._recent).add(merged)
        self._recent.add(Run(copies.take(np.argsort(copies.high, kind="stable")), self.now, self.now))

    def _shelf_for(self, run: Run) -> _Shelf:
        """Each bag takes so long a stretch of time that, unless the cap is near, it has expired by its next turn."""
        latest = max(self._ring, key=lambda shelf: shelf.newest)
        if (
            latest.runs
            and latest.keys + len(run) <= self._max_keys // len(self._ring)
            and run.newest - latest.runs[0].newest <= self._horizon / (len(self._ring) - 1)
        ):
            return latest
        oldest = min(self._ring, key=lambda shelf: shelf.newest)
        oldest.clear()
        return oldest
