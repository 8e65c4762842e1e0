"""One number, boolean or base64 text as people write it. values.py casts the plain spellings first, in bulk."""

import binascii
import math
import re
from decimal import ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal, InvalidOperation

from headrace.spec.formats import WIDEST_SCALE


class Unreadable(Exception):
    """The text is not a value of this type. The message never quotes the text, since reasons are counted and logged."""


_EXACT = Context(prec=60, rounding=ROUND_HALF_UP)
_WIDEST_DECIMAL_BYTES = 500
#: A plain word is base64 too, so one of the other characters, or a capital inside it, has to show.
_LIKE_BASE64 = re.compile(r"(?=.*[=+/]|.+[A-Z])(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:[A-Za-z0-9+/][A-Za-z0-9+/=]|==)")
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
    if not styles and digits.lower() in ("nan", "inf", "infinity"):
        raise Unreadable("not a number that is finite; to store null, list NaN, Infinity or -Infinity under `nulls`")
    if not styles and _LIKE_BASE64.fullmatch(text):
        raise Unreadable("not a number; for a decimal from Kafka Connect, set format: base64_decimal and its scale")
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


def from_base64(text: str) -> bytes:
    try:
        return binascii.a2b_base64(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4), strict_mode=True)
    except ValueError:
        raise Unreadable("not base64") from None


def from_hex(text: str) -> bytes:
    """It may have the prefix of a literal or of PostgreSQL's bytea, or the hyphens of a UUID."""
    try:
        return bytes.fromhex((text[2:] if text[:2] in ("0x", "0X", "\\x") else text).replace("-", ""))
    except ValueError:
        raise Unreadable("not hexadecimal, with two digits to a byte") from None


def base64_decimal(text: str, scale: int) -> str:
    """The digits of a decimal as Kafka Connect writes one: a whole number in two's complement, apart from its scale."""
    data = from_base64(text)
    if not 0 < len(data) <= _WIDEST_DECIMAL_BYTES or abs(scale) > WIDEST_SCALE:
        raise Unreadable("not a decimal in base64")
    return f"{Decimal(f'{int.from_bytes(data, signed=True)}e{-scale}'):f}"


def scaled(text: str, factor: float) -> Decimal:
    """The number times the factor, rounded down to a whole one."""
    value = number(text, "decimal_point")
    if value.adjusted() > 30:
        return Decimal("Infinity")
    return _EXACT.multiply(value, Decimal(str(factor))).to_integral_value(ROUND_FLOOR)
