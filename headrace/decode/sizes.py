"""How large messages become once they are decoded. A few bytes can stand for a wide row, or for a long list of them.

`Estimator` says so beforehand, to cut batches. `Budget` counts while a batch is decoded, and stops it in time.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits, messages, schema
from headrace.decode import paths
from headrace.spec import Column
from headrace.spec.formats import JSON_TEXT

#: What it takes to hold the place of one value while it is read, however small its type is.
_SLOT_BYTES = 8
_COUNTED_AT_ONCE = 1_000_000
_TEXT_TYPES = ("STRING", "BYTES", "JSON")


class OverBudget(Exception):
    """The batch decodes to more than limits.DECODED_BYTES."""


class Budget:
    def __init__(self, limit: float = limits.DECODED_BYTES) -> None:
        self._limit = limit
        self.spent = 0

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > self._limit:
            raise OverBudget


def least_bytes(column: Column) -> int:
    """The bytes that the column takes in every row, even when it is null."""
    if column.repeated or column.type in _TEXT_TYPES:
        return 4
    if column.fields:
        return sum(map(least_bytes, column.fields.values()))
    return (schema.ARROW_TYPES[column.type].bit_width + 7) // 8


def text_bytes(values: pa.Array) -> int:
    if not (pa.types.is_string(values.type) or pa.types.is_binary(values.type)) or not len(values):
        return 0
    offsets = np.frombuffer(values.buffers()[1], np.int32)
    return int(offsets[values.offset + len(values)] - offsets[values.offset])


def working_bytes(column: Column) -> int:
    """The bytes that it takes to read the column in one row, apart from any text or elements."""
    own = _SLOT_BYTES * max(1, len(column.sources)) + len(column.default or "")
    if column.fields and not column.repeated:
        return own + sum(map(working_bytes, column.fields.values()))
    return max(own, least_bytes(column))


def occurrences(data: pa.ChunkedArray, text: str) -> np.ndarray:
    """How often each value holds the text. For one character, NumPy is several times as fast as Arrow."""
    if len(text) > 1 or not data.nbytes:
        return pc.count_substring(data, text).to_numpy().astype(np.int64)
    counts = [np.zeros(0, np.int64)]
    for chunk in filter(len, data.chunks):
        offsets = np.frombuffer(chunk.buffers()[1], np.int32)[chunk.offset :][: len(chunk) + 1]
        codes = np.frombuffer(chunk.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
        before = np.zeros(len(offsets), np.int64)
        for start in range(0, len(codes), _COUNTED_AT_ONCE):
            if len(places := np.flatnonzero(codes[start : start + _COUNTED_AT_ONCE] == ord(text))):
                before += np.searchsorted(places, offsets - offsets[0] - start)
        counts.append(np.diff(before))
    return np.concatenate(counts)


class Estimator:
    """An upper estimate of each message's decoded size, made without parsing it."""

    def __init__(self, columns: Mapping[str, Column], added_bytes: int = 0) -> None:
        """`added_bytes` is the most that a row gains besides these columns."""
        self.row_bytes = added_bytes + sum(map(working_bytes, columns.values()))
        self._reads_attributes = any(column.attribute or column.meta for column in columns.values())
        self._copies = _most_copies(columns)
        #: For each text that can start a list's element, the size of the widest such element.
        self._element_bytes: Counter[str] = Counter()
        nested = list(_nested(columns))
        # JSON inside a string may spell its punctuation as escapes.
        escapes = ["\\u00"] if any(column.format == JSON_TEXT for _, column in nested) else []
        widths: Counter[tuple[str, str]] = Counter()  # Several columns may read one list, so their widths add up.
        for name, column in nested:
            for start in [*("{" if column.fields else "[,"), *escapes] if column.repeated else []:
                source = (column.sources or [name])[0].casefold()
                widths[source, start] += working_bytes(column.model_copy(update={"repeated": False}))
                self._element_bytes[start] = max(self._element_bytes[start], widths[source, start])

    def size_of(self, length: int, objects: int, split: bool) -> int:
        """The estimate for JSON of this length that holds this many objects, each of which may be a record."""
        each = max(self.row_bytes if split else 0, *self._element_bytes.values(), 0)
        return self.row_bytes + self._copies * length + objects * each

    def sizes(self, batch: pa.Table) -> np.ndarray:
        data = batch["data"]
        sizes = self.row_bytes + self._copies * pc.binary_length(data).to_numpy().astype(np.int64)
        if self._reads_attributes:
            sizes += pc.binary_length(batch["attributes"]).fill_null(0).to_numpy()
        for start, width in self._element_bytes.items():
            sizes += width * occurrences(data, start)
        return sizes

    def batches(self, batch: pa.Table) -> Iterator[pa.Table]:
        """Slices that each decode within the limit. A message that may not is alone in its slice."""
        return messages.split(batch, self.sizes(batch), messages.BATCH_MESSAGES, limits.DECODED_BYTES)

    def sample(self, batch: pa.Table) -> pa.Table:
        """As many of the first messages as decode within the limit together, leaving out any that is over it alone."""
        sizes = self.sizes(batch)
        small = sizes <= limits.DECODED_BYTES
        return batch.filter(small & (np.cumsum(sizes * small) <= limits.DECODED_BYTES))


def _nested(columns: Mapping[str, Column]) -> Iterator[tuple[str, Column]]:
    for name, column in columns.items():
        yield name, column
        yield from _nested(column.fields)


def _most_copies(columns: Mapping[str, Column]) -> int:
    """The most columns that can each hold the same text of a message. An `expr` is taken to copy what it names."""
    places: dict[str, list[tuple[str, ...]]] = {}
    for name, column in columns.items():
        if not column.expr or column.names_itself(name):
            places[name.lower()] = list(_text_places(name, column))
        if column.expr and column.type in _TEXT_TYPES:
            named = set(re.findall(r"\w+", column.expr.lower())) & places.keys()
            places[name.lower()] = list({place for other in named for place in places[other]})
    readers = Counter(place for found in places.values() for place in found)
    return max((sum(readers[place[: end + 1]] for end in range(len(place))) for place in readers), default=1)


def _text_places(name: str, column: Column) -> Iterator[tuple[str, ...]]:
    """Where in a message the column, or each field of it, finds text to keep."""
    own = [tuple(paths.names(source.casefold())) for source in column.sources or [name]]
    if column.type in _TEXT_TYPES:
        yield from set(own)
    # Fallback names at every level would multiply, so a RECORD counts under its first name only.
    for child in column.fields.items():
        yield from (own[0] + below for below in _text_places(*child))
