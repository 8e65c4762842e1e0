"""Telling whether a file has been loaded before, and whether it was read in the same way.

A load is one reading of a file. Another encoding or separator can give other messages, and is then another load. Only
the reading that was loaded last counts.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from itertools import count, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from headrace.archive.catalog import Catalog
from headrace.archive.epoch import Archive
from headrace.archive.objects import Damaged
from headrace.decode.sizes import text_bytes
from headrace.files.partitions import partition_of
from headrace.replay.load.delivery import Delivery
from headrace.spec import Spec


@dataclass(frozen=True)
class Reading:
    load_id: str
    #: Whether this reading has been loaded completely before.
    known: bool
    #: The complete loads of the same file that read it otherwise.
    others: frozenset[str]


class Digest:
    """A hash of a reading's messages, however they are cut into batches. It outlasts the load's archive objects."""

    def __init__(self, batches: Iterable[pa.Table] = ()) -> None:
        self._hash = xxhash.xxh3_128()
        for batch in batches:
            self.add(batch)

    def add(self, batch: pa.Table) -> None:
        for chunk in filter(len, batch["data"].chunks):
            lines = pc.binary_join_element_wise(chunk, b"", b"\n")
            self._hash.update(lines.buffers()[2][: text_bytes(lines)])

    @property
    def value(self) -> str:
        return self._hash.hexdigest()


def identify(archive: Archive, spec: Spec, delivery: Delivery) -> Reading:
    loads = archive.loads
    begun = begun_loads(archive, delivery.file_id)
    finished = frozenset(filter(loads.finished, begun))
    same_options = [each for each in begun if loads.record(each).options == delivery.options_hash]
    # Other options often give the same messages, as when a separator is named that would have been found anyway.
    load_id = (
        next((each for each in same_options if each in finished), None)
        or _with_the_same_messages(archive, spec, delivery, finished)
        or next(iter(same_options), _load_id(delivery.file_id, len(begun) + 1))
    )
    return Reading(load_id, load_id in finished, (finished - {load_id}) | without_partition(archive, delivery))


def replaced_days(archive: Archive, reading: Reading) -> frozenset[date]:
    """The days on which other files have replaced this one. Reading it in another way must not bring it back there."""
    if not reading.others:
        return frozenset()
    readings = reading.others | {reading.load_id}
    replaced: dict[date, bool] = {}
    for epoch in [*Catalog.read(archive.store).retired, archive.epoch]:
        replaced |= replace(archive, epoch=epoch).last_word_on(readings)
    return frozenset(day for day in replaced if replaced[day] and not readings & archive.sources(day).loads)


def without_partition(archive: Archive, delivery: Delivery) -> frozenset[str]:
    """The complete loads of this file from this partition that lack its values, as those of version 0.1 do."""
    if not delivery.partition:
        return frozenset()
    loads = filter(archive.loads.finished, begun_loads(archive, delivery.content_id))
    folders = {load_id: archive.loads.record(load_id).file.split("/")[:-1] for load_id in loads}
    return frozenset(
        load_id for load_id in folders if delivery.partition.items() <= partition_of([], folders[load_id]).items()
    )


def begun_loads(archive: Archive, file_id: str) -> list[str]:
    return list(takewhile(archive.loads.find, (_load_id(file_id, number) for number in count(1))))


def _load_id(file_id: str, number: int) -> str:
    return file_id if number == 1 else f"{file_id}_r{number}"


def _with_the_same_messages(archive: Archive, spec: Spec, delivery: Delivery, load_ids: frozenset[str]) -> str | None:
    """One of these loads that read the file as the delivery does."""
    recorded = {digest: load_id for load_id in load_ids if (digest := archive.loads.digest(load_id))}
    same = recorded.get(Digest(delivery.batches(spec)).value) if recorded else None
    return same or _with_no_other_messages(archive, spec, delivery, load_ids.difference(recorded.values()))


def _with_no_other_messages(archive: Archive, spec: Spec, delivery: Delivery, load_ids: frozenset[str]) -> str | None:
    """For loads with no digest: one whose archived messages are all in the delivery. One that has any is preferred."""
    found = archive.objects_of(load_ids) if load_ids else []
    delivered = cache(lambda: _digests(delivery.batches(spec)))
    by_load = {load_id: [item for item in found if item.origin == load_id] for load_id in sorted(load_ids)}
    for load_id, items in sorted(by_load.items(), key=lambda pair: not pair[1]):
        with suppress(Damaged, FileNotFoundError):
            if np.isin(_digests(archive.read(items)), delivered()).all():
                return load_id
    return None


def _digests(batches: Iterable[pa.Table]) -> np.ndarray:
    pairs = (
        pair
        for batch in batches
        for pair in zip(batch["message_id"].to_pylist(), batch["data"].to_pylist(), strict=True)
    )
    return np.fromiter((xxhash.xxh3_64_intdigest(name.encode() + b"\n" + data) for name, data in pairs), np.uint64)
