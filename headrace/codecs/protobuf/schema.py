"""The Protobuf messages of one descriptor set, and the bodies that are written with them."""

from collections.abc import Callable
from functools import cache
from typing import Any, Self

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from headrace import limits
from headrace.codecs import fitting, framing
from headrace.codecs.fitting import TYPE_FIELD, Habits, Misfit
from headrace.codecs.protobuf import layout
from headrace.codecs.protobuf.building import Builder, JsonReader
from headrace.codecs.protobuf.counting import count
from headrace.codecs.protobuf.descriptors import DescriptorSet, indexes_in
from headrace.codecs.protobuf.spelling import Spellers


class ProtobufSchema:
    def __init__(self, content: bytes, name: str | None) -> None:
        """With no `name`, Confluent's indexes choose each body's message in the set's last file."""
        self._declared = DescriptorSet(content)
        self._top = self._declared.find(name) if name else None
        self._indexes = indexes_in((self._top or self._declared.own[-1]).file)
        self._at = {indexes: each for each, indexes in self._indexes.items()}
        self._bare = self._top or self._at[0,]
        tops = [self._top] if self._top else list(self._indexes)
        self._json_spellers = cache(lambda: Spellers(tops, self._declared, self._declared))
        # The parser sets aside a number that a proto2 enum lacks, and so loses its place in a list.
        numbered = DescriptorSet(content, enums_as_numbers=True)
        twins = [numbered.find(each.full_name) for each in tops]
        spellers = Spellers(twins, numbered, self._declared)
        self._readers = {each: _reader(twin, spellers) for each, twin in zip(tops, twins, strict=True)}
        self.read = self._readers[self._bare]

    def read_framed(self, body: bytes) -> Any:
        indexes, body = framing.split_indexes(body)
        if (named := self._at.get(indexes)) is None:
            raise Misfit("its message indexes name a message that the schema lacks; update message.schema")
        if not self._top:
            return {TYPE_FIELD: named.full_name, **self._readers[named](body)}
        if named is not self._top:
            raise Misfit(f"it is a {named.full_name}; to read every message of its file, leave out message.type")
        return self.read(body)

    def read_json(self, value: Any) -> Any:
        return JsonReader(self._json_spellers()).read(self._bare, value)

    def write(self, event: Any, habits: Habits, as_json: bool) -> bytes:
        message = _built(self._bare, event, habits)
        if not as_json:
            return message.SerializeToString(deterministic=True)
        try:
            return json_format.MessageToJson(message, indent=None, descriptor_pool=self._declared.pool).encode()
        except (json_format.Error, DecodeError, TypeError, ValueError) as error:
            raise Misfit(f"Protobuf's JSON encoding cannot hold it: {error}") from None

    def write_framed(self, event: Any, habits: Habits) -> bytes:
        descriptor = self._top
        if not descriptor:
            event = dict(fitting.container(event, dict))
            by_name = {each.full_name: each for each in self._indexes}
            given = event.pop(TYPE_FIELD, self._bare.full_name if len(by_name) == 1 else None)
            descriptor = by_name[fitting.type_named(given, list(by_name))]
        body = _built(descriptor, event, habits).SerializeToString(deterministic=True)
        return framing.written_indexes(self._indexes[descriptor]) + body

    def change_to(self, other: Self) -> str | None:
        """Besides the top message, those of one name are compared, since an Any or the indexes may choose them."""
        twins = {each.full_name: each for each in other._declared.own}
        if self._top:
            pairs = [(self._top, other._top)] if other._top else []
        else:
            pairs = [(each, other._at[path]) for path, each in self._at.items() if path in other._at]
        pairs += [(each, twins[each.full_name]) for each in self._json_spellers().messages if each.full_name in twins]
        return next(filter(None, (layout.change(*pair) for pair in pairs)), None)

    def confusion_with(self, other: Self) -> str | None:
        return other.change_to(self) and self.change_to(other)

    @property
    def fields(self) -> list[FieldDescriptor]:
        """Every field that a body can hold, at any depth."""
        return list(self._json_spellers().singles)


def _reader(descriptor: Descriptor, spellers: Spellers) -> Callable[[bytes], Any]:
    parse, spell = GetMessageClass(descriptor).FromString, spellers.messages[descriptor]
    # A body of up to this size cannot pass the limit, so its values need not be counted.
    small = limits.MESSAGE_VALUES // (2 + max(map(len, spellers.defaults.values()))) - 1

    def read(body: bytes) -> Any:
        try:
            if len(body) > small:
                count(body, descriptor)
            message = parse(body)
        except (DecodeError, IndexError):
            raise Misfit(
                f"it is cut short, nested too deeply, or not a {descriptor.full_name}; check message.type"
            ) from None
        return spell(message)

    return read


def _built(descriptor: Descriptor, event: Any, habits: Habits) -> Any:
    message = Builder(habits).message(descriptor, event)
    if missing := message.FindInitializationErrors():
        raise Misfit(f"{missing[0]}: it is required, but missing")
    return message
