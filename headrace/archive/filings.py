"""Filing whole messages under the days of their records.

A message whose records fall on two days is stored under both. Each of these filings says which records it owns, as a
text with a `1` or a `0` for each: `110` under one day and `001` under the next. A null owns them all. If a changed
schema later finds more records, they go with the last.

Version 0.2 also wrote a `2`, for a record that it had moved to another day. The filing does not own that either.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

OWNED = pa.field("owned", pa.string())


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


def owned(batch: pa.Table, parents: np.ndarray) -> np.ndarray:
    """For each record of archived messages, whether its filing owns it. `parents` has each record's row, in order."""
    found = np.ones(len(parents), bool)
    if OWNED.name in batch.column_names:
        partly = np.flatnonzero(batch[OWNED.name].is_valid().to_numpy())
        for row, text in zip(partly, batch[OWNED.name].take(partly).to_pylist(), strict=True):
            start, stop = np.searchsorted(parents, [row, row + 1])
            digits = np.frombuffer(text.encode(), np.uint8).take(np.arange(stop - start), mode="clip")
            found[start:stop] = digits == ord("1")
    return found


def as_text(digits: np.ndarray) -> str:
    return (digits.astype(np.uint8) | ord("0")).tobytes().decode()


def of_records(parents: np.ndarray, days: pa.Array, dated: np.ndarray, chosen: np.ndarray | None = None) -> Filings:
    """The filings for the `chosen` records, or for all."""
    if chosen is None and len(parents) == (parents[-1] + 1 if len(parents) else 0):
        return Filings(days, dated, parents, pa.nulls(len(parents), OWNED.type))
    chosen = np.ones(len(parents), bool) if chosen is None else chosen
    each = parents.astype(np.int64) << 32 | places(days, dated)
    filings, sizes = np.unique(each[chosen], return_counts=True)
    rows, place = filings >> 32, filings & 2**32 - 1
    starts, stops = np.searchsorted(parents, rows), np.searchsorted(parents, rows, side="right")
    texts: list[str | None] = [None] * len(filings)
    for index in np.flatnonzero(sizes < stops - starts):
        records = slice(starts[index], stops[index])
        texts[index] = as_text(chosen[records] & (each[records] == filings[index]))
    filed_days = pa.array((place // 2 - 2**22).astype(np.int32)).cast(pa.date32())
    return Filings(filed_days, place % 2 == 1, rows, pa.array(texts, OWNED.type))
