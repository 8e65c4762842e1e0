"""Finding the loads of one file that came both whole and cut short, in either order.

The last row of a cut file can look whole, as `12` does for `12999`. It would beat the true row as the first copy, or
with no key stand beside it, so only the whole file counts.
"""

import hashlib
import os
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import PurePath
from typing import BinaryIO

from headrace.archive.epoch import Archive
from headrace.archive.loads import LoadRecord
from headrace.archive.objects import Damaged
from headrace.replay.load import readings
from headrace.replay.load.delivery import Delivery

_BLOCK_BYTES = 1 << 20


def measured(stream: BinaryIO) -> tuple[int, int | None]:
    """A file's `size` and `head`, as its load's record has them."""
    lines = stream.readline(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES)
    return stream.seek(0, os.SEEK_END), zlib.crc32(lines) if lines.count(b"\n") == 2 else None


class Neighbours:
    """The loads that a delivery is compared with: those of its command, and those that count on its first days."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._days = archive, set[date]()
        #: Each load is listed under its file's `head` and under its name, so that few are compared.
        self._alike: dict[int | str, dict[str, LoadRecord]] = defaultdict(dict)

    def compare(
        self, delivery: Delivery, load_id: str, days: Collection[date]
    ) -> tuple[set[str], dict[str, LoadRecord]]:
        """The loads that are cut copies of this one, and those that it is a cut copy of."""
        for sources in self._archive.sources_of(set(days) - self._days).values():
            for other in sources.loads:
                with suppress(Damaged):  # The rebuild holds the day for that.
                    self._add(other)
        self._days.update(days)
        own = self._add(load_id)
        others = {
            other: record
            for key in _keys(own)
            for other, record in self._alike[key].items()
            if record.options == delivery.options_hash
        }
        shorter = {other: record for other, record in others.items() if _may_begin(record, own)}
        with delivery.copy.open("rb") as stream:
            starts = set(_starts(stream, shorter.values()))
        cut = {other: record for other, record in shorter.items() if record.sha256 in starts}
        whole = {other: each for other, each in others.items() if _may_begin(own, each) and self._begins(own, each)}
        return set(self._delivered_alike(delivery, cut)), self._delivered_alike(delivery, whole)

    def _add(self, load_id: str) -> LoadRecord:
        record = self._archive.loads.record(load_id)
        if record.size is None:  # A record of an earlier version does not have it.
            with suppress(FileNotFoundError), self._archive.store.open(record.archived_as) as stream:
                size, head = measured(stream)
                record = record.model_copy(update={"size": size, "head": head})
        for key in _keys(record):
            self._alike[key][load_id] = record
        return record

    def _begins(self, cut: LoadRecord, whole: LoadRecord) -> bool:
        with suppress(FileNotFoundError), self._archive.store.open(whole.archived_as) as stream:
            return any(_starts(stream, [cut]))
        return False

    def _delivered_alike(self, delivery: Delivery, loads: dict[str, LoadRecord]) -> dict[str, LoadRecord]:
        """Those that were for the same day, list and partition as the delivery."""

        def loads_of(sha256: str) -> list[str]:
            other = replace(delivery, sha256=sha256, content_id=sha256[:32] + delivery.content_id[32:])
            return readings.begun_loads(self._archive, other.file_id)

        return {load_id: record for load_id, record in loads.items() if load_id in loads_of(record.sha256)}


def _keys(record: LoadRecord) -> list[int | str]:
    return [PurePath(record.file).name, *([] if record.head is None else [record.head])]


def _may_begin(cut: LoadRecord, whole: LoadRecord) -> bool:
    """Two files of one row each may well be two events, unless they have one name."""
    alike = PurePath(cut.file).name == PurePath(whole.file).name if cut.head is None else cut.head == whole.head
    return alike and 0 < (cut.size or 0) < (whole.size or 0)


def _starts(stream: BinaryIO, shorter: Iterable[LoadRecord]) -> Iterator[str]:
    """The hashes of those of these files that are the start of the stream, up to the middle of a line."""
    digest = hashlib.sha256()
    for record in sorted(shorter, key=lambda each: each.size or 0):
        size = record.size or 0
        while block := stream.read(min(size - stream.tell(), _BLOCK_BYTES)):
            digest.update(block)
        if digest.hexdigest() == record.sha256:
            stream.seek(size - 1)
            if set(stream.read(2)).isdisjoint(b"\r\n"):
                yield record.sha256
            stream.seek(size)
