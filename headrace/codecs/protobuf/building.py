"""Parsed JSON fitted to a Protobuf message: an event that is to be sent, or a body in Protobuf's JSON encoding."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import pyarrow as pa
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from headrace.codecs import fitting
from headrace.codecs.fitting import TYPE_FIELD, Allowance, Habits, Misfit, in_field
from headrace.codecs.protobuf.descriptors import ANY, is_map, packed_type
from headrace.codecs.protobuf.known import KNOWN, is_one_value, is_wrapper
from headrace.codecs.protobuf.spelling import Spellers, key_text

_Field = FieldDescriptor
_SCALARS: dict[int, Callable[[Any], Any]] = {
    _Field.CPPTYPE_INT32: lambda value: fitting.integer(value, 32),
    _Field.CPPTYPE_INT64: lambda value: fitting.integer(value, 64),
    _Field.CPPTYPE_UINT32: lambda value: fitting.integer(value, 32, signed=False),
    _Field.CPPTYPE_UINT64: lambda value: fitting.integer(value, 64, signed=False),
    _Field.CPPTYPE_FLOAT: lambda value: fitting.real(value, 32),
    _Field.CPPTYPE_DOUBLE: lambda value: fitting.real(value, 64),
    _Field.CPPTYPE_BOOL: fitting.boolean,
    _Field.CPPTYPE_STRING: fitting.text,
}


class Builder:
    """Builds the message for one event. Unlike `json_format`, it takes a table's texts, and rounds no integer."""

    def __init__(self, habits: Habits) -> None:
        self._habits = habits
        self._allowance = Allowance()

    def message(self, descriptor: Descriptor, value: Any) -> Any:
        made = GetMessageClass(descriptor)
        if unpacked := _unpacked(descriptor, value):
            type_url, held, inner = unpacked
            return made(type_url=type_url, value=self.message(held, inner).SerializePartialToString(deterministic=True))
        if descriptor.full_name == "google.protobuf.FieldMask" and isinstance(value, str):
            try:
                return json_format.ParseDict(value, made())
            except (json_format.ParseError, TypeError, ValueError):
                raise Misfit("not a valid FieldMask") from None
        known = KNOWN.get(descriptor.full_name)
        if known and not (isinstance(value, dict) and known.meaning != pa.json_()):
            known.fill(message := made(), value, self._habits)
            return message
        given = {"value": value} if is_wrapper(descriptor) else fitting.container(value, dict)
        fitting.refuse_unknown(name for name in given if not _named(descriptor, name))
        return made(**self._members(descriptor, given, self._single))

    def _members(
        self, descriptor: Descriptor, given: dict[str, Any], single: Callable[[FieldDescriptor, Any], Any]
    ) -> dict[str, Any]:
        """The fields that are set, under their .proto names. `single` converts each of their values."""
        self._allowance.enter(len(descriptor.fields))
        members: dict[str, Any] = {}
        taken: dict[object, str] = {}
        for name, value in given.items():
            if (field := _named(descriptor, name)) and not self._is_unset(field, value):
                if other := taken.get(field.containing_oneof or field):
                    # A table's row has an empty cell for each member of a oneof that is not set.
                    if value == "":
                        continue
                    if members.pop(other) not in ("", b""):
                        raise Misfit(f"only one of {other} and {name} may be set")
                taken[field.containing_oneof or field] = field.name
                members[field.name] = in_field(field.name, self._field, field, value, single)
        self._allowance.leave()
        return members

    def _is_unset(self, field: FieldDescriptor, value: Any) -> bool:
        held = field.message_type.full_name if field.message_type else ""
        if held == "google.protobuf.Value" and not field.is_repeated:
            return False
        is_text = field.cpp_type == field.CPPTYPE_STRING or held.endswith(("StringValue", "BytesValue"))
        return value is None or (self._habits.is_blank(value) and (field.is_repeated or not is_text))

    def _field(self, field: FieldDescriptor, value: Any, single: Callable[[FieldDescriptor, Any], Any]) -> Any:
        if is_map(field):
            key_field, item_field = (field.message_type.fields_by_name[name] for name in ("key", "value"))
            entries = fitting.container(value, dict).items()
            return {self._single(key_field, key): single(item_field, item) for key, item in entries}
        if field.is_repeated:
            return [single(field, item) for item in fitting.container(value, list)]
        return single(field, value)

    def _single(self, field: FieldDescriptor, value: Any) -> Any:
        if field.message_type:
            return self.message(field.message_type, value)
        if enum := field.enum_type:
            if isinstance(value, str) and value in enum.values_by_name:
                return enum.values_by_name[value].number
            if fitting.is_number(value):
                number = fitting.integer(value, 32)
                if number in enum.values_by_number or not enum.is_closed:
                    return number
            raise Misfit(f"expected one of {', '.join(list(enum.values_by_name)[:20])}")
        return fitting.binary(value) if field.type == field.TYPE_BYTES else _SCALARS[field.cpp_type](value)


class JsonReader(Builder):
    """Reads one body in Protobuf's JSON encoding, to give what the binary encoding of the same event gives.

    It may come from a newer revision, so an unknown field is passed over, and an unknown name in an enum is kept.
    """

    def __init__(self, spellers: Spellers) -> None:
        super().__init__(Habits())
        self._spellers = spellers

    def read(self, descriptor: Descriptor, value: Any) -> Any:
        if unpacked := _unpacked(descriptor, value):
            type_url, held, inner = unpacked
            read = self.read(held, inner)
            return {TYPE_FIELD: type_url, **({"value": read} if is_one_value(held) else read)}
        if is_one_value(descriptor):
            return self._spellers.messages[descriptor](self.message(descriptor, value))
        members = self._members(descriptor, fitting.container(value, dict), self._spelled)
        return self._spellers.defaults[descriptor] | members

    def _field(self, field: FieldDescriptor, value: Any, single: Callable[[FieldDescriptor, Any], Any]) -> Any:
        read = super()._field(field, value, single)
        return {key_text(key): read[key] for key in sorted(read)} if is_map(field) else read

    def _spelled(self, field: FieldDescriptor, value: Any) -> Any:
        if field.message_type:
            return self.read(field.message_type, value)
        is_name = field.enum_type and isinstance(value, str) and value.isidentifier()
        if is_name and value not in field.enum_type.values_by_name:
            return value
        spell = self._spellers.singles[field]
        return spell(self._single(field, value)) if spell else self._single(field, value)


def _named(descriptor: Descriptor, name: str) -> FieldDescriptor | None:
    return descriptor.fields_by_name.get(name) or _json_names(descriptor).get(name)


@lru_cache(maxsize=1_000)
def _json_names(descriptor: Descriptor) -> dict[str, FieldDescriptor]:
    return {field.json_name: field for field in descriptor.fields}


def _unpacked(descriptor: Descriptor, value: Any) -> tuple[str, Descriptor, Any] | None:
    """For an Any that is given with `@type`: its type's URL, that type, and the value that it holds."""
    if descriptor.full_name != ANY or TYPE_FIELD not in (given := dict(fitting.container(value, dict))):
        return None
    name = fitting.text(given.pop(TYPE_FIELD))
    if not (held := packed_type(descriptor, name)):
        raise Misfit(f"its {TYPE_FIELD} is one that the descriptor set lacks")
    inner = given["value"] if is_one_value(held) and given.keys() == {"value"} else given
    return name if "/" in name else f"type.googleapis.com/{name}", held, inner
