"""Finding the numbers in a column of epoch times that seem to count another unit than the column does."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import fields
from headrace.decode.times import likely_units

_NUMBER = r'^"? *(?P<digits>\d{1,25}(?:\.\d{1,25})?) *"?$'


def in_other_units(tokens: pa.Array, unit: str) -> np.ndarray:
    """The places of the tokens that are a time from 1990 to 2099 only in some other unit."""
    counts = _counts(tokens)
    # Numbers that agree in length and first three digits have the same likely unit, so each such group is asked once.
    scale = 10 ** np.floor(np.log10(np.maximum(counts, 1)) - 2)
    groups, group_of = np.unique(np.floor(counts / scale) * scale, return_inverse=True)
    return np.flatnonzero(np.array([likely_units(count) not in ([], [unit]) for count in groups], bool)[group_of])


def other_unit_note(path: str, unit: str, token: str, place: str, count: int) -> str:
    [likely] = likely_units(_counts(pa.array([token]))[0]) or ["another unit"]
    return (
        f"{path} is read as {unit}, but {token} in {place} looks like {likely}"
        f"{f', as do {count - 1:,} more' if count > 1 else ''}. "
        "Such a time is stored wrong or rejected. Mend the data or the format, or add a rule that rejects it."
    )


def _counts(tokens: pa.Array) -> np.ndarray:
    digits = pc.extract_regex(tokens, _NUMBER)
    return fields.blank(digits.field("digits"), ~fields.present(digits)).cast(pa.float64()).fill_null(0).to_numpy()
