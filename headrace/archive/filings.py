"""Filing whole messages under the days of their records.

A message whose records fall on two days is stored under both. Each of these filings says which records it owns, as a
text with a `1` or a `0` for each: `110` under one day and `001` under the next. A null owns them all. If a changed
schema later finds more records, they go with the last.

A `2` is a record that the filing owned until it moved to another day. So a day keeps a filing of a message that has
moved away, by which its rebuild hides the rows that the stream wrote there, and tells a move from a loss.
"""

from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa

OWNED = pa.field("owned", pa.string())
NEVER_HERE, HERE, MOVED_AWAY = 0, 1, 2


class Filings(NamedTuple):
    """One entry for each filing. These are the arguments of `Archive.write` that follow the messages."""

    days: pa.Array
    dated: np.ndarray
    #: The row of the filing's message, and the records that it owns.
    rows: np.ndarray
    owned: pa.Array

    def where(self, wanted: np.ndarray) -> "Filings":
        return Filings(self.days.filter(wanted), self.dated[wanted], self.rows[wanted], self.owned.filter(wanted))


def places(days: pa.Array, dated: np.ndarray) -> np.ndarray:
    """A number for each folder that a record can be filed in. It takes under 32 bits and is never negative."""
    return (days.cast(pa.int32()).to_numpy().astype(np.int64) + 2**22) * 2 + dated


def claims(batch: pa.Table, parents: np.ndarray) -> np.ndarray:
    """For each record of archived messages, its digit in its filing. `parents` has each record's row, in order."""
    digits = np.full(len(parents), HERE, np.uint8)
    if OWNED.name in batch.column_names:
        partly = np.flatnonzero(batch[OWNED.name].is_valid().to_numpy())
        for row, text in zip(partly, batch[OWNED.name].take(partly).to_pylist(), strict=True):
            start, stop = np.searchsorted(parents, [row, row + 1])
            digits[start:stop] = np.frombuffer(text.encode(), np.uint8).take(np.arange(stop - start), mode="clip") & 3
    return digits


def owned(batch: pa.Table, parents: np.ndarray) -> np.ndarray:
    """For each record of archived messages, whether its filing owns it."""
    return claims(batch, parents) == HERE


def as_text(digits: np.ndarray) -> str:
    return (digits.astype(np.uint8) | ord("0")).tobytes().decode()


def of_records(
    parents: np.ndarray,
    days: pa.Array,
    dated: np.ndarray,
    chosen: np.ndarray | None = None,
    left: tuple[date, np.ndarray] | None = None,
) -> Filings:
    """The filings for the `chosen` records, or for all.

    `left` is a day under which every message gets a filing, if only an empty one, and the records that have left it.
    """
    if chosen is None and left is None and len(parents) == (parents[-1] + 1 if len(parents) else 0):
        return Filings(days, dated, parents, pa.nulls(len(parents), OWNED.type))
    chosen = np.ones(len(parents), bool) if chosen is None else chosen
    each = parents.astype(np.int64) << 32 | places(days, dated)
    kept_behind = np.unique(parents) << 32 | places(pa.array(left[:1]), np.ones(1, bool)) if left else each[:0]
    filings = np.union1d(each[chosen], kept_behind)
    rows, place = filings >> 32, filings & 2**32 - 1
    starts, stops = np.searchsorted(parents, rows), np.searchsorted(parents, rows, side="right")
    sizes = np.bincount(np.searchsorted(filings, each[chosen]), minlength=len(filings))
    texts: list[str | None] = [None] * len(filings)
    is_behind = np.isin(filings, kept_behind)
    for index in np.flatnonzero(sizes < stops - starts):
        records = slice(starts[index], stops[index])
        here = chosen[records] & (each[records] == filings[index])
        texts[index] = as_text(np.where(left[1][records], MOVED_AWAY, here) if left and is_behind[index] else here)
    filed_days = pa.array((place // 2 - 2**22).astype(np.int32)).cast(pa.date32())
    return Filings(filed_days, place % 2 == 1, rows, pa.array(texts, OWNED.type))
