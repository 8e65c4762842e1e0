"""Finding messages in a descriptor set, the file that `protoc --descriptor_set_out` writes."""

from collections.abc import Iterable, Iterator
from typing import Any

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
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from headrace.errors import UsageError

ANY = "google.protobuf.Any"
_GOOGLES = ("google/protobuf/", "google/type/")
_HOW = "Make one with: protoc --include_imports --descriptor_set_out=FILE YOURS.proto"
#: A descriptor set need not include these.
_MODULES = (any_pb2, descriptor_pb2, duration_pb2, empty_pb2, field_mask_pb2, struct_pb2, timestamp_pb2, wrappers_pb2)
_STANDARD = {module.DESCRIPTOR.name: module.DESCRIPTOR.serialized_pb for module in _MODULES}


class DescriptorSet:
    def __init__(self, content: bytes, enums_as_numbers: bool = False) -> None:
        """With `enums_as_numbers`, each enum field becomes an int32, which is encoded alike but takes any number."""
        try:
            files = {file.name: file for file in descriptor_pb2.FileDescriptorSet.FromString(content).file}
        except DecodeError:
            files = {}
        if not files:
            raise UsageError(f"not a descriptor set. {_HOW}")
        self.pool, added = DescriptorPool(), dict[str, None]()

        def add(name: str) -> None:
            if name not in added:
                if name not in files and name not in _STANDARD:
                    raise UsageError(f"it imports {name}, but does not include it. {_HOW}")
                file = files.get(name) or descriptor_pb2.FileDescriptorProto.FromString(_STANDARD[name])
                for imported in file.dependency:
                    add(imported)
                if enums_as_numbers and file.syntax != "proto3" and name not in _STANDARD:
                    _number_enums(file.extension, file.message_type)
                self.pool.Add(file)
                added[name] = None

        try:
            for name in files:
                add(name)
        except (TypeError, RecursionError) as error:
            raise UsageError(f"not a valid descriptor set: {error}. {_HOW}") from error
        #: Every message, with each file's after those of its imports.
        self.every = self._messages(added)
        #: The same without Google's own, unless there are no others.
        self.own = self._messages(name for name in added if not name.startswith(_GOOGLES)) or self._messages(files)
        if not self.own:
            raise UsageError(f"it defines no message. {_HOW}")

    def _messages(self, files: Iterable[str]) -> list[Descriptor]:
        return [each for name in files for each in indexes_in(self.pool.FindFileByName(name))]

    def find(self, name: str) -> Descriptor:
        try:
            return self.pool.FindMessageTypeByName(name.removeprefix("."))
        except KeyError:
            names = ", ".join(each.full_name for each in self.own[:20])
            raise UsageError(
                f"it has no message {name}. Set message.type to the full name of one of: {names}"
            ) from None

    def enum_of(self, field: FieldDescriptor) -> EnumDescriptor | None:
        """The enum that this set declares for a field, which may come from the set with `enums_as_numbers`."""
        if field.is_extension:
            return self.pool.FindExtensionByName(field.full_name).enum_type
        return self.find(field.containing_type.full_name).fields_by_name[field.name].enum_type


def _number_enums(fields: Iterable[Any], messages: Iterable[Any]) -> None:
    for field in fields:
        if field.type == field.TYPE_ENUM:
            field.type = field.TYPE_INT32
            field.ClearField("type_name")
            field.ClearField("default_value")
    for message in messages:
        _number_enums([*message.field, *message.extension], message.nested_type)


def indexes_in(file: FileDescriptor) -> dict[Descriptor, tuple[int, ...]]:
    """Each message of the file in order, with its place there: its index, after those of the messages around it."""

    def below(messages: Iterable[Descriptor], path: tuple[int, ...]) -> Iterator[tuple[Descriptor, tuple[int, ...]]]:
        for index, each in enumerate(messages):
            if not each.GetOptions().map_entry:
                yield each, (*path, index)
                yield from below(each.nested_types, (*path, index))

    return dict(below(file.message_types_by_name.values(), ()))


def packed_type(any_message: Descriptor, type_url: str) -> Descriptor | None:
    """The message that an Any with this `type_url` holds, if the Any's own descriptor set has it."""
    try:
        return any_message.file.pool.FindMessageTypeByName(type_url.rpartition("/")[2])
    except KeyError:
        return None


def is_map(field: FieldDescriptor) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def fields_of(descriptor: Descriptor) -> dict[str, FieldDescriptor]:
    """A message's fields under their .proto names, and its extensions under their full names."""
    extensions = descriptor.file.pool.FindAllExtensions(descriptor) if descriptor.is_extendable else []
    ordered = sorted(extensions, key=lambda each: each.number)
    return {field.name: field for field in descriptor.fields} | {field.full_name: field for field in ordered}
