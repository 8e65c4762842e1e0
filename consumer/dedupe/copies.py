"""Deciding which copy of an event wins.

Rows that are at hand are compared exactly. Of a row written earlier only a summary of 36 bytes is left, which cannot
always tell. In that case the new row is written too, and the view decides.
"""

from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

#: A summary has this as its `minor` when nothing is known about its order beyond `major`.
UNKNOWN = 0
#: Giving this as the column to keep the latest of stands for `keep: last`.
LAST = "_publish_time"
_LOWEST, _HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
#: Multiplying by this odd number spreads a small number over all 64 bits.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_TEXT_BYTES = 7


class Copies(NamedTuple):
    """Summaries of rows, as columns. Of two copies of an event, the one with the lower (major, minor) wins."""

    #: These two identify the event. They are the halves of its 128-bit key, with its day mixed into `high`.
    high: np.ndarray
    low: np.ndarray
    #: With `keep: first`, these are the publish time and the message id, and with `keep: last` the same in reverse
    #: order. With `keep: {latest: column}`, they are that column's value, in reverse order, and the publish time.
    major: np.ndarray
    minor: np.ndarray
    #: A hash of the message's id and publish time, which tells a redelivery from another message.
    message: np.ndarray

    def take(self, rows: np.ndarray) -> "Copies":
        return Copies(*(column[rows] for column in self))


COLUMN_TYPES = (np.uint64, np.uint64, np.int64, np.int64, np.uint32)


def key_words(rows: pa.Table) -> np.ndarray:
    """Each row's key, as two 64-bit words."""
    keys = rows["_key"].combine_chunks().cast(pa.binary(16))
    return np.frombuffer(keys.buffers()[1], "<u8", 2 * len(keys), 16 * keys.offset).reshape(-1, 2)


def summarize(rows: pa.Table, keep: str | None) -> Copies:
    words = key_words(rows)
    days = rows["event_date"].cast(pa.int32()).to_numpy().astype(np.uint64)
    published = rows["_publish_time"].cast(pa.int64()).to_numpy()
    ids = rows["_message_id"].combine_chunks()
    numbers = _id_numbers(ids)
    if keep is None:
        major, minor = published, numbers
    elif keep == LAST:
        major, minor = -published, -numbers
    else:
        keys, exact = _sort_keys(rows[keep].combine_chunks())
        major, minor = ~keys, np.where(exact, published, UNKNOWN)
    identity = numbers.astype(np.uint64)
    if (others := np.flatnonzero(numbers == UNKNOWN)).size:
        identity[others] = [crc32(text) for text in ids.take(others).cast(pa.binary()).to_pylist()]
    message = ((identity * _SPREAD + published.astype(np.uint64)) * _SPREAD >> np.uint64(32)).astype(np.uint32)
    return Copies(words[:, 0] ^ (days * _SPREAD), words[:, 1], major, minor, message)


def _id_numbers(ids: pa.Array) -> np.ndarray:
    """Numbers that sort like Pub/Sub's ids, which are digits: by length, then by value. Others are UNKNOWN."""
    lengths = pc.binary_length(ids).to_numpy()
    digits = pc.ascii_is_decimal(ids).to_numpy(zero_copy_only=False) & (lengths <= 18)
    values = (ids if digits.all() else pc.if_else(digits, ids, "0")).cast(pa.int64()).to_numpy()
    return np.where(digits, values + 10 ** np.minimum(lengths, 18).astype(np.int64), UNKNOWN)


def _sort_keys(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Map the values to integers in the same order, with nulls lowest, and say which of the integers are exact.

    Different values may share an integer, as long texts with the same start do. Such an integer is not exact.
    """
    nulls = values.is_null().to_numpy(zero_copy_only=False)
    if pa.types.is_string(values.type) or pa.types.is_binary(values.type):
        keys, exact = _text_sort_keys(values.cast(pa.binary()).fill_null(b""))
    elif pa.types.is_decimal(values.type):
        words = np.frombuffer(values.buffers()[1], "<i8", 2 * len(values), 16 * values.offset).reshape(-1, 2)
        exact = words[:, 1] == words[:, 0] >> 63
        keys = np.where(exact, words[:, 0], np.where(words[:, 1] < 0, _LOWEST, _HIGHEST))
    elif pa.types.is_floating(values.type):
        bits = (values.fill_null(0.0).to_numpy() + 0.0).view(np.int64)
        keys, exact = np.where(bits < 0, bits ^ _HIGHEST, bits), ~nulls
    else:
        whole = values.cast(pa.int32()) if pa.types.is_date(values.type) else values
        keys, exact = whole.cast(pa.int64()).fill_null(0).to_numpy(), ~nulls
    return np.where(nulls, _LOWEST, keys), nulls | (exact & (keys != _LOWEST))


def _text_sort_keys(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.minimum(pc.binary_length(texts).to_numpy(), _TEXT_BYTES + 1)
    starts = pc.binary_slice(texts, 0, _TEXT_BYTES).to_numpy(zero_copy_only=False).astype("S8")
    return (starts.view(">u8") >> np.uint64(1)).astype(np.int64) + lengths, lengths <= _TEXT_BYTES


def may_beat(new: Copies, old: Copies) -> np.ndarray:
    """For each pair, whether `new` beats `old`. If the summaries cannot tell, any other message is said to."""
    doubt = (new.minor == UNKNOWN) | (old.minor == UNKNOWN) | (new.minor == old.minor)
    on_tie = np.where(doubt, new.message != old.message, new.minor < old.minor)
    return np.where(new.major == old.major, on_tie, new.major < old.major)


def rank(rows: pa.Table, copies: Copies, keep: str | None) -> np.ndarray:
    """The rows' indexes, sorted by event, and within an event from the best copy to the worst."""
    order = np.argsort(copies.high)
    same = np.diff(copies.high[order]) == 0
    contested = np.flatnonzero(np.append(same, False) | np.append(False, same))
    if contested.size:
        rivals = order[contested]
        ids = rows["_message_id"].take(rivals)
        columns = {"high": copies.high[rivals], "low": copies.low[rivals]}
        if keep is not None:
            columns["keep"] = rows[keep].take(rivals)
        columns |= {"published": rows["_publish_time"].take(rivals), "length": pc.utf8_length(ids), "id": ids}
        descending = ("keep", "length", "id") if keep == LAST else ("keep",)
        by = [(name, "descending" if name in descending else "ascending") for name in columns]
        order[contested] = rivals[pc.sort_indices(pa.table(columns), by).to_numpy()]
    return order


def starts_event(copies: Copies) -> np.ndarray:
    """For copies that are sorted by event, whether each is the first of its event."""
    starts = np.ones(len(copies.high), bool)
    starts[1:] = (copies.high[1:] != copies.high[:-1]) | (copies.low[1:] != copies.low[:-1])
    return starts
