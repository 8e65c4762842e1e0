"""A parsed Protobuf message as values that msgspec writes exactly.

Google's `json_format` does a like job several times slower, and spells durations and wide integers as texts.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from google.protobuf import descriptor_pb2
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from headrace.codecs.fitting import TYPE_FIELD, Misfit
from headrace.codecs.protobuf.descriptors import ANY, DescriptorSet, fields_of, is_map, packed_type
from headrace.codecs.protobuf.known import KNOWN, is_one_value, is_wrapper
from headrace.files.spelling import exact_float, exact_float32

Spell = Callable[[Any], Any]
_CHECK = "check message.type and message.schema"


class Spellers:
    """A function for each message and field that some message types can hold. They are all made at the start."""

    def __init__(self, tops: Iterable[Descriptor], source: DescriptorSet, declared: DescriptorSet) -> None:
        """The `tops` are from `source`. That may lack the names in enums, which `declared` has."""
        self._declared = declared
        self.messages: dict[Descriptor, Spell] = {}
        #: Each message with nothing set. A field that has presence is then null, and any other has its default.
        self.defaults: dict[Descriptor, dict[str, Any]] = {}
        #: For one value of each field. None stands for a value that needs no change.
        self.singles: dict[FieldDescriptor, Spell | None] = {}
        for top in tops:
            self._message(top)
        if any(each.full_name == ANY for each in self.messages):
            for each in source.every:
                self._message(each)

    def _message(self, descriptor: Descriptor) -> Spell:
        if descriptor in self.messages:
            return self.messages[descriptor]
        fields = fields_of(descriptor)
        by_number = {field.number: field for field in fields.values()}
        defaults = self.defaults[descriptor] = {}
        table: dict[FieldDescriptor, tuple[str, Spell | None]] = {}

        def spell(message: Any) -> dict[str, Any]:
            row = defaults.copy()
            for field, value in message.ListFields():
                name, convert = table[field]
                row[name] = convert(value) if convert else value
            # The parser sets aside what it cannot read. A number that the schema lacks is a newer revision's field.
            for unknown in UnknownFieldSet(message) or ():
                if field := by_number.get(unknown.field_number):
                    raise Misfit(f"{field.name}: it does not have the schema's type; {_CHECK}")
            return row

        if known := KNOWN.get(descriptor.full_name):
            self.messages[descriptor] = known.spell
        elif descriptor.full_name == ANY:
            self.messages[descriptor] = partial(self._unpacked, descriptor, spell)
        else:
            self.messages[descriptor] = (lambda message: spell(message)["value"]) if is_wrapper(descriptor) else spell
        for name, field in fields.items():
            convert = self._field(field)
            table[field] = name, convert
            if field.is_repeated:
                defaults[name] = {} if is_map(field) else []
            elif not field.has_presence:
                defaults[name] = convert(field.default_value) if convert else field.default_value
            else:
                defaults[name] = None
        return self.messages[descriptor]

    def _unpacked(self, descriptor: Descriptor, packed: Spell, message: Any) -> Any:
        """An Any stays packed if its type is unknown, or if its bytes are not of that type."""
        type_url = message.type_url
        if (held := packed_type(descriptor, type_url)) and held in self.messages:
            with suppress(DecodeError, Misfit):
                value = self.messages[held](GetMessageClass(held).FromString(message.value))
                return {TYPE_FIELD: type_url, **({"value": value} if is_one_value(held) else value)}
        return packed(message)

    def _field(self, field: FieldDescriptor) -> Spell | None:
        if is_map(field):
            item = self._single(field.message_type.fields_by_name["value"]) or (lambda value: value)
            # A map has no order of its own, and one event must always give the same JSON.
            return lambda entries: {key_text(key): item(entries[key]) for key in sorted(entries)}
        single = self._single(field)
        if field.is_repeated:
            return (lambda values: list(map(single, values))) if single else list
        return single

    def _single(self, field: FieldDescriptor) -> Spell | None:
        spell: Spell | None
        if field.message_type:
            spell = self._message(field.message_type)
        elif enum := self._declared.enum_of(field):
            names = {value.number: value.name for value in reversed(enum.values)}
            spell = lambda number: names.get(number, number)  # noqa: E731
        elif field.type == field.TYPE_STRING and not _is_proto3(field.file):
            spell = _checked_text
        else:
            spell = {field.TYPE_DOUBLE: exact_float, field.TYPE_FLOAT: exact_float32}.get(field.type)
        self.singles[field] = spell
        return spell


def key_text(key: str | int | bytes) -> str:
    return str(key).lower() if isinstance(key, int) else _checked_text(key)


@lru_cache(maxsize=64)
def _is_proto3(file: FileDescriptor) -> bool:
    return descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb).syntax == "proto3"


def _checked_text(value: str | bytes) -> str:
    """Outside proto3 the parser does not refuse a string that is not UTF-8. It gives bytes."""
    if isinstance(value, bytes):
        raise Misfit("a string is not valid UTF-8")
    return value
