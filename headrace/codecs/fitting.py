"""Fitting parsed JSON to the types that Avro and Protobuf share. A number or a time may also be a text, as in CSV."""

import base64
import math
import re
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from headrace import limits
from headrace.decode.screening import TOO_DEEP
from headrace.spec import zones

T = TypeVar("T")

TOO_MANY = f"over the limit of {limits.MESSAGE_VALUES:,} values"
#: The field that names an object's type, where the schema allows several.
TYPE_FIELD = "@type"
NANOS = 10**9
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_LONGEST_NUMBER = 400
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.(?P<fraction>\d+))?)?"
_MOMENT = re.compile(rf"{_DAY}(?:[T ]{_CLOCK} ?(?:Z|UTC|[-+]\d\d(?::?\d\d){{0,2}})?)?", re.ASCII)
_BOOLS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)
_exact_json = msgspec.json.Decoder(float_hook=Decimal).decode


class Misfit(Exception):
    """A value does not fit its schema. The text never quotes the value, since reasons are counted and logged."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        #: The names of the fields that lead to the value. Each is added as the error passes through it.
        self.path: list[str] = []

    def __str__(self) -> str:
        return f"{'.'.join(self.path)}: {self.problem}" if self.path else self.problem


class OverLimit(Misfit):
    """This concerns the whole message, so it names no field, and no other branch of a union is tried."""

    def __str__(self) -> str:
        return self.problem


class Allowance:
    """How many more values and levels one message may have. A few bytes can stand for a great many values."""

    def __init__(self) -> None:
        self._values, self._levels = limits.MESSAGE_VALUES, limits.MESSAGE_DEPTH

    def spend(self, values: int) -> None:
        self._values -= values
        if self._values < 0:
            raise OverLimit(TOO_MANY)

    def enter(self, fields: int) -> None:
        """Count a record with this many fields, until `leave` is called."""
        self.spend(1 + fields)
        self._levels -= 1
        if self._levels < 0:
            raise OverLimit(TOO_DEEP)

    def leave(self) -> None:
        self._levels += 1


@dataclass(frozen=True)
class Habits:
    """The spec's `timezone` and `nulls`, which mean the same for an event that is encoded as for one that is loaded."""

    timezone: str = "UTC"
    nulls: tuple[str, ...] = ()

    def is_blank(self, value: Any) -> bool:
        """Whether it is a text that stands for no value, in a field that does not hold texts."""
        return isinstance(value, str) and value.strip() in ("", *self.nulls)


def expected(what: str, value: Any) -> Misfit:
    kinds = {type(None): "null", bool: "a boolean", str: "a text", list: "a list", dict: "an object"}
    found = kinds.get(type(value), "a number")
    return Misfit(f"expected {what}, got {found}" + (" that is not one" if found in ("a text", "a number") else ""))


def in_field(name: str, convert: Callable[..., T], *arguments: Any) -> T:
    """Call `convert`, and name the field in any Misfit."""
    try:
        return convert(*arguments)
    except Misfit as misfit:
        misfit.path.insert(0, name)
        raise


def refuse_unknown(names: Iterable[str]) -> None:
    if unknown := sorted(names):
        raise Misfit(f"the schema has no field {', '.join(repr(name[:60]) for name in unknown[:10])}")


def type_named(given: Any, names: list[str]) -> str:
    """The one of these full names that an event's `@type` gives, with or without its namespace."""
    found = [given] if given in names else [name for name in names if name.endswith(f".{given}")]
    if len(found) != 1:
        raise Misfit(f"expected {TYPE_FIELD} to name one of {', '.join(names[:20])}")
    return found[0]


def container(value: Any, kind: type[T]) -> T:
    """A list or a dict. A cell of a table holds one as JSON text."""
    if isinstance(value, str) and sum(map(value.count, "[{")) <= limits.MESSAGE_DEPTH:
        with suppress(ValueError, ArithmeticError):
            value = _exact_json(value)
    if not isinstance(value, kind):
        raise expected("a list" if kind is list else "an object", value)
    return value


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise Misfit(expected("a text", value).problem.removesuffix(" that is not one"))
    return value


def boolean(value: Any) -> bool:
    if isinstance(value, int | str) and (found := _BOOLS.get(str(value).strip().lower())) is not None:
        return found
    raise expected("a boolean", value)


def binary(value: Any) -> bytes:
    if isinstance(value, str):
        with suppress(ValueError):
            return base64.b64decode(value + "=" * (-len(value) % 4), altchars="-_", validate=True)
    raise expected("bytes in base64", value)


def is_number(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= _LONGEST_NUMBER and bool(_NUMBER.fullmatch(value.strip()))
    return type(value) in (int, Decimal)


def number(value: Any) -> Decimal:
    if not is_number(value):
        raise expected("a number such as 1234.5", value)
    exact = Decimal(value)
    if abs(exact.adjusted()) > _LONGEST_NUMBER or len(exact.as_tuple().digits) > _LONGEST_NUMBER:
        raise Misfit("the number is too long")
    return exact


def scaled(value: Any, decimals: int) -> int:
    """The number as a whole count of its last decimal place. Nothing is rounded."""
    numerator, denominator = number(value).as_integer_ratio()
    count, rest = divmod(numerator * 10**decimals, denominator)
    if rest:
        raise Misfit(f"it has more than {decimals} decimals" if decimals else "not a whole number")
    return count


def integer(value: Any, bits: int, signed: bool = True) -> int:
    whole = value if type(value) is int else scaled(value, 0)
    if not 0 <= whole + (signed << bits - 1) < 1 << bits:
        raise Misfit(f"outside the range of {'a' if signed else 'an unsigned'} {bits}-bit integer")
    return whole


def real(value: Any, bits: int) -> float:
    """The nearest floating-point number of that width."""
    if value in ("NaN", "Infinity", "-Infinity"):
        return float(value)
    with suppress(OverflowError):
        if math.isfinite(near := float(number(value))):
            return near if bits == 64 else struct.unpack("<f", struct.pack("<f", near))[0]
    raise Misfit(f"outside the range of a {bits}-bit floating-point number")


def day(value: Any) -> date:
    if isinstance(value, str) and re.fullmatch(_DAY, value.strip()):
        with suppress(ValueError):
            return date.fromisoformat(value.strip())
    raise expected("a date such as 2024-03-25", value)


def time_of_day(value: Any) -> int:
    """Nanoseconds since midnight."""
    if isinstance(value, str) and (found := re.fullmatch(_CLOCK, value.strip(), re.ASCII)):
        with suppress(ValueError):
            wall = time.fromisoformat(found[0])
            return (wall.hour * 3600 + wall.minute * 60 + wall.second) * NANOS + _nanoseconds(found)
    raise expected("a time of day such as 14:30:00", value)


def moment(value: Any, timezone: str | None) -> int:
    """Nanoseconds since 1970. `timezone` is for a text with no offset; None asks for a wall time, which has none."""
    if isinstance(value, str) and (found := _MOMENT.fullmatch(value.strip())):
        with suppress(ValueError):
            read = datetime.fromisoformat(f"{found[0][:11]}{found[0][11:].replace(' ', '').replace('UTC', 'Z')}")
            if read.tzinfo and not timezone:
                raise Misfit("a local timestamp has no offset")
            read = read.replace(microsecond=0, tzinfo=read.tzinfo or zones.zone(timezone or "UTC"))
            return (read - EPOCH) // timedelta(seconds=1) * NANOS + _nanoseconds(found)
    raise expected("a time such as 2024-03-25T14:30:00Z", value)


def _nanoseconds(found: re.Match[str]) -> int:
    return int((found["fraction"] or "").ljust(9, "0")[:9])
