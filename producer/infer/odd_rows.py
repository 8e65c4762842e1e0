"""Finding the few values that keep a column from its type, such as a row of totals or a spreadsheet's `#DIV/0!`."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from headrace.files.inspection import ambiguity, sample
from headrace.producer.infer.scalars import unreadable
from headrace.spec import Column

#: Among fewer values than this, one that differs is not called odd.
ENOUGH = 10
#: More different odd values than this are a second kind of code, such as `C536379` among invoice numbers.
DIFFERENT_SLIPS = 3
_GLANCE = 1_000


def misfits(tokens: pa.Array, nulls: tuple[str, ...]) -> Iterator[np.ndarray]:
    """For each broad type that reads all but a few of the tokens, the places of those few.

    A few is one in ten for a single value and one in a hundred for more. A word in the last row is odd even in a
    short table, since that is where totals stand.
    """
    for column in _broad_types(tokens):
        if len(unreadable(column, tokens[:100], nulls)) > 10:
            continue
        odd = unreadable(column, tokens, nulls)
        footer = odd.tolist() == [len(tokens) - 1] and len(tokens) > 2 and not re.search(r"\d", tokens[-1].as_py())
        if footer or (len(odd) == 1 and len(tokens) >= ENOUGH) or 0 < 100 * len(odd) <= len(tokens):
            yield odd


def _broad_types(tokens: pa.Array) -> Iterator[Column]:
    yield from (Column(type="FLOAT64", format=style) for style in ("decimal_point", "decimal_comma"))
    yield from (Column(type="BOOL"), Column(type="TIMESTAMP"), Column(type="TIME"))
    for text in sample.texts(tokens[len(tokens) // 2 :][:1]).to_pylist():
        for pattern in ambiguity.date_formats([text]):
            yield Column(type="TIMESTAMP", format=pattern)


def deciding_value(tokens: pa.Array, guess: Callable[[pa.Array], Column], chosen: Column) -> tuple[int, Column] | None:
    """The place of the one token without which the guess would not be `chosen`, and what it would be instead."""
    if len(tokens) < ENOUGH:
        return None
    if len(tokens) > 2 * _GLANCE and guess(tokens[:_GLANCE]) == chosen == guess(tokens[-_GLANCE:]):
        return None  # Two parts that have no token in common give the same guess, as they do in most columns.
    start, end = 0, len(tokens)
    while end - start > 1:
        middle = (start + end) // 2
        in_first, in_second = guess(tokens[start:middle]) == chosen, guess(tokens[middle:end]) == chosen
        if in_first == in_second:
            return None
        start, end = (start, middle) if in_first else (middle, end)
    otherwise = guess(pa.concat_arrays([tokens[:start], tokens[end:]]))
    return None if otherwise == chosen else (start, otherwise)
