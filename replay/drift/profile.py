"""What a run records of its records' shape: how often each column is empty, and the fields that no column names."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import Decoded, unnamed
from headrace.decode.columns import default_of
from headrace.decode.decoder import ADDED_FIELDS
from headrace.replay.runs.record import Run
from headrace.spec import Column, Spec

MOST_NAMES, LONGEST_NAME = 500, 200
#: This stands for names that are data, such as the keys of a map, and for those that there is no room for.
OTHER_NAMES = "*"
#: An address of mail or of a host, a long number, or a UUID or hash.
_IDENTIFIER = re.compile(r".@.|\d{5}|\d+\.\d+\.\d+\.\d|(?=[a-f-]*\d)[0-9a-f-]{16}", re.IGNORECASE)


class Fill(NamedTuple):
    """How many of a column's values are null, blank, an empty list or its default, and how many it has in all."""

    empty: int
    of: int

    @property
    def filled(self) -> int:
        return self.of - self.empty

    @classmethod
    def total(cls, fills: Iterable["Fill"]) -> "Fill":
        return cls(*map(sum, zip((0, 0), *fills, strict=True)))


@dataclass(frozen=True)
class Profile:
    #: By the path of each column, over the records that passed. A RECORD's fields count only where it is there.
    columns: dict[str, Fill] = field(default_factory=dict)
    #: How often each field occurs, over all records.
    unnamed: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: Spec, decoded: Decoded, owned: np.ndarray) -> "Profile":
        """`owned` says which of the records count on the day."""
        passed = owned & ~decoded.rejected & ~decoded.filtered
        rows = decoded.values.drop_columns([added.name for added in ADDED_FIELDS])
        columns = {
            path: fill
            for name, values in zip(rows.column_names, rows.columns, strict=True)
            for path, fill in _fills(name, values.combine_chunks(), passed, spec.columns.get(name), spec.timezone)
        }
        searched = owned if unnamed.reads_inside(spec.columns) else owned & decoded.may_have_more
        objects = decoded.objects if searched.all() else [decoded.objects[row] for row in np.flatnonzero(searched)]
        return cls(columns, field_names(objects, spec))

    @staticmethod
    def stored(run: Run) -> "Profile | None":
        """None for a run of an earlier release, or one that could not build its day."""
        return _parsed(run.empty_values, run.unnamed_fields or "{}") if run.empty_values else None

    def store_in(self, run: Run) -> None:
        run.empty_values, run.unnamed_fields = (msgspec.json.encode(each).decode() for each in vars(self).values())

    def __add__(self, other: "Profile") -> "Profile":
        both = {path: Fill.total([self.columns.get(path, Fill(0, 0)), fill]) for path, fill in other.columns.items()}
        return Profile(self.columns | both, _bounded(Counter(self.unnamed) + Counter(other.unnamed)))


@lru_cache(maxsize=1024)
def _parsed(columns: str, names: str) -> Profile:
    return Profile(msgspec.json.decode(columns, type=dict[str, Fill]), msgspec.json.decode(names, type=dict[str, int]))


def _fills(
    path: str, values: pa.Array, counted: np.ndarray, column: Column | None, timezone: str
) -> Iterator[tuple[str, Fill]]:
    filled = values.is_valid()
    if pa.types.is_list(values.type):
        filled = pc.list_value_length(values).cast(pa.bool_())
    elif column and column.default is not None:
        filled = pc.not_equal(values, default_of(column, timezone))
    elif pa.types.is_string(values.type):
        filled = pc.binary_length(values).cast(pa.bool_())
    present = np.asarray(filled.fill_null(False)) & counted
    yield path, Fill(int(np.count_nonzero(counted) - np.count_nonzero(present)), int(np.count_nonzero(counted)))
    if column and column.fields:
        if column.repeated:
            values, present = values.flatten(), np.repeat(present, pc.list_value_length(values).fill_null(0))
        for name, inner in column.fields.items():
            yield from _fills(f"{path}.{name}", values.field(name), present, inner, timezone)


def field_names(objects: Sequence[bytes], spec: Spec) -> dict[str, int]:
    """Names are users' data too, so only so many are kept, and none that looks like an id."""

    def shown(name: str) -> str:
        return OTHER_NAMES if len(name) > LONGEST_NAME or _IDENTIFIER.search(name) else name

    return _bounded(unnamed.count(objects, spec.columns, shown))


def _bounded(kept: Counter[str]) -> dict[str, int]:
    if len(kept) > MOST_NAMES:
        # The object with the most names is taken for a map. Only its common names can be fields.
        [(crowded, _)] = Counter(name.rpartition(".")[0] for name in kept).most_common(1)
        inside = {name: times for name, times in kept.items() if name.rpartition(".")[0] == crowded}
        rare = max(1, sum(inside.values()) // (2 * MOST_NAMES))
        if keys := [name for name, times in inside.items() if times <= rare]:
            others = sum(map(kept.pop, keys))
            kept[f"{crowded}.{OTHER_NAMES}".removeprefix(".")] += others
    if len(kept) > MOST_NAMES:
        left_out = kept.most_common()[MOST_NAMES - 1 :]
        others = sum(kept.pop(name) for name, _ in left_out)
        kept[OTHER_NAMES] += others
    return dict(kept)
