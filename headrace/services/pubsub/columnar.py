"""Finding the fields of many serialised protobuf messages at once.

Protobuf's own parser makes a Python object of each value, which costs more than decoding the event does. This reads the
first field of every message in one step of NumPy, then the second of each, and so on.
"""

from collections import defaultdict
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

#: The wire type of a field that has a length, and the sizes of those that have a fixed one.
_SIZED = 2
_FIXED_BYTES = {1: 8, 5: 4}


class _Found(NamedTuple):
    """The occurrences of one field."""

    owners: np.ndarray
    #: The value if the field is an integer, and otherwise the length of its bytes, which end at the stop.
    values: np.ndarray
    stops: np.ndarray


class Fields:
    """The fields of the messages that lie in `wire` between these starts and stops, which are in order."""

    def __init__(self, wire: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
        self._wire, self._count = wire, len(starts)
        self._found: dict[int, list[_Found]] = defaultdict(list)
        owners, places = np.arange(len(starts)), starts
        while True:
            if not (unread := places < stops).all():
                owners, places, stops = owners[unread], places[unread], stops[unread]
            if not len(owners):
                break
            tags, after_tag = _varints(wire, places)
            values, places = _varints(wire, after_tag)
            alike = tags.min() == tags.max()
            for tag in [tags[0]] if alike else np.unique(tags):
                these = slice(None) if alike else tags == tag
                if tag & 7 == _SIZED:
                    places[these] += values[these]
                elif tag & 7 in _FIXED_BYTES:
                    places[these] = after_tag[these] + _FIXED_BYTES[tag & 7]
                self._found[tag >> 3].append(_Found(owners[these], values[these], places[these]))

    @classmethod
    def of(cls, serialized: list[bytes]) -> Self:
        sizes = np.fromiter(map(len, serialized), np.int64, len(serialized))
        stops = sizes.cumsum()
        return cls(np.frombuffer(b"".join(serialized), np.uint8), stops - sizes, stops)

    def inside(self, number: int) -> tuple[np.ndarray, "Fields"]:
        """For a field that holds messages: the owner of each occurrence, and their own fields."""
        owners, sizes, stops = np.concatenate([np.zeros((3, 0), np.int64), *self._found[number]], axis=1)
        order = np.argsort(stops, kind="stable")
        return owners[order], Fields(self._wire, (stops - sizes)[order], stops[order])

    def numbers(self, number: int) -> np.ndarray:
        """This field of each message, or 0. As in protobuf, the last occurrence counts."""
        values = np.zeros(self._count, np.int64)
        for found in self._found[number]:
            values[found.owners] = found.values
        return values

    def blobs(self, number: int) -> pa.Array:
        """This field of each message, or no bytes."""
        offsets = np.zeros((self._count, 2), np.int32)
        for found in self._found[number]:
            offsets[found.owners, 0], offsets[found.owners, 1] = found.stops - found.values, found.stops
        # Every second value of this array is a field, and the others are what lies between them.
        buffers = [None, pa.py_buffer(np.maximum.accumulate(offsets.ravel())), pa.py_buffer(self._wire)]
        return pa.Array.from_buffers(pa.binary(), offsets.size - 1, buffers).take(np.arange(0, offsets.size, 2))

    def texts(self, number: int) -> pa.Array:
        return self.blobs(number).cast(pa.string())


def _varints(wire: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The integer that starts at each of these places, and the place after it."""
    byte = wire.take(places, mode="clip")
    values, places = (byte & 0x7F).astype(np.int64), places + 1
    for shift in range(7, 70, 7):
        if not (goes_on := byte > 0x7F).any():
            break
        byte = wire.take(places, mode="clip") * goes_on
        values |= (byte & 0x7F).astype(np.int64) << shift
        places += goes_on
    return values, places
