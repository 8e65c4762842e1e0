"""One number, boolean or base64 text as people write it. values.py casts the plain spellings first, in bulk."""

import base64
import math
import re
from decimal import ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal, InvalidOperation


class Unreadable(Exception):
    """The text is not a value of this type. The message never quotes the text, since reasons are counted and logged."""


_EXACT = Context(prec=60, rounding=ROUND_HALF_UP)
_BOOLS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)


def _number_pattern(point: str, groups: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{groups} '])(?:\d{{3}}(?P=mark)|\d\d(?P=mark))*\d{{3}}"
    return re.compile(rf"(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d{{1,6}})?", re.ASCII)


_NUMBERS = {"decimal_point": _number_pattern(r"\.", ","), "decimal_comma": _number_pattern(",", ".")}
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
LOOKALIKES = _FULL_WIDTH | str.maketrans({"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"})
_SIGNED = re.compile(r"([-+]?)[$€£¥₹]? ?([-+]?)(.*?) ?[$€£¥₹]?")


def number(text: str, style: str | None) -> Decimal:
    text = text.translate(LOOKALIKES)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    found = _SIGNED.fullmatch(text)
    if not found or (found[1] and found[2]):
        raise Unreadable("not a number")
    sign, digits = found[1] + found[2], found[3]
    styles = [name for name in ([style] if style else _NUMBERS) if _NUMBERS[name].fullmatch(digits)]
    if not styles:
        raise Unreadable(f"not a number in the format {style}" if style else "not a number")
    if len(styles) == 2 and "," in digits:
        raise Unreadable("ambiguous number; set format: decimal_point if commas mark thousands, else decimal_comma")
    if styles[0] == "decimal_comma":
        digits = digits.replace(".", "").replace(",", ".")
    return Decimal(sign + re.sub("[, ']", "", digits))


def integer(text: str, style: str | None) -> int:
    value = number(text, style)
    if not -(2**63) <= value < 2**63:
        raise Unreadable("outside the range of INT64")
    if value != value.to_integral_value():
        raise Unreadable("not a whole number")
    return int(value)


def real(text: str, style: str | None) -> float:
    value = float(number(text, style))
    if not math.isfinite(value):
        raise Unreadable("outside the range of FLOAT64")
    return value


def numeric(text: str, style: str | None) -> Decimal:
    """Decimals past the ninth are rounded half away from zero, as BigQuery rounds them."""
    try:
        value = _EXACT.quantize(number(text, style), Decimal("1e-9"))
    except InvalidOperation:
        value = Decimal("1e29")
    if value.adjusted() >= 29:
        raise Unreadable("outside the range of NUMERIC")
    return value


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLS:
        raise Unreadable("not a BOOL")
    return _BOOLS[text.lower()]


def binary(text: str) -> bytes:
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
    except ValueError:
        raise Unreadable("not base64") from None


def scaled(text: str, factor: float) -> Decimal:
    """The number times the factor, rounded down to a whole one."""
    value = number(text, "decimal_point")
    if value.adjusted() > 30:
        return Decimal("Infinity")
    return _EXACT.multiply(value, Decimal(str(factor))).to_integral_value(ROUND_FLOOR)
