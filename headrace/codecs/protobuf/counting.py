"""Counting the values in a large body before it is parsed. Two bytes can stand for a message of many fields."""

from contextlib import suppress
from functools import lru_cache

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from headrace.codecs.fitting import Allowance
from headrace.codecs.protobuf.descriptors import ANY, fields_of, packed_type

_VARINT, _FIXED_64, _SIZED, _GROUP_START, _GROUP_END, _FIXED_32 = range(6)
_CONTINUING_BYTES = bytes(range(0x80, 0x100))
_WIDTHS = {
    **dict.fromkeys((FieldDescriptor.TYPE_DOUBLE, FieldDescriptor.TYPE_FIXED64, FieldDescriptor.TYPE_SFIXED64), 8),
    **dict.fromkeys((FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_FIXED32, FieldDescriptor.TYPE_SFIXED32), 4),
}


def count(body: bytes, descriptor: Descriptor) -> None:
    """Raise OverLimit as soon as a limit is passed. Some damage raises IndexError; the parser finds the rest."""
    _count(body, 0, len(body), descriptor, Allowance())


def _count(body: bytes, at: int, end: int, descriptor: Descriptor | None, allowance: Allowance) -> int:
    """Count one message, or one group, and return where it ends."""
    fields = _by_number(descriptor)
    allowance.enter(len(fields))
    sized: dict[int, slice] = {}
    while at < end:
        tag, at = _varint(body, at)
        field, wire_type = fields.get(tag >> 3), tag & 7
        inner = field.message_type if field else None
        allowance.spend(1)
        if wire_type == _GROUP_END:
            break
        if wire_type == _GROUP_START:
            at = _count(body, at, end, inner, allowance)
        elif wire_type == _VARINT:
            at = _varint(body, at)[1]
        elif wire_type == _SIZED:
            size, at = _varint(body, at)
            sized[tag >> 3] = slice(at, at + size)
            if inner:
                _count(body, at, at + size, inner, allowance)
            elif field and field.cpp_type != field.CPPTYPE_STRING:
                packed, width = body[at : at + size], _WIDTHS.get(field.type)
                allowance.spend(len(packed) // width if width else len(packed.translate(None, _CONTINUING_BYTES)))
            at += size
        else:
            at += 8 if wire_type == _FIXED_64 else 4
    is_any = descriptor and descriptor.full_name == ANY and {1, 2} <= sized.keys()
    if is_any and (held := packed_type(descriptor, body[sized[1]].decode(errors="replace"))):
        with suppress(IndexError):  # A damaged value stays packed.
            _count(body, sized[2].start, sized[2].stop, held, allowance)
    allowance.leave()
    return at


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (body[at + place] & 0x7F) << 7 * place
        if body[at + place] < 0x80:
            return value, at + place + 1
    raise IndexError("a varint has at most ten bytes")


@lru_cache(maxsize=1_000)
def _by_number(descriptor: Descriptor | None) -> dict[int, FieldDescriptor]:
    return {field.number: field for field in fields_of(descriptor).values()} if descriptor else {}
