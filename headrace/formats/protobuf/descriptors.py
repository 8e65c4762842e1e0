"""Finding messages in a descriptor set, the file that `protoc --descriptor_set_out` writes."""

from collections.abc import Iterable, Iterator

from google.protobuf import (
    any_pb2,
    descriptor_pb2,
    duration_pb2,
    empty_pb2,
    field_mask_pb2,
    struct_pb2,
    timestamp_pb2,
    wrappers_pb2,
)
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from headrace.errors import UsageError

_HOW = "Make one with: protoc --include_imports --descriptor_set_out=FILE YOURS.proto"
#: A descriptor set need not include these.
_MODULES = (any_pb2, descriptor_pb2, duration_pb2, empty_pb2, field_mask_pb2, struct_pb2, timestamp_pb2, wrappers_pb2)
_STANDARD = {module.DESCRIPTOR.name: module.DESCRIPTOR.serialized_pb for module in _MODULES}


def read_messages(content: bytes) -> list[Descriptor]:
    """Every message that the set defines, apart from Google's own, with each file's after those of its imports."""
    try:
        files = {file.name: file for file in descriptor_pb2.FileDescriptorSet.FromString(content).file}
    except DecodeError:
        files = {}
    if not files:
        raise UsageError(f"not a descriptor set. {_HOW}")
    pool, added = DescriptorPool(), dict[str, None]()

    def add(name: str) -> None:
        if name not in added:
            if name not in files and name not in _STANDARD:
                raise UsageError(f"it imports {name}, but does not include it. {_HOW}")
            file = files.get(name) or descriptor_pb2.FileDescriptorProto.FromString(_STANDARD[name])
            for imported in file.dependency:
                add(imported)
            pool.Add(file)
            added[name] = None

    try:
        for name in files:
            add(name)
    except (TypeError, RecursionError) as error:
        raise UsageError(f"not a valid descriptor set: {error}. {_HOW}") from error
    own = [name for name in added if not name.startswith(("google/protobuf/", "google/type/"))] or list(files)
    return [each for name in own for each in _with_nested(pool.FindFileByName(name).message_types_by_name.values())]


def find_message(content: bytes, name: str) -> Descriptor:
    messages = read_messages(content)
    try:
        return messages[0].file.pool.FindMessageTypeByName(name.removeprefix("."))
    except (KeyError, IndexError):
        names = ", ".join(each.full_name for each in messages[:20]) or "none"
        raise UsageError(f"it has no message {name}. Set message.type to the full name of one of: {names}") from None


def is_map(field: FieldDescriptor) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def fields_of(descriptor: Descriptor) -> dict[str, FieldDescriptor]:
    """A message's fields under their .proto names, and its extensions under their full names."""
    extensions = descriptor.file.pool.FindAllExtensions(descriptor) if descriptor.is_extendable else []
    ordered = sorted(extensions, key=lambda each: each.number)
    return {field.name: field for field in descriptor.fields} | {field.full_name: field for field in ordered}


def _with_nested(messages: Iterable[Descriptor]) -> Iterator[Descriptor]:
    for each in messages:
        if not each.GetOptions().map_entry:
            yield each
            yield from _with_nested(each.nested_types)
