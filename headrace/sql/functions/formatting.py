"""FORMAT."""

import math
import re
from collections.abc import Iterator
from decimal import ROUND_HALF_UP
from typing import Any

from headrace import limits
from headrace.sql.functions import casts
from headrace.sql.functions.numbers import to_digits
from headrace.sql.functions.table import python
from headrace.sql.json_text import normalized
from headrace.sql.values import BOOL, BYTES, FLOAT64, INT64, JSON, NUMERIC, STRING, Type, named

_SPECIFIER = re.compile(r"%([-+ #0']*+)(\*|\d*+)(?:\.(\*|\d*+))?(.?)", re.DOTALL)
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


class _NullArgument(Exception):
    pass


def _escaped(value: str, quote: str, highest: int) -> str:
    def escape(letter: str) -> str:
        if letter in quote + "\\":
            return "\\" + letter
        if letter in _ESCAPES and highest > 126:
            return _ESCAPES[letter]
        return letter if " " <= letter != "\x7f" and ord(letter) <= highest else f"\\x{ord(letter):02x}"

    return "".join(map(escape, value))


def _quoted(value: str, highest: int = 0x10FFFF) -> str:
    quote = "'" if '"' in value and "'" not in value else '"'
    return quote + _escaped(value, quote, highest) + quote


def _shown(kind: Type, value: Any, as_literal: bool) -> str:
    """What %t gives, or %T."""
    if value is None:
        return "NULL"
    if kind.name == "ARRAY":
        return f"[{', '.join(_shown(kind.item, item, as_literal) for item in value)}]"
    if kind.name == "STRUCT":
        fields = ", ".join(_shown(child, value[name], as_literal) for name, child in kind.fields)
        return f"STRUCT({fields})" if as_literal and len(kind.fields) == 1 else f"({fields})"
    if kind == BYTES:
        return (
            "b" + _quoted(value.decode("latin-1"), 126)
            if as_literal
            else _escaped(value.decode("latin-1"), "'\"`", 126)
        )
    if kind == FLOAT64:
        number = casts.float_text(value)
        if not math.isfinite(value):
            return f'CAST("{number}" AS FLOAT64)' if as_literal else number
        number = str(value) if value == 0 else number
        return number + ".0" * number.lstrip("-").isdigit()
    shown = normalized(value) if kind == JSON else casts.text_of(kind, value)
    if not as_literal or kind in (INT64, BOOL):
        return shown
    return _quoted(shown) if kind == STRING else f"{kind} {_quoted(shown)}"


def _number(flags: str, width: int, precision: int | None, letter: str, kind: Type, value: Any) -> str:
    if letter in "dioxX" and kind == INT64:
        digits = format(abs(value), letter.replace("i", "d")).zfill(precision or 0)
        if "'" in flags:
            size = 3 if letter in "di" else 4
            digits = re.sub(rf"\B(?=(.{{{size}}})+$)", ":" if letter in "xX" else ",", digits)
        prefix = {"o": "0", "x": "0x", "X": "0X"}.get(letter, "") if "#" in flags and (value or letter != "o") else ""
        zeros = "0" in flags and precision is None
    elif letter in "fFeEgG" and kind in (FLOAT64, NUMERIC):
        places, commas = 6 if precision is None else precision, "," * ("'" in flags)
        if kind == NUMERIC and letter in "fF":
            digits = format(to_digits(value.copy_abs(), places, ROUND_HALF_UP), f"{commas}.{places}f")
        else:
            digits = format(abs(float(value)), f"{'#' * ('#' in flags)}{commas}.{places}{letter}")
        prefix, zeros = "", "0" in flags and math.isfinite(value)
    else:
        raise ValueError(f"FORMAT cannot write {kind} with %{letter}.")
    negative = value == value and math.copysign(1, value) < 0
    prefix = ("-" if negative else "+" if "+" in flags else " " * (" " in flags)) + prefix
    return prefix + (digits.rjust(width - len(prefix), "0") if zeros and "-" not in flags else digits)


def _written(found: re.Match[str], arguments: Iterator[tuple[Type, Any]]) -> str:
    def following() -> tuple[Type, Any]:
        if (argument := next(arguments, None)) is None:
            raise ValueError("FORMAT has too few arguments for its pattern.")
        return argument

    def size(given: str) -> int:
        number = following()[1] if given == "*" else int(given or 0)
        if number is None:
            raise _NullArgument
        if abs(number) > limits.SQL_PADDED_BYTES:
            raise ValueError("a width in FORMAT is over the limit of 1 MB.")
        return number

    if found[0] == "%%":
        return "%"
    flags, letter = found[1], found[4] or "%"
    width, precision = size(found[2]), None if found[3] is None else size(found[3])
    precision = None if precision is not None and precision < 0 else precision
    flags, width = flags + "-" * (width < 0), abs(width)
    kind, value = following()
    if letter not in "dioxXfFeEgGstT":
        raise ValueError(f"FORMAT has no specifier %{letter}.")
    if letter in "tT":
        shown = _shown(kind, value, letter == "T")[:precision]
    elif value is None:
        raise _NullArgument
    elif letter == "s" and kind == STRING:
        shown = value[:precision]
    else:
        shown = _number(flags, width, precision, letter, kind, value)
    return shown.ljust(width) if "-" in flags else shown.rjust(width)


# Only a pattern from a column, or one with * or a wide field, can make the result much larger than the arguments.
@python("FORMAT(STRING, ANY?...) STRING", nulls=True, growth=r"CASE WHEN regexp_matches($0, '\*|\d{4}') THEN 1e9 END")
def formatted(pattern: str | None, *typed: Any) -> str | None:
    if pattern is None:
        return None
    arguments = zip(map(named, typed[::2]), typed[1::2], strict=True)
    try:
        result = _SPECIFIER.sub(lambda found: _written(found, arguments), pattern)
    except _NullArgument:
        return None
    if next(arguments, None):
        raise ValueError("FORMAT has too many arguments for its pattern.")
    return result
