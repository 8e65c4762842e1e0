"""Values as JSON and as text, for whatever shows them to a person or a program."""

import base64
import json
import math
import re
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa


class JsonNumber(Decimal):
    """A number from a JSON column that an int or a float would print otherwise than it was sent."""

    text: str

    @classmethod
    def read(cls, text: str) -> "int | float | JsonNumber":
        usual = int(text) if re.fullmatch(r"-?\d{1,400}", text) else float(text)
        if repr(usual) == text:
            return usual
        number = cls(text, Context(traps=[]))
        number.text = text
        return number


def plain(value: Any) -> Any:
    """A value as JSON holds it: NUMERIC as text, TIMESTAMP as RFC 3339 in UTC, BYTES as base64."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Decimal) and not isinstance(value, JsonNumber):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None).isoformat() + "Z"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def records(table: "pa.Table") -> list[dict[str, Any]]:
    """A table's rows, with JSON columns as the values that they hold."""
    from headrace.schema import element_type, type_name

    def opened(value: Any, field: "pa.Field") -> Any:
        if isinstance(value, list):
            return [opened(item, field) for item in value]
        if isinstance(value, dict):
            return {child.name: opened(value[child.name], child) for child in element_type(field)}
        return value if value is None or type_name(field) != "JSON" else _parse_json(value)

    return [{field.name: opened(row[field.name], field) for field in table.schema} for row in table.to_pylist()]


_parse_json = json.JSONDecoder(parse_float=JsonNumber.read, parse_int=JsonNumber.read).decode


def dumps(value: Any, ensure_ascii: bool = True) -> str:
    """The plain form of a value as JSON text, with the numbers of JSON columns exactly as they were sent."""
    encode = json.JSONEncoder(ensure_ascii=ensure_ascii, default=str).encode

    def write(item: Any) -> str:
        if isinstance(item, JsonNumber):
            return item.text
        if isinstance(item, dict):
            return "{" + ", ".join(f"{encode(str(key))}: {write(inner)}" for key, inner in item.items()) + "}"
        return "[" + ", ".join(map(write, item)) + "]" if isinstance(item, list) else encode(item)

    return write(plain(value))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))
    unit, length = next((pair for pair in units if seconds >= 2 * pair[1]), units[-1])
    return counted(int(seconds // length), unit)


def harmless(text: str) -> str:
    """The text with its control characters spelled out, so that it cannot command a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def cell(value: Any) -> str:
    value = plain(value)
    return value if isinstance(value, str) else dumps(value, ensure_ascii=False)
