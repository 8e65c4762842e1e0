"""Marking the rows of a file that repeat an earlier one, so that as messages they stay events of their own."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import xxhash

from headrace.messages import REPEAT_ATTRIBUTE, places_among_equals
from headrace.spec import Spec


def marked(spec: Spec, batches: Iterable[pa.Table], whatever_the_key: bool = False) -> Iterator[pa.Table]:
    """The batches of one file. If its events have no time, every row is marked, which shows that it is from a file."""
    if not (spec.keeps_repeats or whatever_the_key):
        yield from batches
        return
    from headrace.decode.sameness import has_own_time  # It brings sqlglot, which a spec with a key does not wait for.

    first_marked = 2 if has_own_time(spec) else 1
    # The hashes of the rows so far, in sorted runs of which each is over twice as long as the next.
    runs: list[np.ndarray] = []
    for batch in batches:
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, batch["data"].to_pylist()), np.uint64, len(batch))
        places = places_among_equals(hashes)
        for run in runs:
            places += np.searchsorted(run, hashes, "right") - np.searchsorted(run, hashes)
        while runs and len(runs[-1]) <= 2 * len(hashes):
            hashes = np.concatenate([runs.pop(), hashes])
        runs.append(np.sort(hashes, kind="stable"))
        yield _with_marks(batch, np.where(places >= first_marked, places, 0))


def _with_marks(batch: pa.Table, places: np.ndarray) -> pa.Table:
    """A row that has an attribute already is one that the file reader could not read, and needs no mark."""
    if not places.any():
        return batch
    numbers, indexes = np.unique(places, return_inverse=True)
    marks = pa.array([json.dumps({REPEAT_ATTRIBUTE: str(each)}) if each else None for each in numbers], pa.string())
    attributes = batch["attributes"].combine_chunks().fill_null(marks.take(indexes))
    return batch.set_column(batch.column_names.index("attributes"), "attributes", attributes)
