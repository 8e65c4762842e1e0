"""Small Avro schemas and Protobuf descriptor sets, and messages written with the formats' own libraries."""

import io
import json
import re

import fastavro
from google.protobuf import (
    any_pb2,
    descriptor_pb2,
    descriptor_pool,
    duration_pb2,
    field_mask_pb2,
    json_format,
    message_factory,
    struct_pb2,
    timestamp_pb2,
    wrappers_pb2,
)
from google.type import date_pb2, decimal_pb2, timeofday_pb2

_Field = descriptor_pb2.FieldDescriptorProto
_IMPORTS = (any_pb2, duration_pb2, field_mask_pb2, struct_pb2, timestamp_pb2, wrappers_pb2)
_IMPORTS += (date_pb2, decimal_pb2, timeofday_pb2)

TIMESTAMP_MICROS = {"type": "long", "logicalType": "timestamp-micros"}


def avro_record(fields, name="Event", **defaults):
    """A record's schema, from each field's type: avro_record({"id": "string", "n": ["null", "long"]}, n=None)."""
    listed = [
        {"name": key, "type": kind} | ({"default": defaults[key]} if key in defaults else {})
        for key, kind in fields.items()
    ]
    return {"type": "record", "name": name, "fields": listed}


def avro_schema(fields, **defaults):
    """The contents of an .avsc file."""
    return json.dumps(avro_record(fields, **defaults)).encode()


def avro_encoder(schema):
    """A function from a dict of Python values (datetime, Decimal, bytes) to a binary body."""
    parsed = fastavro.parse_schema(json.loads(schema))

    def encode(event):
        body = io.BytesIO()
        fastavro.schemaless_writer(body, parsed, event)
        return body.getvalue()

    return encode


def descriptor_set(messages, enums=None, syntax="proto3"):
    """The bytes that protoc would write, with its imports. Fields are numbered in order, from 1.

        descriptor_set({"Event": {"id": "string", "at": "google.protobuf.Timestamp", "tags": "repeated string"}})

    A type may also be "map<string, int64>", "optional int32", "required int32", "oneof:NAME string", or the name of one
    of the messages or enums.
    """
    enums = enums or {}
    file = descriptor_pb2.FileDescriptorProto(name="shop.proto", package="shop", syntax=syntax)
    for name, symbols in enums.items():
        file.enum_type.add(name=name, value=[{"name": symbol, "number": n} for n, symbol in enumerate(symbols)])

    def add(message, name, number, written):
        *words, kind = written.replace(", ", ",").split()
        field = message.field.add(name=name, number=number, label=_Field.LABEL_OPTIONAL)
        if found := re.fullmatch(r"map<(.+),(.+)>", kind):
            entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry", options={"map_entry": True})
            add(entry, "key", 1, found[1])
            add(entry, "value", 2, found[2])
            words, kind = ["repeated"], f"{message.name}.{entry.name}"
        if hasattr(_Field, f"TYPE_{kind.upper()}") and kind.islower():
            field.type = getattr(_Field, f"TYPE_{kind.upper()}")
        else:
            field.type = _Field.TYPE_ENUM if kind in enums else _Field.TYPE_MESSAGE
            field.type_name = f".{kind}" if kind.startswith("google.") else f".shop.{kind}"
        for word in words:
            if word.startswith("oneof:"):
                if word[6:] not in (names := [oneof.name for oneof in message.oneof_decl]):
                    names.append(message.oneof_decl.add(name=word[6:]).name)
                field.oneof_index = names.index(word[6:])
            else:
                field.label = getattr(_Field, f"LABEL_{word.upper()}")
                field.proto3_optional = word == "optional" and syntax == "proto3"

    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (key, written) in enumerate(fields.items(), 1):
            add(message, key, number, written)
        for field in message.field:
            if field.proto3_optional:
                field.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{field.name}")
    imports = [descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb) for module in _IMPORTS]
    file.dependency.extend(each.name for each in imports)
    return descriptor_pb2.FileDescriptorSet(file=[*imports, file]).SerializeToString()


def message_class(descriptors, name="shop.Event"):
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def protobuf_encoder(descriptors):
    """A function from a dict in Protobuf's JSON form to a binary body."""
    made = message_class(descriptors)
    return lambda event: json_format.ParseDict(
        event, made(), descriptor_pool=made.DESCRIPTOR.file.pool
    ).SerializeToString()
