"""JSON as a column's value, and JSON that arrives inside a string."""

import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits
from headrace.decode import fields, screening
from headrace.decode.problems import Problems
from headrace.decode.spellings import Unreadable
from headrace.decode.values import one_by_one

#: Debezium sends this in place of a large value that a change left as it was, also in a column of JSON.
UNAVAILABLE = "__debezium_unavailable_value"
#: A number without one of these is far below the largest FLOAT64.
_MAY_BE_HUGE = r"\d[eE]\+?\d{2}|\d{200}"
_NUMBER = re.compile(rb"\d[\d.eE+-]{4,}")


def unfit(tokens: pa.Array) -> Problems:
    """BigQuery rounds a wide number in JSON to a FLOAT64, and fails on one that is too large for that."""
    suspects = pc.indices_nonzero(pc.match_substring_regex(tokens, _MAY_BE_HUGE).fill_null(False)).to_pylist()
    rows = [row for row in suspects if _overflows(tokens[row].as_py().encode())]
    return [(np.array(rows), "holds a number that BigQuery's JSON cannot")] if rows else []


def _overflows(token: bytes) -> bool:
    return any(math.isinf(float(number[0])) for number in _NUMBER.finditer(screening.without_strings(token)))


def parse(texts: pa.Array) -> tuple[pa.Array, Problems]:
    """The token of the JSON in each text, as if it had been sent bare."""
    return one_by_one(texts, pa.nulls(len(texts), pa.string()), _token, longest=None)


def _token(text: str) -> str | None:
    if text == UNAVAILABLE:
        return f'"{text}"'
    data = text.encode()
    brackets = data.count(b"{") + data.count(b"[")
    if brackets > limits.MESSAGE_DEPTH and screening.depth(data) > limits.MESSAGE_DEPTH:
        raise Unreadable(screening.TOO_DEEP)
    token = fields.token(data)
    if token is None:
        raise Unreadable("the text is not valid JSON")
    return None if token == "null" else token
