"""Finding the numbers in a column of epoch times that seem to count another unit than the column does."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import fields
from headrace.decode.times import likely_units
from headrace.files.inspection.written import written_values
from headrace.spec import Column, Spec
from headrace.spec.columns import TIME_TYPES
from headrace.spec.formats import EPOCH_FORMATS

_NUMBER = r'^"? *(?P<digits>\d{1,25}(?:\.\d{1,25})?) *"?$'


class OtherUnits:
    """Collects such numbers over all the batches of a file, for each epoch column of a spec."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        #: For each column's path and unit, the first such number and its place.
        self._first: dict[tuple[str, str], tuple[str, str]] = {}
        self._counts: Counter[tuple[str, str]] = Counter()

    def look(self, objects: list[bytes], rows_before: int, of_file: str) -> None:
        for path, column, tokens, rows in written_values(self._spec, objects, _is_epoch):
            key = path, str(_unit(column))
            if len(odd := in_other_units(tokens, key[1])):
                place = f"row {rows_before + rows[odd[0]] + 1:,}{of_file}"
                self._first.setdefault(key, (tokens[odd[0]].as_py(), place))
                self._counts[key] += len(odd)

    def notes(self) -> list[str]:
        return [other_unit_note(*key, *first, self._counts[key]) for key, first in self._first.items()]


def _is_epoch(column: Column) -> bool:
    return column.type in TIME_TYPES and bool(_unit(column)) and column.store


def _unit(column: Column) -> str | None:
    return next((each for each in column.formats if each in EPOCH_FORMATS), None)


def in_other_units(tokens: pa.Array, unit: str) -> np.ndarray:
    """The places of the tokens that are a time from 1990 to 2099 only in some other unit."""
    counts = _counts(tokens).tolist()
    return np.flatnonzero([unit not in units for units in (likely_units(count) or [unit] for count in counts)])


def other_unit_note(path: str, unit: str, token: str, place: str, count: int) -> str:
    [likely] = likely_units(_counts(pa.array([token]))[0])
    return (
        f"{path} is read as {unit}, but {token} in {place} looks like {likely}"
        f"{f', with {count - 1:,} more such' if count > 1 else ''}. "
        "Such a time is stored wrong or rejected. Mend the data or the format, or add a rule that rejects it."
    )


def _counts(tokens: pa.Array) -> np.ndarray:
    digits = pc.extract_regex(tokens, _NUMBER)
    return fields.blank(digits.field("digits"), ~fields.present(digits)).cast(pa.float64()).fill_null(0).to_numpy()
