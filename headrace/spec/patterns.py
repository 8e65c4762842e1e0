"""A column's strptime pattern as a regular expression.

Python's own strptime takes the names of months from the host's locale, and the names of zones from the host's clock.
Here the directives mean what they mean in the C locale, on every machine.
"""

import re
from functools import lru_cache

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
#: An IANA zone's name, an abbreviation, or the digits that stand for one in a zone that has none.
ZONE_NAME = r"[a-z]+(?:/[a-z0-9_+-]+)*|[-+]\d\d(?:\d\d)?"

_SHORTHANDS = {"%c": "%a %b %d %H:%M:%S %Y", "%x": "%m/%d/%y", "%X": "%H:%M:%S"}
_DIRECTIVES = {
    "Y": r"\d{4}",
    "y": r"\d\d",
    "m": "1[0-2]|0?[1-9]",
    "b": "|".join(name[:3] for name in MONTHS),
    "B": "|".join(MONTHS),
    "d": r"3[01]|[12]\d|[0 ]?[1-9]",
    "j": r"36[0-6]|3[0-5]\d|[12]\d\d|0?[1-9]\d|0{0,2}[1-9]",
    "a": "|".join(name[:3] for name in WEEKDAYS),
    "A": "|".join(WEEKDAYS),
    "w": "[0-6]",
    "u": "[1-7]",
    "U": r"5[0-3]|[0-4]?\d",
    "W": r"5[0-3]|[0-4]?\d",
    "G": r"\d{4}",
    "V": r"5[0-3]|0[1-9]|[1-4]?\d",
    "H": r"2[0-3]|[01]?\d",
    "I": "1[0-2]|0?[1-9]",
    "p": "am|pm",
    "M": r"[0-5]?\d",
    "S": r"6[01]|[0-5]?\d",
    "f": "[0-9]{1,9}",
    "z": r"[-+]\d\d(?::?[0-5]\d(?::?[0-5]\d)?)?|z",
    "Z": ZONE_NAME,
}


@lru_cache(maxsize=1024)
def expression(pattern: str) -> re.Pattern[str]:
    """Each directive becomes a group named by its letter. Raises ValueError for an unknown or repeated directive."""

    def translate(found: re.Match[str]) -> str:
        part = found[0]
        if part.isspace():
            return r"\s+"
        if part == "%%" or part[0] != "%":
            return re.escape(part[0])
        return f"(?P<{part[1:]}>{_DIRECTIVES[part[1:]]})"

    try:
        return re.compile(re.sub(r"%.?|\s+|.", translate, spelled_out(pattern)), re.IGNORECASE)
    except (KeyError, re.error):
        raise ValueError(f"{pattern!r} has an unknown or repeated directive") from None


def spelled_out(pattern: str) -> str:
    """The pattern with %c, %x and %X replaced by the directives that they stand for."""
    return re.sub("%.", lambda found: _SHORTHANDS.get(found[0], found[0]), pattern)


def directives(pattern: str) -> set[str]:
    """The letters of the pattern's directives. A pattern that is not valid has none."""
    try:
        return set(expression(pattern).groupindex)
    except ValueError:
        return set()
