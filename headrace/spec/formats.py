"""The values of a column's `format`, and which of them suit each type."""

import random
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations, product

from headrace.spec import patterns

#: The microseconds in the unit that each format counts.
EPOCH_FORMATS = {
    "epoch_s": 1_000_000,
    "epoch_ms": 1_000,
    "epoch_us": 1,
    "epoch_ns": 0.001,
    "epoch_days": 86_400_000_000,
}
#: These count on a clock that has no zone, as Debezium does for a DATETIME. Each has the unit of an epoch format.
LOCAL_FORMATS = {f"local_{unit}": f"epoch_{unit}" for unit in ("s", "ms", "us", "ns")}
COUNT_FORMATS = (*EPOCH_FORMATS, *LOCAL_FORMATS)
NUMBER_FORMATS = ("decimal_point", "decimal_comma")
BYTES_FORMATS = ("hex", "base64")
BASE64_DECIMAL = "base64_decimal"
ISO_8601 = "iso8601"
JSON_TEXT = "json_text"
#: As many decimals as a column of PostgreSQL can declare.
WIDEST_SCALE = 1_000

_NAMED = {
    **dict.fromkeys(("INT64", "FLOAT64", "NUMERIC"), (*NUMBER_FORMATS, BASE64_DECIMAL)),
    **dict.fromkeys(("RECORD", "JSON"), (JSON_TEXT,)),
    "STRING": (BASE64_DECIMAL,),
    "BYTES": BYTES_FORMATS,
}
_COUNT = r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
_ISO_PATTERNS = [
    "%Y-%m-%d",
    *map("".join, product(["%Y-%m-%dT", "%Y-%m-%d "], ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f"], ["", "%z"])),
]
#: For each directive, texts that other directives can read too.
_EXAMPLES = {
    **dict.fromkeys("mdHIMSjUWVy", ("01", "02", "10", "11", "12", "1", "2")),
    **dict.fromkeys("YG", ("2011", "1112")),
    **dict.fromkeys("wu", ("1", "2")),
    **{"b": ("May",), "B": ("May",), "a": ("Mon",), "A": ("Monday",), "p": ("AM", "PM")},
    **{"f": ("1", "111", "111111"), "z": ("Z", "+01", "-01", "+0100", "-01:00"), "Z": ("UTC", "CET")},
}
_TRIES = 200


def check(kind: str, formats: str | list[str]) -> None:
    """Raise ValueError unless the format suits the type, and a list leaves no text with two readings."""
    if isinstance(formats, str):
        return _check_one(kind, formats)
    for each in formats:
        _check_one(kind, each)
    for first, second in permutations(formats, 2):
        # Any two formats of a number, or of bytes, can both read a text of digits.
        if text := "1234" if kind in _NAMED else _read_differently(first, second):
            if kind in _NAMED and {first, second} == set(NUMBER_FORMATS):
                text = "1,234"
            raise ValueError(
                f"the formats {first!r} and {second!r} read {text!r} differently, so the list would have to guess. "
                "Keep one of them, or read the field as a STRING and choose between them in an `expr`"
            )


def _check_one(kind: str, pattern: str) -> None:
    letters = patterns.directives(pattern)
    if kind == "BOOL" or (kind == "STRING" and pattern != BASE64_DECIMAL):
        raise ValueError(f"a {kind} takes no format" + f", apart from {BASE64_DECIMAL}" * (kind == "STRING"))
    if kind in _NAMED:
        if pattern not in _NAMED[kind]:
            raise ValueError(f"the format of a {kind} is {' or '.join(_NAMED[kind])}; got {pattern!r}")
    elif kind == "TIME":
        units = [unit for unit in EPOCH_FORMATS if unit != "epoch_days"]
        if pattern not in units and not (letters & set("HI") and letters <= set("HIpMSf")):
            raise ValueError(
                "expected a strptime pattern with an hour and no date or zone, such as '%H.%M', "
                f"or a count from midnight: {', '.join(units)}; got {pattern!r}"
            )
    elif pattern not in (*COUNT_FORMATS, ISO_8601) and not _has_year(letters):
        raise ValueError(
            f"expected the format {', '.join((*COUNT_FORMATS, ISO_8601))}, or a strptime pattern with a year, "
            f"such as '%d/%m/%Y %H:%M'; got {pattern!r}"
        )


def _has_year(letters: set[str]) -> bool:
    """ISO 8601's year of weeks, %G, counts only together with its week and a weekday."""
    if letters & set("GV"):
        return letters >= set("GV") and bool(letters & set("aAuw"))
    return bool(letters & set("Yy"))


def shape(time_format: str) -> str:
    """A regular expression, in the syntax of Arrow, for the texts that a format of times may read."""
    if time_format in COUNT_FORMATS:
        return _COUNT
    if time_format == ISO_8601:
        return r"\d{4}-\d\d-\d\d(?:[Tt ]\d\d:.*)?|\d{8}T\d{6}\S*"
    return f"(?i:{patterns.expression(time_format).pattern})".replace(r"\s+", r"[\s\p{Z}]+")


@lru_cache(maxsize=1024)
def _read_differently(first: str, second: str) -> str | None:
    """A text that two formats of times read differently, found among examples of the first.

    The decoder compares the readings of each real text too, so that nothing is guessed if these miss one.
    """
    for text in _examples(first):
        ours, theirs = _reading(first, text), _reading(second, text)
        if ours and theirs and ours != theirs:
            return text
    return None


def _examples(time_format: str) -> Iterator[str]:
    if time_format in COUNT_FORMATS:
        yield "1709632800"
        return
    choose = random.Random(0).choice
    for _ in range(_TRIES):
        pattern = choose(_ISO_PATTERNS) if time_format == ISO_8601 else patterns.spelled_out(time_format)
        yield re.sub("%(.)", lambda found: choose(_EXAMPLES.get(found[1], "%")), pattern)


def _reading(time_format: str, text: str) -> object:
    """What the format takes the text for, in a form that is equal for formats that agree. None if it cannot read it."""
    if time_format in COUNT_FORMATS:
        return time_format if re.fullmatch(_COUNT, text) else None
    if time_format == ISO_8601:
        return next(filter(None, (_reading(pattern, text) for pattern in _ISO_PATTERNS)), None)
    found = patterns.expression(time_format).fullmatch(text)
    if not found:
        return None
    parts = {letter: value.lower() for letter, value in found.groupdict().items()}
    # A pattern may spell out a Z or a UTC that another reads as a zone.
    zone = parts.get("z") or parts.get("Z")
    numbers = {"m": 1, "d": 1, "H": 0, "M": 0, "S": 0, "f": 0}
    numbers |= {letter: int(value) for letter, value in parts.items() if value.isdigit()}
    if name := parts.get("b") or parts.get("B"):
        numbers["m"] = [month[:3] for month in patterns.MONTHS].index(name[:3]) + 1
    if "I" in numbers:
        numbers["H"] = numbers.pop("I") % 12 + 12 * (parts.get("p") == "pm")
    return numbers, None if zone in ("z", "utc") else zone
