"""Protobuf's wire format, read and written in bulk: an object for each message would cost more than the rest."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

#: With these keys of gRPC metadata, our client tells the local broker how long a pull may wait, and the broker tells it
#: how many messages are left. Other servers ignore the first and omit the second.
WAIT_KEY = "headrace-wait-seconds"
UNACKNOWLEDGED_KEY = "headrace-unacknowledged"

Field = descriptor_pb2.FieldDescriptorProto


@lru_cache(maxsize=16_384)
def field_header(number: int, length: int) -> bytes:
    """What goes before `length` bytes of a text, bytes or message field."""
    header = bytearray([number << 3 | 2])
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    header.append(length)
    return bytes(header)


def field(number: int, value: bytes) -> bytes:
    return field_header(number, len(value)) + value


def fields(number: int, values: Iterable[bytes]) -> list[bytes]:
    return [field_header(number, len(value)) + value for value in values]


def merging_class(layout: dict[str, Any]) -> Any:
    """A message class that parses a list of messages into a list for each of their fields.

    When a singular message field occurs several times, protobuf merges the occurrences and joins their repeated fields.
    So this class declares every message field as singular and every other field as repeated. `layout` gives the fields
    in order of number, each as a type or a nested layout. A value that is empty or zero is not sent at all, so its list
    comes out shorter than the others.
    """

    def describe(message: Any, members: dict[str, Any]) -> None:
        for number, (name, kind) in enumerate(members.items(), 1):
            if isinstance(kind, dict):
                describe(message.nested_type.add(name=name.title()), kind)
                message.field.add(name=name, number=number, type=Field.TYPE_MESSAGE, type_name=name.title())
            else:
                message.field.add(name=name, number=number, type=kind, label=Field.LABEL_REPEATED)

    file = descriptor_pb2.FileDescriptorProto(name="columns.proto", syntax="proto3")
    describe(file.message_type.add(name="Columns"), layout)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Columns"))
