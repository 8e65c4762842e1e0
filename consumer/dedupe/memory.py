"""The dedupe state: for each recent event, a summary of the best copy that has been written.

Beam keeps state in bags, which are lists that can only be added to or cleared. So the summaries are stored in pages. A
page is sorted by event, so that it can be searched quickly, and is never changed.

Each window adds one page to the bag `recent`, whose pages are merged into one when there are many. Once that bag is
large or old enough, its merged page moves to the `ring`, where it takes the place of the oldest page. No window
therefore rewrites more than one page, however much is remembered.

Each bag of the ring holds a single page. Beam fetches a longer bag in several parts and caches only the first, so after
a worker's restart it would fetch the others again for every window.

For example, with `keep: first` and a horizon of 8 minutes, where a5 is a copy of event a published at second 5:

    minute  arrives  written  recent           ring
    0       a5 b6    a5 b6    [a5 b6]
    0.5     a7 c8    c8       [a5 b6] [c8]                      a7 loses to a5
    2       b2       b2       [b2]             [a5 b6 c8]       b2 beats b6; the older pages move, as one
    9       a9       a9       [a9]             [b2]             a5 has expired; the view hides a9 behind it
"""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from headrace.consumer.dedupe.copies import COLUMN_TYPES, Copies, may_beat, starts_event

_VERSION = 1
_HEADER = struct.Struct("<4q")
_MOST_RECENT_PAGES = 8
#: Each page of the ring covers an eighth of the horizon. It expires whole, so up to that much late, and never early.
RING_BAGS = 8


class Bag(Protocol):
    def read(self) -> Iterable[bytes]: ...
    def add(self, value: bytes) -> None: ...
    def clear(self) -> None: ...


@dataclass(frozen=True)
class Page:
    """Summaries sorted by event. They were recorded from `oldest` to `newest`, in microseconds of Beam's time."""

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
        """The columns are views of `stored`, so this takes no time or memory."""
        _, count, oldest, newest = _HEADER.unpack_from(stored)
        columns, offset = [], _HEADER.size
        for kind in COLUMN_TYPES:
            columns.append(np.frombuffer(stored, kind, count, offset))
            offset += columns[-1].nbytes
        return cls(Copies(*columns), oldest, newest)


def _merge(pages: Sequence[Page]) -> Page:
    """Join pages, given from oldest to newest. If an event is in several, the summary recorded last stays."""
    copies = Copies(*(np.concatenate(parts) for parts in zip(*(page.copies for page in reversed(pages)), strict=True)))
    copies = copies.take(np.argsort(copies.high, kind="stable"))
    starts = starts_event(copies)
    return Page(copies if starts.all() else copies.take(starts), pages[0].oldest, pages[-1].newest)


class _PagedBag:
    """A bag, and its pages from oldest to newest."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        readable = (stored for stored in bag.read() if _HEADER.unpack_from(stored)[0] == _VERSION)
        self.pages = sorted(map(Page.decode, readable), key=lambda page: (page.oldest, page.newest))

    @property
    def keys(self) -> int:
        return sum(map(len, self.pages))

    @property
    def newest(self) -> float:
        return self.pages[-1].newest if self.pages else -np.inf

    def add(self, page: Page) -> None:
        self._bag.add(page.encode())
        self.pages.append(page)

    def clear(self) -> None:
        self._bag.clear()
        self.pages = []


class Memory:
    """Remembers for `horizon` microseconds. Past about `max_keys` events, it forgets the oldest page early."""

    def __init__(self, recent: Bag, ring: Sequence[Bag], now: int, horizon: int, max_keys: int) -> None:
        self._recent, self._ring = _PagedBag(recent), [_PagedBag(bag) for bag in ring]
        self._horizon, self._max_keys = horizon, max_keys
        bags = [*self._ring, self._recent]
        #: This is always later than the last page, so that pages stay in order even when windows arrive out of order.
        self.now = int(max(now, *(bag.newest + 1 for bag in bags)))
        for bag in bags:
            if bag.pages and self._expired(bag.pages[-1]):
                bag.clear()

    def _expired(self, page: Page) -> bool:
        return self.now - page.newest > self._horizon

    def worth_writing(self, copies: Copies) -> np.ndarray:
        """For each copy, whether its event is new or it may beat the remembered copy. Sorted input is fastest."""
        worth = np.ones(len(copies.high), bool)
        for bag in (*self._ring, self._recent):
            for page in bag.pages:
                if not self._expired(page):
                    places = np.searchsorted(page.copies.high[:-1], copies.high)
                    found = np.flatnonzero(page.copies.high[places] == copies.high)
                    if found.size:
                        new, old = copies.take(found), page.copies.take(places[found])
                        worth[found] &= (new.low != old.low) | may_beat(new, old)
        return worth

    def record(self, copies: Copies) -> None:
        """Remember copies that have been written, one for each event."""
        if not len(copies.high):
            return
        pages = self._recent.pages
        large = self._recent.keys + len(copies.high) > self._max_keys // (len(self._ring) + 1)
        full = bool(pages) and (large or self.now - pages[0].oldest > self._horizon // len(self._ring))
        if full or len(pages) >= _MOST_RECENT_PAGES:
            merged = _merge(pages)
            self._recent.clear()
            if full:
                oldest = min(self._ring, key=lambda bag: bag.newest)
                oldest.clear()
                oldest.add(merged)
            else:
                self._recent.add(merged)
        self._recent.add(Page(copies.take(np.argsort(copies.high, kind="stable")), self.now, self.now))
