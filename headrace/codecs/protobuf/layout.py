"""Comparing the binary layouts of two Protobuf messages."""

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor

from headrace.codecs.layouts import moved
from headrace.codecs.protobuf.descriptors import fields_of

_TYPE_NAMES = {number: name[5:].lower() for name, number in vars(FieldDescriptor).items() if name.startswith("TYPE_")}
#: The changes of type under which every value that was written keeps its meaning.
_WIDENINGS = {
    "int32": ("int64", "enum"),
    "enum": ("int32", "int64"),
    "uint32": ("int64", "uint64"),
    "sint32": ("sint64",),
    "string": ("bytes",),
    "bytes": ("string", "message"),
}


def change(old: Descriptor, new: Descriptor) -> str | None:
    """Why some body of the old message would be misread as the new one, or None. Fields may come and go."""
    waiting, seen = [(old, new)], set()
    for one, other in waiting:
        if (one, other) in seen:
            continue
        seen.add((one, other))
        numbers = [{name: field.number for name, field in fields_of(each).items()} for each in (one, other)]
        if found := moved(numbers[0], numbers[1], one.full_name):
            return found
        twins = {field.number: field for field in fields_of(other).values()}
        for field in fields_of(one).values():
            if twin := twins.get(field.number):
                if found := _other_meaning(field, twin):
                    return found
                waiting += [(field.message_type, twin.message_type)] if field.message_type else []
    return None


def _other_meaning(field: FieldDescriptor, twin: FieldDescriptor) -> str | None:
    before, now = _TYPE_NAMES[field.type], _TYPE_NAMES[twin.type]
    if now not in (before, *_WIDENINGS.get(before, ())):
        return f"{field.full_name} was {before}, and is now {now}"
    if field.is_repeated and not twin.is_repeated:
        return f"{field.full_name} is no longer repeated"
    if field.enum_type and twin.enum_type:
        return moved(_numbers(field.enum_type), _numbers(twin.enum_type), field.enum_type.full_name)
    return None


def _numbers(enum: EnumDescriptor) -> dict[str, int]:
    return {value.name: value.number for value in enum.values}
