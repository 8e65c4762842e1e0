"""What a column's values, taken together, say about how its numbers or dates are spelled."""

import re
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import times
from headrace.decode.clock import DAY, LATEST
from headrace.decode.spellings import Unreadable
from headrace.decode.times import likely_units
from headrace.spec.formats import EPOCH_FORMATS, NUMBER_FORMATS

#: Among more values than this, a single odd one says nothing about the column.
FEW = 5

_SIGNS = r"[-+−()$€£¥₹\s\x{a0}\x{202f}]*"  # noqa: RUF001
_NUMERIC_DATE = re.compile(r"(\d\d?)([-/. ])(\d\d?|[A-Za-z]{3})\2(\d{4}|\d\d)\b(.*)")
_CLOCK = (
    (r"(?i)\d\d?:\d\d(?=.*[ap]m)", "%I:%M"),
    (r"(?<![-+\d])\d\d?:\d\d", "%H:%M"),
    (r"%M:\d\d", "%M:%S"),
    (r"%S([.,])\d+", r"%S\1%f"),
    (r"(?i)[ap]m", "%p"),
    (r"(Z|[-+]\d\d:?\d\d)$", "%z"),
)


@dataclass(frozen=True)
class Doubt:
    """A value that needs a `format`, and the formats that fit its column. There is one if the column settles it."""

    value: str
    problem: str
    formats: list[str]

    @property
    def settings(self) -> str:
        return " or ".join(f"format: {name!r}" if "%" in name else f"format: {name}" for name in self.formats)


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    return texts.filter(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def _typical(odd: int, among: int, total: int) -> bool:
    """Whether the `odd` values show the column's style, and are not slips `among` those that could have that style."""
    return (odd > 1 or (odd == 1 and total <= FEW)) and 10 * odd >= among


class Marks:
    """How the texts of a column of numbers use commas and points."""

    def __init__(self, texts: pa.Array) -> None:
        self._texts = texts
        self._either_comma, self._commas = self._sort(",", r"\.")
        self._either_point, self._points = self._sort(r"\.", ",")

    def _sort(self, mark: str, other: str) -> tuple[pa.Array, int]:
        """The texts in which this mark could be either, and the number of those which prove it the decimal one."""
        either = self._like(rf"[1-9]\d{{0,2}}{mark}\d{{3}}")
        decimal = self._like(rf"[\d{other} '’\x{{a0}}\x{{202f}}]*{mark}\d+|\d{{1,3}}({other}\d{{2,3}}){{2,}}")  # noqa: RUF001
        return either, len(decimal) - len(either)

    def _like(self, pattern: str) -> pa.Array:
        return matching(self._texts, f"{_SIGNS}(?:{pattern}){_SIGNS}")

    @property
    def style(self) -> str | None:
        """The format that most of the unmistakable values have."""
        if self._commas == self._points:
            return None
        return "decimal_comma" if self._commas > self._points else "decimal_point"

    def doubt(self, whole_numbers: bool, commas_nearby: bool) -> Doubt | None:
        """`commas_nearby` says whether another column of the file has decimal commas."""
        total, formats = len(self._texts), [self.style] if self.style else list(NUMBER_FORMATS)
        commas, points = len(self._either_comma), len(self._either_point)
        if commas and _typical(commas, commas + len(self._like(r"\d{4,}(\.\d*)?")), total):
            return Doubt(self._either_comma[0].as_py(), "its comma could mark thousands or decimals", formats)
        if points and self.style != "decimal_point":
            grouped = whole_numbers and _typical(points, points, total) and len(self._like(r"\d+\.000")) < total
            if self._commas or commas_nearby or grouped:
                return Doubt(self._either_point[0].as_py(), "its point could mark thousands or decimals", formats)
        return None


def date_doubt(texts: pa.Array) -> Doubt | None:
    total = len(texts)
    numbers = matching(texts, r"-?\d+(\.\d+)?")
    if _typical(len(numbers), total, total):
        middle = float(_middle(numbers))
        # A spreadsheet counts days from 1900. Counted from 1970, these numbers would be after the year 2050.
        if 30_000 <= middle < 70_000:
            return Doubt(numbers[0].as_py(), "it looks like a spreadsheet's count of days, which no format reads", [])
        formats = number_formats(numbers) or [
            unit for unit, each in EPOCH_FORMATS.items() if DAY <= abs(middle) * each <= LATEST
        ]
        return Doubt(numbers[0].as_py(), "a bare number does not say what it counts", formats or list(EPOCH_FORMATS))
    dates = matching(texts, r"\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ](\d\d|\d{4})([ T,].*)?").to_pylist()
    parts = [found for found in map(_NUMERIC_DATE.fullmatch, dates) if found]
    if not _typical(len(parts), total, total):
        return None
    numeric = [(int(found[1]), int(found[3]), found) for found in parts if found[3].isdigit() and len(found[4]) == 4]
    day_first = [found[0] for first, second, found in numeric if second <= 12 < first <= 31]
    month_first = [found[0] for first, second, found in numeric if first <= 12 < second <= 31]
    if _typical(min(len(day_first), len(month_first)), 0, total):
        problem = f"its day comes first, but the month does in {month_first[0]!r}"
        return Doubt(day_first[0], problem, _patterns(day_first[0])[:2])
    for found in parts:
        if len(found[4]) == 2:
            return Doubt(found[0], "its year has two digits", date_formats(dates) or _patterns(found[0]))
    for first, second, found in numeric:
        # Dots put the day first, unless the column shows otherwise.
        if first != second and max(first, second) <= 12 and (found[2] != "." or len(month_first) > len(day_first)):
            return Doubt(found[0], "its day or its month could come first", date_formats(dates) or _patterns(found[0]))
    return None


def date_formats(texts: list[str]) -> list[str]:
    """Of the patterns that the first text could have, those that read the most."""
    distinct = list(dict.fromkeys(texts))
    # Every day is tried, but not every time of day.
    distinct = list({text[:8]: text for text in distinct}.values())
    counts = {pattern: sum(_reads(text, pattern) for text in distinct) for pattern in _patterns(texts[0])}
    return [pattern for pattern, count in counts.items() if count == max(counts.values()) > 0]


def number_formats(numbers: pa.Array) -> list[str]:
    """The format under which most of these bare numbers are times from 1990 to 2099, if there is one."""
    middle = _middle(numbers)
    for pattern, digits in (("%Y%m%d", 8), ("%Y%m%d%H%M%S", 14)):
        if len(middle) == digits and middle[:2] in ("19", "20") and _reads(middle, pattern):
            return [pattern]
    return likely_units(float(middle))


def _middle(numbers: pa.Array) -> str:
    return sorted(numbers.to_pylist(), key=float)[len(numbers) // 2]


def _patterns(text: str) -> list[str]:
    found = _NUMERIC_DATE.fullmatch(text)
    if not found:
        return []
    _, mark, middle, year, clock = found.groups()
    for spelling, directive in _CLOCK:
        clock = re.sub(spelling, directive, clock, count=1)
    orders = ["dmY", "mdY"] if len(year) == 4 else ["dmy", "mdy", "ymd"]
    if not middle.isdigit():
        orders = [orders[0].replace("m", "b")]
    return [mark.join(f"%{part}" for part in order) + clock for order in orders]


def _reads(text: str, pattern: str) -> bool:
    with suppress(Unreadable):
        return bool(times.moment(text, pattern))
    return False
