"""A topic's messages on disk, stored just as a pull returns them.

Each message has a position, which serves as its message id and its ack id. A log's first position is the time of its
creation in microseconds, so that a topic that is deleted and made again does not repeat an id. Positions are
consecutive, except for the gaps that damage to the files, or the removal of acknowledged messages, has left.

The log is a series of files called segments, each named for its first position. A segment starts with an empty block,
which carries the position and the last publish time over from the segment before. It then has one block of messages for
each publish request.
"""

import struct
import time
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from headrace.errors import ServiceError
from headrace.infra.local.broker.journal import HighWaterMark, Journal, recover
from headrace.infra.local.broker.ledger import Range
from headrace.services.pubsub.wire import field_header

SEGMENT_BYTES = 16_000_000
#: Once all of the newest segment is acknowledged it is replaced by an empty one, unless it is smaller than this.
WORTH_FREEING_BYTES = 256_000
OPEN_SEGMENTS = 4

#: A block starts with its first position, its count of messages and its last publish time. The count + 1 offsets of
#: the messages follow as int32, and then the messages.
_BLOCK = struct.Struct("<qqq")
_STAMP_BYTES = 12


class _Segment:
    def __init__(self, path: Path, start: int) -> None:
        self._firsts, self._ends, self._offsets = array("q"), array("q"), array("q")
        self.end, self.last_micros = start, 0
        blocks, self.damaged = recover(path)
        for offset, block in blocks:
            self._index(offset, block)
        self.journal = Journal(path)

    def spans(self) -> Iterator[Range]:
        return zip(self._firsts, self._ends, strict=True)

    def append(self, block: bytes) -> None:
        self._index(self.journal.append(block, sync=True), block)

    def read(self, start: int, stop: int, max_bytes: int) -> tuple[bytes, int]:
        block = bisect_right(self._firsts, start) - 1
        if block < 0 or start >= self._ends[block]:
            raise ServiceError(
                f"{self.journal.path} was damaged while the local broker ran. Run `headrace down` and `headrace up`."
            )
        first, end, table = self._firsts[block], self._ends[block], self._offsets[block] + _BLOCK.size
        wanted = min(stop, end) - start
        bounds = struct.unpack(f"<{wanted + 1}i", self.journal.read(table + 4 * (start - first), 4 * (wanted + 1)))
        count = max(1, bisect_right(bounds, bounds[0] + max_bytes) - 1)
        return self.journal.read(table + 4 * (end - first + 1) + bounds[0], bounds[count] - bounds[0]), count

    def block(self, start: int, stop: int) -> bytes:
        """A block of these messages, which are all in one of the segment's own."""
        head = _BLOCK.pack(start, stop - start, self.last_micros)
        if start == stop:
            return head
        place = bisect_right(self._firsts, start) - 1
        table = self._offsets[place] + _BLOCK.size + 4 * (start - self._firsts[place])
        bounds = np.frombuffer(self.journal.read(table, 4 * (stop - start + 1)), "<i4")
        return head + (bounds - bounds[0]).tobytes() + self.read(start, stop, int(bounds[-1]))[0]

    def _index(self, offset: int, block: bytes | memoryview) -> None:
        first, count, self.last_micros = _BLOCK.unpack_from(block)
        self.end = first + count
        self._firsts.append(first)
        self._ends.append(self.end)
        self._offsets.append(offset)


class Log:
    """Only a few segments are open at a time, so a backlog takes disk but no memory. The class is not thread-safe."""

    def __init__(self, folder: Path, name: str, reached: int = 0) -> None:
        """Check every segment. `reached` is a position that the subscriptions know the log to have reached."""
        self._folder, self._name = folder, name
        self._starts = sorted(int(path.suffixes[0][1:]) for path in folder.glob(f"{name}.*.log"))
        self._older: dict[int, _Segment] = {}
        self._mark = HighWaterMark(folder / f"{name}.mark")
        #: Whether messages were found to be lost when the log was opened.
        self.damaged = not self._starts
        #: The ranges before `end` that held no message when the log was opened.
        self.gaps: list[Range] = []
        end = last_micros = 0
        for start in self._starts:
            segment = _Segment(self._path(start), start)
            segment.journal.close()
            for first, stop in (start, start), *segment.spans():
                self.gaps += [(end, first)] * (end < first)
                end = stop
            self.damaged |= segment.damaged
            last_micros = max(last_micros, segment.last_micros)

        reached = max(reached, self._mark.read())
        self.damaged |= end < reached
        if self.damaged:
            # The lost messages' ids must not be used again, and it may be unknown how many there were. The clock is
            # past them all, since a topic takes fewer than one message a microsecond.
            start = max(end + 1, reached, _now_micros())
            _create_segment(self._path(start), start, last_micros)
            self._starts.append(start)
            self.gaps.append((end, start))
        self._newest = _Segment(self._path(self._starts[-1]), self._starts[-1])
        self._mark.write(self.end)

    @classmethod
    def create(cls, folder: Path, name: str) -> "Log":
        start = _now_micros()
        _create_segment(folder / f"{name}.{start}.log", start, 0)
        return cls(folder, name)

    @property
    def start(self) -> int:
        return self._starts[0]

    @property
    def end(self) -> int:
        return self._newest.end

    def append(self, bodies: list[bytes]) -> list[bytes]:
        """Store serialised PubsubMessages that lack an id and a publish time, and return their ids."""
        if self._newest.journal.size > SEGMENT_BYTES:
            self._roll()
        micros = max(_now_micros(), self._newest.last_micros + 1) + np.arange(len(bodies))
        ids = [b"%d" % position for position in range(self.end, self.end + len(bodies))]
        entries = _received_messages(bodies, ids, micros)
        bounds = struct.pack(f"<{len(bodies) + 1}i", *accumulate(map(len, entries), initial=0))
        self._newest.append(b"".join([_BLOCK.pack(self.end, len(bodies), micros[-1]), bounds, *entries]))
        self._mark.write(self.end)
        return ids

    def read(self, start: int, stop: int, max_bytes: int) -> tuple[bytes, int]:
        """The first messages of a range, and their count. It gives at least one message, however large that is."""
        first = self._starts[bisect_right(self._starts, start) - 1]
        if first == self._starts[-1]:
            return self._newest.read(start, stop, max_bytes)
        segment = self._older.pop(first, None) or _Segment(self._path(first), first)
        self._remember(first, segment)
        return segment.read(start, stop, max_bytes)

    def free_before(self, position: int) -> None:
        """Delete the segments before `position`. The oldest goes first and the newest stays, in case of a crash."""
        if position >= self.end and self._newest.journal.size > WORTH_FREEING_BYTES:
            self._roll()
        while len(self._starts) > 1 and self._starts[1] <= position:
            self._path(self.start).unlink()
            if segment := self._older.pop(self._starts.pop(0), None):
                segment.journal.close()

    def keep_only(self, awaited: Callable[[Range], list[Range]]) -> None:
        """Write the closed log again with only the awaited parts of each range, so that no other byte stays on disk."""
        for start in self._starts:
            segment = _Segment(self._path(start), start)
            spans = [(first, end) for first, end in segment.spans() if first < end]
            if (kept := [part for span in spans for part in awaited(span)]) != spans:
                if not kept or kept[-1][1] < segment.end:
                    kept.append((segment.end, segment.end))  # An empty block carries the position that was reached.
                blocks = [segment.block(*span) for span in [(start, start), *kept]]
                Journal.create(segment.journal.path, *blocks).close()
            segment.journal.close()

    def reopened(self) -> "Log":
        return Log(self._folder, self._name)

    def close(self) -> None:
        for segment in self._newest, *self._older.values():
            segment.journal.close()
        self._mark.close()

    def _roll(self) -> None:
        start, full = self.end, self._newest
        _create_segment(self._path(start), start, full.last_micros)
        self._newest = _Segment(self._path(start), start)
        self._remember(self._starts[-1], full)
        self._starts.append(start)

    def _remember(self, start: int, segment: _Segment) -> None:
        self._older[start] = segment
        if len(self._older) > OPEN_SEGMENTS:
            self._older.pop(next(iter(self._older))).journal.close()

    def _path(self, start: int) -> Path:
        return self._folder / f"{self._name}.{start}.log"


def _now_micros() -> int:
    return time.time_ns() // 1_000


def _create_segment(path: Path, start: int, last_micros: int) -> None:
    Journal.create(path, _BLOCK.pack(start, 0, last_micros)).close()


def _received_messages(bodies: list[bytes], ids: list[bytes], micros: np.ndarray) -> list[bytes]:
    """Each message as a `received_messages` field, which PullResponse and StreamingPullResponse share."""
    return [
        _template(len(body), len(position)) % (position, body, position, stamp)
        for body, position, stamp in zip(bodies, ids, _timestamps(micros), strict=True)
    ]


@lru_cache(maxsize=16_384)
def _template(body_bytes: int, id_bytes: int) -> bytes:
    """The headers around an ack id, a body, a message id and a publish time of these sizes."""
    ack_id, message_id, stamp = field_header(1, id_bytes), field_header(3, id_bytes), field_header(4, _STAMP_BYTES)
    message_bytes = body_bytes + len(message_id) + id_bytes + len(stamp) + _STAMP_BYTES
    message = field_header(2, message_bytes)
    received = field_header(1, len(ack_id) + id_bytes + len(message) + message_bytes)
    return b"".join(header.replace(b"%", b"%%") + b"%b" for header in (received + ack_id, message, message_id, stamp))


def _timestamps(micros: np.ndarray) -> list[bytes]:
    """Serialised Timestamps of equal length: seconds and then nanos, each a tag and a varint padded to five bytes."""
    numbers = np.stack([micros // 1_000_000, micros % 1_000_000 * 1_000], axis=1)
    stamps = np.empty((len(micros), 2, 6), np.uint8)
    stamps[:, :, 0] = 0x08, 0x10
    stamps[:, :, 1:] = numbers[:, :, None] >> np.arange(0, 35, 7) & 0x7F
    stamps[:, :, 1:5] |= 0x80
    return np.frombuffer(stamps, f"V{_STAMP_BYTES}").tolist()
