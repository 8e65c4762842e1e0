"""Telling whether a file has been loaded before, and whether it was read in the same way.

A load is one reading of a file. Another encoding or separator can give other messages, and is then another load. Only
the reading that was loaded last counts.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count, takewhile

import numpy as np
import pyarrow as pa
import xxhash

from headrace.archive.epoch import Archive
from headrace.archive.objects import Damaged
from headrace.replay.load.delivery import Delivery
from headrace.spec import Spec


@dataclass(frozen=True)
class Reading:
    load_id: str
    #: Whether this reading has been loaded completely before.
    known: bool
    #: The complete loads of the same file that read it otherwise.
    others: frozenset[str]


def identify(archive: Archive, spec: Spec, delivery: Delivery) -> Reading:
    loads = archive.loads
    begun = list(takewhile(loads.find, (_load_id(delivery, number) for number in count(1))))
    finished = frozenset(filter(loads.finished, begun))
    same_options = [each for each in begun if loads.record(each).options == delivery.options_hash]
    # Other options often give the same messages, as when a separator is named that would have been found anyway.
    load_id = (
        next((each for each in same_options if each in finished), None)
        or _with_the_same_messages(archive, spec, delivery, finished)
        or next(iter(same_options), _load_id(delivery, len(begun) + 1))
    )
    return Reading(load_id, load_id in finished, finished - {load_id})


def _load_id(delivery: Delivery, number: int) -> str:
    return delivery.file_id if number == 1 else f"{delivery.file_id}_r{number}"


def _with_the_same_messages(archive: Archive, spec: Spec, delivery: Delivery, load_ids: frozenset[str]) -> str | None:
    """One of these loads whose archived messages are all in the delivery. One that has any is preferred."""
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
