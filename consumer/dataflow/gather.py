"""On Dataflow messages arrive one at a time. This is the only step that sees them so: keep it light."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from operator import attrgetter
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import xxhash
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Timestamp
from google.pubsub_v1.types import PubsubMessage

from headrace.messages import BATCH_BYTES, BATCH_MESSAGES, SCHEMA
from headrace.pubsub.wire import Field, merging_class

_TIME = {"seconds": Field.TYPE_INT64, "nanos": Field.TYPE_INT32}
_Columns = merging_class({"data": Field.TYPE_BYTES, "pairs": Field.TYPE_BYTES, "ids": Field.TYPE_BYTES, "time": _TIME})


def to_messages(serialized: list[bytes], stamps: list[int]) -> pa.Table:
    """Dataflow promises neither an id nor a publish time inside the protobuf, but stamps the element with the time.

    Without an id, a hash of the message stands in: it is the same for a retried bundle.
    """
    count, merged = len(serialized), _Columns.FromString(b"".join(serialized))
    each = cache(lambda: list(map(PubsubMessage.pb().FromString, serialized)))

    def column(values: Any, path: str, absent: Any) -> list[Any]:
        """Message by message only if some have the field and others do not."""
        if not values:
            return [absent] * count
        return values[:] if len(values) == count else list(map(attrgetter(path), each()))

    ids = column(merged.ids, "message_id", "")
    if not all(ids):
        ids = [given or xxhash.xxh3_128_hexdigest(raw) for given, raw in zip(ids, serialized, strict=True)]
    seconds = np.array(column(merged.time.seconds, "publish_time.seconds", 0), np.int64)
    nanos = np.array(column(merged.time.nanos, "publish_time.nanos", 0), np.int64)
    times = np.where(seconds, seconds * 1_000_000 + nanos // 1_000, stamps)
    attributes = [_attributes(message) for message in each()] if merged.pairs else pa.nulls(count, pa.string())
    return pa.table([column(merged.data, "data", b""), attributes, ids, times], schema=SCHEMA)


def _attributes(message: Any) -> str | None:
    return json.dumps(dict(found), ensure_ascii=False, sort_keys=True) if (found := message.attributes) else None


@dataclass(slots=True)
class _Pile:
    serialized: list[bytes] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)


@beam.typehints.with_input_types(bytes)
@beam.typehints.with_output_types(pa.Table)
class Gather(beam.DoFn):
    """Makes a batch of each bundle's messages for each window, stamped so that it falls in that window."""

    def __init__(self, window: timedelta) -> None:
        super().__init__()
        self._window_micros = window // timedelta(microseconds=1)

    def start_bundle(self) -> None:
        self._piles: defaultdict[int, _Pile] = defaultdict(_Pile)
        self._count = self._bytes = 0

    def process(self, serialized: bytes, timestamp: Any = beam.DoFn.TimestampParam) -> list[Any] | None:
        stamp = timestamp.micros
        pile = self._piles[stamp // self._window_micros]
        pile.serialized.append(serialized)
        pile.stamps.append(stamp)
        self._count += 1
        self._bytes += len(serialized)
        if self._count < BATCH_MESSAGES and self._bytes < BATCH_BYTES:
            return None
        return list(self.finish_bundle())

    def finish_bundle(self) -> Iterator[Any]:
        piles = self._piles.values()
        self.start_bundle()
        for pile in piles:
            batch = to_messages(pile.serialized, pile.stamps)
            yield GlobalWindows.windowed_value(batch, timestamp=Timestamp(micros=max(pile.stamps)))
