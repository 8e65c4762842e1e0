"""Reading Avro's binary encoding exactly, and within limits.

fastavro calls a registered function for each value that has a logical type. The schemas here use that to spell
values, and to count them, since fastavro itself believes any count and any depth that a body claims.
"""

import io
import math
import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from operator import itemgetter
from typing import Any
from uuid import UUID

import fastavro
import pyarrow as pa

from headrace import limits
from headrace.codecs.avro.types import Type, boxed, hooked
from headrace.codecs.fitting import EPOCH, Allowance, Misfit
from headrace.files.spelling import exact_decimal, exact_float, exact_float32, time_text

#: A field of this name comes first in each counted record. Its type is null, so it takes no bytes.
_ENTRANCE = "headrace entrance"
_WRONG_SCHEMA = "if its producer has another schema, name that in message.schema"

_reading = threading.local()


class Reader:
    def __init__(self, top: Type) -> None:
        def outermost(each: Type, schema: Any) -> Any:
            """fastavro would parse a bare union again for every body."""
            return (
                boxed(f"Top{id(top)}", schema, itemgetter("item")) if each is top and each.kind == "union" else schema
            )

        self._quick = top.for_fastavro(lambda each, schema: outermost(each, _spelled(each, schema)))
        self._counted = top.for_fastavro(lambda each, schema: outermost(each, _counted(each, _spelled(each, schema))))
        #: A body of up to this size cannot pass a limit, so its values need not be counted.
        self._small = limits.MESSAGE_VALUES / _values_per_byte(top, {}) - 1

    def read(self, body: bytes) -> Any:
        schema, stream = self._quick, io.BytesIO(body)
        if len(body) > self._small:
            schema, _reading.allowance = self._counted, Allowance()
        try:
            value = fastavro.schemaless_reader(stream, schema)
        except Misfit:
            raise
        except Exception:  # Damaged bytes make fastavro raise errors of many classes.
            raise Misfit(f"it is cut short, or does not follow the schema; {_WRONG_SCHEMA}") from None
        if stream.read(1):
            raise Misfit(f"bytes are left over after the record; {_WRONG_SCHEMA}")
        return value


def _spelled(each: Type, schema: Any) -> Any:
    """fastavro would take a negative index from the end of a union or an enum. Here it finds nothing to read."""
    if each.kind == "union":
        unreadable = [hooked({"type": "null"}, {}.__getitem__)] * 64  # That is every index of one byte.
        return each.naming_alternatives(schema) + unreadable
    if each.kind == "enum":
        return hooked({"type": "int"}, dict(enumerate(schema["symbols"])).__getitem__)
    spell = None if each.meaning is None else speller(each.meaning)
    return hooked(schema, spell) if spell else schema


def speller(meaning: pa.DataType) -> Callable[[Any], Any] | None:
    if pa.types.is_floating(meaning):
        return exact_float32 if meaning == pa.float32() else exact_float
    if pa.types.is_decimal(meaning):
        return partial(_decimal, f"e{-meaning.scale}")
    if pa.types.is_timestamp(meaning) and meaning.unit != "ns":
        unit = timedelta(microseconds=1_000 if meaning.unit == "ms" else 1)
        return partial(_timestamp, meaning, EPOCH if meaning.tz else EPOCH.replace(tzinfo=None), unit)
    if pa.types.is_temporal(meaning):
        return partial(time_text, kind=meaning)
    return (lambda value: UUID(bytes=value)) if meaning == pa.uuid() else None


def _decimal(exponent: str, value: bytes) -> Any:
    return exact_decimal(Decimal(f"{int.from_bytes(value, signed=True)}{exponent}"))


def _timestamp(meaning: pa.DataType, epoch: datetime, unit: timedelta, count: int) -> datetime | str:
    try:
        return epoch + unit * count
    except OverflowError:
        return time_text(count, meaning)


def _counted(each: Type, schema: Any) -> Any:
    """The type's definition, with hooks that charge the allowance of the message that is being read."""
    if each.kind == "record":
        entrance = hooked({"type": "null"}, lambda _: _reading.allowance.enter(len(each.parts)))
        return hooked(schema | {"fields": [{"name": _ENTRANCE, "type": entrance}, *schema["fields"]]}, _leave)
    if each.kind in ("array", "map"):
        [part] = each.parts
        cost = limits.MESSAGE_VALUES // (limits.HOLLOW_ITEMS + 1) if _has_hollow_items(each) else 1
        return schema | {part: boxed(f"Item{id(each)}", schema[part], partial(_unbox, cost))}
    return schema


def _leave(record: dict[str, Any]) -> dict[str, Any]:
    _reading.allowance.leave()
    del record[_ENTRANCE]
    return record


def _unbox(cost: int, box: dict[str, Any]) -> Any:
    _reading.allowance.spend(cost)
    return box["item"]


def _has_hollow_items(each: Type) -> bool:
    """Whether it is a list of items that take no bytes, so that a body of any size can claim any number of them."""
    return each.kind == "array" and all(
        part.kind in ("null", "record") or part.written.get("size") == 0 for part in each.inner()
    )


def _values_per_byte(each: Type, known: dict[Type, float]) -> float:
    """An upper bound: one byte can start no more than the whole type. It is infinite for a recursive type."""
    if each not in known:
        known[each] = math.inf
        if not _has_hollow_items(each):
            known[each] = 2 + sum(_values_per_byte(part, known) for part in each.parts.values())
    return known[each]
