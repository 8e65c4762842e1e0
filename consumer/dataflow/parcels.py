"""Carrying messages, which Dataflow delivers one at a time, to the shard that archives them.

A bundle often holds a single message. So before the grouping a bundle's messages are only wrapped in a parcel, which
costs almost nothing. They are parsed after the grouping, thousands at a time.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

import apache_beam as beam
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.windowed_value import WindowedValue

from headrace.messages import BATCH_BYTES, BATCH_MESSAGES, SCHEMA
from headrace.services.pubsub.replies import read_messages

#: A parcel is closed once it holds this much, which is enough to make Beam's cost for each element small.
PARCEL_BYTES = 16_000
#: In each window, a process sends this much to one shard before it uses the next.
SHARD_BYTES = 256_000

#: A parcel is a list in MessagePack, in which each serialised message is followed by its element's timestamp.
_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


class _Sent:
    """The bytes that this process has sent in the current window. If two threads race, a parcel goes uncounted."""

    window = 0
    size = 0


_sent = _Sent()


@beam.typehints.with_input_types(bytes)
@beam.typehints.with_output_types(tuple[int, bytes])
class Wrap(beam.DoFn):
    """Wraps messages in parcels, and addresses each to a shard.

    Each shard that gets anything in a window makes an archive object, so a quiet topic uses only one. The clock decides
    which, so that all workers choose the same, and so that a shard which is stuck does not get every window.
    """

    def __init__(self, window: timedelta, shards: int) -> None:
        super().__init__()
        self._seconds, self._shards = window.total_seconds(), shards
        self._windows = (GlobalWindow(),)

    def start_bundle(self) -> None:
        self._contents: list[bytes | int] = []
        self._size = 0

    def process(self, serialized: bytes, timestamp: Any = beam.DoFn.TimestampParam) -> Sequence[Any]:
        if not self._contents:
            self._timestamp = timestamp
        self._contents += serialized, timestamp.micros
        self._size += len(serialized)
        if self._size < PARCEL_BYTES:
            return ()
        full = self.finish_bundle()
        self.start_bundle()
        return full

    def finish_bundle(self) -> Sequence[Any]:
        if not self._contents:
            return ()
        if (window := int(time.time() / self._seconds)) != _sent.window:
            _sent.window, _sent.size = window, 0
        shard = (window + _sent.size // SHARD_BYTES) % self._shards
        _sent.size += self._size
        return [WindowedValue((shard, _pack(self._contents)), self._timestamp, self._windows)]


def unwrap(group: tuple[int, Iterable[bytes]]) -> Iterator[pa.Table]:
    """The messages of a shard's parcels in batches, of which only one is in memory at a time."""
    contents: list[Any] = []
    size = 0
    for parcel in group[1]:
        contents += _unpack(parcel)
        size += len(parcel)
        if len(contents) >= 2 * BATCH_MESSAGES or size >= BATCH_BYTES:
            yield to_messages(contents[::2], contents[1::2])
            contents, size = [], 0
    if contents:
        yield to_messages(contents[::2], contents[1::2])


def to_messages(serialized: list[bytes], stamps: list[int]) -> pa.Table:
    """Parse serialised PubsubMessages into a batch. `stamps` are their elements' timestamps, in microseconds.

    Dataflow does not promise that a message holds its id or its publish time. A missing time is taken from the stamp.
    A missing id is replaced by a hash of the message, which is the same when a bundle is retried.
    """
    batch = read_messages(serialized)
    ids, times = batch["message_id"], batch["publish_time"].cast(pa.int64()).to_numpy()
    if pc.any(pc.equal(ids, "")).as_py():
        ids = [given or xxhash.xxh3_128_hexdigest(raw) for given, raw in zip(ids.to_pylist(), serialized, strict=True)]
    return pa.table([batch["data"], batch["attributes"], ids, np.where(times, times, stamps)], schema=SCHEMA)
