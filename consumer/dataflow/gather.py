"""Gathering messages, which Dataflow delivers one at a time, into batches.

This is the only step that runs once for each message, so it must do as little as it can.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Timestamp

from headrace.messages import BATCH_BYTES, BATCH_MESSAGES, SCHEMA
from headrace.pubsub.replies import read_messages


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


@dataclass(slots=True)
class _Gathered:
    serialized: list[bytes] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)


@beam.typehints.with_input_types(bytes)
@beam.typehints.with_output_types(pa.Table)
class Gather(beam.DoFn):
    """Makes one batch for each window that a bundle's messages fall in, with a timestamp inside that window."""

    def __init__(self, window: timedelta) -> None:
        super().__init__()
        self._window_micros = window // timedelta(microseconds=1)

    def start_bundle(self) -> None:
        self._windows: defaultdict[int, _Gathered] = defaultdict(_Gathered)
        self._count = self._bytes = 0

    def process(self, serialized: bytes, timestamp: Any = beam.DoFn.TimestampParam) -> list[Any] | None:
        stamp = timestamp.micros
        gathered = self._windows[stamp // self._window_micros]
        gathered.serialized.append(serialized)
        gathered.stamps.append(stamp)
        self._count += 1
        self._bytes += len(serialized)
        if self._count < BATCH_MESSAGES and self._bytes < BATCH_BYTES:
            return None
        return list(self.finish_bundle())

    def finish_bundle(self) -> Iterator[Any]:
        windows = self._windows.values()
        self.start_bundle()
        for gathered in windows:
            batch = to_messages(gathered.serialized, gathered.stamps)
            yield GlobalWindows.windowed_value(batch, timestamp=Timestamp(micros=max(gathered.stamps)))
