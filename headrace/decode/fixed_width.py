"""Reading times by a strptime pattern in bulk, where each part has its full width, as in `05/03/2024 09:07`.

Texts of one length are laid side by side as a matrix of bytes, so that each part is a few columns of it. Whatever this
does not accept is left to `times.moment`, which also says what is wrong with it.
"""

import re
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import clock
from headrace.spec.patterns import MONTHS

#: The widths that each directive can have here.
_WIDTHS = {"Y": [4], "b": [3], "f": range(1, 10), "z": [5, 6]} | {letter: [2] for letter in "ymdHIMSp"}
_RANGES = {"Y": (1, 9999), "m": (1, 12), "d": (1, 31), "H": (0, 23), "I": (1, 12), "M": (0, 59), "S": (0, 59)}
_WORDS = {"b": [name[:3] for name in MONTHS], "p": ["am", "pm"]}


def read(texts: pa.Array, pattern: str) -> pa.Array:
    """Microseconds since 1970, or null. They count from UTC if the pattern has %z, and otherwise on a wall clock."""
    counts, known = np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
    parts = re.findall(r"%.?|.", pattern, re.DOTALL)
    letters = {part[1:] for part in parts if part[0] == "%"}
    # A part whose width varies would take in a digit that follows it, and some directives say the same thing twice.
    unclear = re.search(r"%f(%[^z]|\d)|%z.", pattern) or any(map(letters.issuperset, ("Yy", "mb", "HI")))
    if letters <= _WIDTHS.keys() and pattern.isascii() and not unclear:
        lengths = pc.binary_length(texts).fill_null(0).to_numpy()
        for widths in product(*(_WIDTHS[part[1]] if part[0] == "%" else [1] for part in parts)):
            if len(rows := np.flatnonzero((lengths == sum(widths)) & ~known)):
                chosen = texts.take(rows).cast(pa.binary(sum(widths)))
                matrix = np.frombuffer(chosen.buffers()[1], np.uint8, len(rows) * sum(widths)).reshape(len(rows), -1)
                counts[rows], known[rows] = _read_matrix(parts, np.split(matrix.T.copy(), np.cumsum(widths)[:-1]))
    return pa.array(counts, mask=~known)


def _read_matrix(parts: list[str], columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each of `columns` has one part of all the texts, with a row for each of its characters."""
    valid = np.ones(columns[0].shape[1], bool)
    found: dict[str, np.ndarray] = {}
    for part, codes in zip(parts, columns, strict=True):
        if part[0] != "%":
            valid &= codes[0] == ord(part)
        else:
            found[part[1]], readable = _value(part[1], codes)
            valid &= readable
    year = found["Y"] if "Y" in found else found["y"] + np.where(found["y"] <= 68, 2000, 1900)
    month = found["b"] if "b" in found else found.get("m", 1) - 1
    months = ((year - 1970) * 12 + month).astype("datetime64[M]")
    first, following = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1))
    days = first + found.get("d", 1) - 1
    hour = found["I"] % 12 + 12 * found.get("p", 0) if "I" in found else found.get("H", 0)
    seconds = (hour * 60 + found.get("M", 0) - found.get("z", 0)) * 60 + found.get("S", 0)
    return days * clock.DAY + seconds * 1_000_000 + found.get("f", 0), valid & (days < following)


def _value(letter: str, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A part as a number, and where it is readable. A word counts from 0, and an offset is in minutes."""
    if letter in _WORDS:
        words = np.array([list(word.encode()) for word in _WORDS[letter]], np.uint8)
        same = (words[:, :, None] == (codes | 0x20)).all(axis=1)
        return same.argmax(axis=0), same.any(axis=0)
    if letter == "z":
        (hours, has_hours), (minutes, has_minutes) = _value("H", codes[1:3]), _value("M", codes[-2:])
        sign = (codes[0] == ord("+")).astype(np.int64) - (codes[0] == ord("-"))
        return sign * (hours * 60 + minutes), has_hours & has_minutes & (sign != 0) & (codes[3:-2] == ord(":")).all(
            axis=0
        )
    digits, number = codes - np.uint8(ord("0")), np.zeros(codes.shape[1], np.int64)
    for digit in digits:
        number = number * 10 + digit
    readable = (digits < 10).all(axis=0)
    if letter in _RANGES:
        readable &= (_RANGES[letter][0] <= number) & (number <= _RANGES[letter][1])
    return number * 10 ** (9 - len(codes)) // 1_000 if letter == "f" else number, readable
