"""Google's message types that stand for one value, such as a time: how each is spelled, and how it is built."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
from google.protobuf.descriptor import Descriptor

from headrace.codecs import fitting
from headrace.codecs.fitting import EPOCH, NANOS, Habits, Misfit
from headrace.codecs.protobuf.descriptors import ANY
from headrace.files.spelling import exact_decimal, exact_float, time_text

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WRAPPERS = {f"google.protobuf.{name}Value" for name in _WRAPPED}
_LARGEST_EXACT_INTEGER = 2**53


@dataclass(frozen=True)
class Known:
    #: The type that `init` takes it for.
    meaning: pa.DataType
    #: From the message to a value that msgspec writes exactly.
    spell: Callable[[Any], Any]
    #: Sets an empty message from parsed JSON.
    fill: Callable[[Any, Any, Habits], None]


def is_wrapper(descriptor: Descriptor) -> bool:
    """Whether it stands for its one field, `value`."""
    return descriptor.full_name in _WRAPPERS


def is_one_value(descriptor: Descriptor) -> bool:
    """Whether an Any that holds it has it under `value`, and not as fields beside `@type`."""
    name = descriptor.full_name
    return name in KNOWN or name in _WRAPPERS or name in (ANY, "google.protobuf.FieldMask")


def _timestamp(message: Any) -> datetime | str:
    seconds, nanos = message.seconds, message.nanos
    if not 0 <= nanos < NANOS:
        raise Misfit("a Timestamp's nanos are outside 0 to 999,999,999")
    if not nanos % 1_000:
        try:
            return EPOCH + timedelta(0, seconds, nanos // 1_000)
        except OverflowError:
            pass
    return f"{time_text(seconds, pa.timestamp('s'))}.{nanos:09}Z"


def _fill_timestamp(message: Any, value: Any, habits: Habits) -> None:
    message.seconds, message.nanos = divmod(fitting.moment(value, habits.timezone), NANOS)


def _duration(message: Any) -> Any:
    digits = f"{Decimal(f'{message.seconds * NANOS + message.nanos}e-9'):f}"
    return exact_decimal(Decimal(digits.rstrip("0").rstrip(".")))


def _fill_duration(message: Any, value: Any, _: Habits) -> None:
    count = fitting.scaled(value.removesuffix("s") if isinstance(value, str) else value, 9)
    sign = -1 if count < 0 else 1
    message.seconds, message.nanos = (fitting.integer(sign * part, 64) for part in divmod(abs(count), NANOS))


def _value(message: Any) -> Any:
    kind = message.WhichOneof("kind")
    if kind in (None, "null_value"):
        return None
    value = getattr(message, kind)
    if kind == "number_value":
        return int(value) if value.is_integer() and abs(value) <= _LARGEST_EXACT_INTEGER else exact_float(value)
    return _struct(value) if kind == "struct_value" else _list(value) if kind == "list_value" else value


def _struct(message: Any) -> dict[str, Any]:
    return {key: _value(message.fields[key]) for key in sorted(message.fields)}


def _list(message: Any) -> list[Any]:
    return list(map(_value, message.values))


def _fill_value(message: Any, value: Any, habits: Habits) -> None:
    if value is None:
        message.null_value = 0
    elif isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, str):
        message.string_value = value
    elif isinstance(value, dict):
        _fill_struct(message.struct_value, value, habits)
    elif isinstance(value, list):
        _fill_list(message.list_value, value, habits)
    else:
        message.number_value = fitting.real(value, 64)
        if isinstance(value, int) and message.number_value != value:
            raise Misfit("a Struct would round this integer; send it as a text")


def _fill_struct(message: Any, value: Any, habits: Habits) -> None:
    message.SetInParent()
    for key, item in fitting.container(value, dict).items():
        _fill_value(message.fields[key], item, habits)


def _fill_list(message: Any, value: Any, habits: Habits) -> None:
    message.SetInParent()
    for item in fitting.container(value, list):
        _fill_value(message.values.add(), item, habits)


def _fill_date(message: Any, value: Any, _: Habits) -> None:
    day = fitting.day(value)
    message.year, message.month, message.day = day.year, day.month, day.day


def _time_of_day(message: Any) -> str:
    if not 0 <= message.nanos < NANOS:
        raise Misfit("a TimeOfDay's nanos are outside 0 to 999,999,999")
    return f"{message.hours:02}:{message.minutes:02}:{message.seconds:02}.{message.nanos:09}".removesuffix(".000000000")


def _fill_time_of_day(message: Any, value: Any, _: Habits) -> None:
    seconds, message.nanos = divmod(fitting.time_of_day(value), NANOS)
    message.hours, message.minutes, message.seconds = seconds // 3600, seconds // 60 % 60, seconds % 60


def _fill_decimal(message: Any, value: Any, _: Habits) -> None:
    message.value = f"{fitting.number(value):f}"


#: Protobuf's JSON encoding writes those of google.type as objects, and the others as they are spelled here.
KNOWN = {
    "google.protobuf.Timestamp": Known(pa.timestamp("us", "UTC"), _timestamp, _fill_timestamp),
    "google.protobuf.Duration": Known(pa.decimal128(38, 9), _duration, _fill_duration),
    "google.protobuf.Value": Known(pa.json_(), _value, _fill_value),
    "google.protobuf.Struct": Known(pa.json_(), _struct, _fill_struct),
    "google.protobuf.ListValue": Known(pa.json_(), _list, _fill_list),
    "google.type.Date": Known(pa.date32(), lambda day: f"{day.year:04}-{day.month:02}-{day.day:02}", _fill_date),
    "google.type.TimeOfDay": Known(pa.time64("us"), _time_of_day, _fill_time_of_day),
    "google.type.Decimal": Known(pa.decimal128(38, 9), lambda number: number.value, _fill_decimal),
}
