"""Parsed JSON as the values that fastavro writes. Each is checked against its type more strictly than it would."""

from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import pyarrow as pa

from headrace.codecs import fitting
from headrace.codecs.avro.types import Type
from headrace.codecs.fitting import EPOCH, TYPE_FIELD, Allowance, Habits, Misfit, OverLimit, expected, in_field
from headrace.files.spelling import exact_float

_NANOSECONDS_IN = {"ms": 1_000_000, "us": 1_000, "ns": 1}
#: For each type of JSON value, the branches of a union that are tried before the others, the most exact first.
_PREFERRED = {str: ("enum", "string"), int: ("int", "long"), Decimal: ("bytes", "fixed", "double"), bool: ("boolean",)}


class Datums:
    """Fits one message. A union's value becomes the pair of its branch's label and that value.

    With `encoded`, the JSON is Avro's own encoding: bytes are code points, a logical type is the type that carries it,
    and a union's value is in an object that names its branch. Otherwise it is an event as a user would write it.
    """

    def __init__(self, habits: Habits, encoded: bool, names_branches: bool | None = None) -> None:
        self._habits = habits
        self._encoded = encoded
        self._names_branches = encoded if names_branches is None else names_branches
        self._allowance = Allowance()

    def fit(self, each: Type, value: Any) -> Any:
        if each.kind == "record":
            return self._record(each, fitting.container(value, dict))
        if each.kind == "union":
            return self._union(each, value)
        if each.kind == "array":
            return [self.fit(each.parts["items"], item) for item in fitting.container(value, list)]
        if each.kind == "map":
            return {key: self.fit(each.parts["values"], item) for key, item in fitting.container(value, dict).items()}
        if each.kind == "null":
            if value is not None and not self._habits.is_blank(value):
                raise expected("null", value)
            return None
        if each.kind in ("bytes", "fixed"):
            data = _code_points(value) if self._encoded else _bytes(each, value)
            if len(data) != each.written.get("size", len(data)):
                raise Misfit(f"expected {each.written['size']} bytes")
            return data
        if each.kind in ("int", "long"):
            count = value if fitting.is_number(value) else self._count(each.meaning, value)
            return fitting.integer(count, 32 if each.kind == "int" else 64)
        if each.kind in ("float", "double"):
            return fitting.real(value, 32 if each.kind == "float" else 64)
        if each.kind == "enum" and value not in each.written["symbols"]:
            raise Misfit(f"expected one of {', '.join(each.written['symbols'][:20])}")
        return fitting.boolean(value) if each.kind == "boolean" else fitting.text(value)

    def _record(self, each: Type, given: dict[str, Any]) -> dict[str, Any]:
        """A message from a newer revision may have more fields. An event that is being sent may not."""
        if not self._encoded:
            fitting.refuse_unknown(given.keys() - each.parts.keys())
        self._allowance.enter(len(each.parts))
        try:
            return {
                field["name"]: in_field(field["name"], self._field, part, field, given)
                for field, part in zip(each.written["fields"], each.parts.values(), strict=True)
            }
        finally:
            self._allowance.leave()

    def _field(self, each: Type, field: dict[str, Any], given: dict[str, Any]) -> Any:
        value = given.get(field["name"])
        branches = each.parts if each.kind == "union" else {each.kind: each}
        blank = not self._encoded and self._habits.is_blank(value) and not any(map(_holds_text, branches.values()))
        if field["name"] in given and not blank:
            return self.fit(each, value)
        if "default" in field and (field["name"] not in given or "null" not in branches):
            return Datums(Habits(), encoded=True, names_branches=False).fit(each, field["default"])
        if "null" not in branches:
            raise Misfit("it is missing, and has no default")
        return self.fit(each, None)

    def _union(self, each: Type, value: Any) -> tuple[str, Any]:
        if self._names_branches and isinstance(value, dict):
            label = next(iter(value), "")
            named = [label] if label in each.parts else [full for full in each.parts if full.endswith(f".{label}")]
            if len(value) != 1 or len(named) != 1:
                raise Misfit(f"expected an object that names one of {', '.join(each.parts)}")
            return named[0], self.fit(each.parts[named[0]], value[label])
        if not self._encoded and (chosen := self._alternative(each, value)):
            return chosen
        misfits = []
        for branch in sorted(each.parts.values(), key=partial(_rank, value)):
            try:
                return branch.label, self.fit(branch, value)
            except OverLimit:
                raise
            except Misfit as misfit:
                misfits += [] if branch.kind == "null" else [misfit]
        raise misfits[0] if len(misfits) == 1 else Misfit(f"it fits none of {', '.join(each.parts)}")

    def _alternative(self, each: Type, value: Any) -> tuple[str, Any] | None:
        """An object as one of a union's several records: the one that its `@type` names, or the only one it fits."""
        if not (records := {record.label: record for record in each.alternatives}):
            return None
        try:
            given = dict(fitting.container(value, dict))
        except Misfit:
            return None
        if TYPE_FIELD in given:
            label = fitting.type_named(given.pop(TYPE_FIELD), list(records))
            # A table's row has a null for each field that only the other records have.
            own = {name: item for name, item in given.items() if item is not None or name in records[label].parts}
            return label, self.fit(records[label], own)
        fitted = []
        for label, record in records.items():
            try:
                fitted.append((label, self.fit(record, given)))
            except OverLimit:
                raise
            except Misfit:
                continue
        if len(fitted) > 1:
            raise Misfit(f"it fits both {fitted[0][0]} and {fitted[1][0]}, so name one in its field {TYPE_FIELD}")
        return fitted[0] if fitted else None

    def _count(self, meaning: Any, value: Any) -> Any:
        """The count that stands for a date or a time. What is finer than its unit is dropped."""
        if self._encoded or not pa.types.is_temporal(meaning):
            return value
        if pa.types.is_date(meaning):
            return (fitting.day(value) - EPOCH.date()).days
        if pa.types.is_time(meaning):
            return fitting.time_of_day(value) // _NANOSECONDS_IN[meaning.unit]
        return fitting.moment(value, self._habits.timezone if meaning.tz else None) // _NANOSECONDS_IN[meaning.unit]


def _rank(value: Any, branch: Type) -> int:
    """A boolean is tried last, since it would take a 1 or a 0 that another branch holds as a number."""
    preferred = _PREFERRED.get(type(value), ())
    return preferred.index(branch.kind) if branch.kind in preferred else len(preferred) + (branch.kind == "boolean")


def _holds_text(each: Type) -> bool:
    return each.kind == "string" or (each.kind == "bytes" and each.meaning == pa.binary())


def _code_points(value: Any) -> bytes:
    try:
        return fitting.text(value).encode("latin-1")
    except UnicodeError:
        raise Misfit("expected bytes, as code points below 256") from None


def _bytes(each: Type, value: Any) -> bytes:
    if pa.types.is_decimal(each.meaning):
        count = fitting.scaled(value, each.written.get("scale", 0))
        if abs(count) >= 10 ** each.written["precision"]:
            raise Misfit(f"it has more than the {each.written['precision']} digits of its decimal")
        return count.to_bytes(each.written.get("size", count.bit_length() // 8 + 1), signed=True)
    if each.meaning == pa.uuid():
        with suppress(ValueError):
            return UUID(fitting.text(value)).bytes
        raise expected("a UUID", value)
    return fitting.binary(value)


def json_encoded(datum: Any) -> Any:
    """A value from `Datums.fit`, ready to be written as Avro's JSON encoding."""
    if isinstance(datum, tuple):
        return None if datum[1] is None else {datum[0]: json_encoded(datum[1])}
    if isinstance(datum, dict):
        return {key: json_encoded(item) for key, item in datum.items()}
    if isinstance(datum, list):
        return list(map(json_encoded, datum))
    if isinstance(datum, float):
        return exact_float(datum)
    return datum.decode("latin-1") if isinstance(datum, bytes) else datum
