"""What the decoder says of a batch of messages."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Placed:
    """The day of each record. A message that is not split is one record."""

    days: pa.Array
    #: False where the event's own time could not be read, so that `days` holds the arrival day.
    dated: np.ndarray
    #: The row of each record's message.
    parents: np.ndarray
    #: False where the day says nothing of where the event belongs: it is undated, or the transform gave no event.
    settled: np.ndarray


@dataclass(frozen=True)
class Judged:
    """`rows` holds the accepted records, in order. The rest have one entry for every record."""

    rows: pa.Table
    reasons: pa.Array
    rejected: np.ndarray
    filtered: np.ndarray
    days: pa.Array
    #: This is as in Placed.
    dated: np.ndarray
    #: What could be read of each record, whether it is accepted or not, with null for the rest.
    values: pa.Table
    #: The JSON that the columns read.
    objects: list[bytes]
    #: False where that is known to have no field at its top level that the columns do not look for.
    may_have_more: np.ndarray


@dataclass(frozen=True)
class Decoded(Judged):
    """The same, together with where each record came from."""

    #: These two are as in Placed.
    parents: np.ndarray
    settled: np.ndarray
    #: The `message_id` and `publish_time` of each record, and a `preview` of each rejected one.
    records: pa.Table


Located = TypeVar("Located", Placed, Decoded)
Part = TypeVar("Part", Placed, Decoded, Judged)


def joined(parts: list[Part]) -> Part:
    def join(values: list[Any]) -> Any:
        if isinstance(values[0], list):
            return [item for part in values for item in part]
        if isinstance(values[0], np.ndarray):
            return np.concatenate(values)
        return pa.concat_tables(values) if isinstance(values[0], pa.Table) else pa.concat_arrays(values)

    if len(parts) == 1:
        return parts[0]
    return replace(parts[0], **{name: join([getattr(part, name) for part in parts]) for name in vars(parts[0])})
