"""The columns that an Avro schema, a Protobuf message or a BigQuery table's schema declares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import pyarrow as pa
from google.protobuf.descriptor import Descriptor, FieldDescriptor

from headrace import limits
from headrace.codecs.avro.types import Type as AvroType
from headrace.codecs.fitting import TYPE_FIELD
from headrace.codecs.protobuf.descriptors import ANY, is_map
from headrace.codecs.protobuf.known import KNOWN, is_wrapper
from headrace.errors import UsageError
from headrace.producer.infer import declared_types, naming
from headrace.producer.infer.columns import Inferred, source_of
from headrace.spec import Column
from headrace.spec.columns import Type

_PROTOBUF_TYPES: dict[int, Type] = {
    **dict.fromkeys((FieldDescriptor.CPPTYPE_INT32, FieldDescriptor.CPPTYPE_INT64), "INT64"),
    **dict.fromkeys((FieldDescriptor.CPPTYPE_FLOAT, FieldDescriptor.CPPTYPE_DOUBLE), "FLOAT64"),
    FieldDescriptor.CPPTYPE_UINT32: "INT64",
    FieldDescriptor.CPPTYPE_UINT64: "NUMERIC",
    FieldDescriptor.CPPTYPE_BOOL: "BOOL",
}
_BIGQUERY_TYPES: dict[str, Any] = {
    **{name: name for name in get_args(Type)},
    **{"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL", "DECIMAL": "NUMERIC", "STRUCT": "RECORD"},
}
#: BigQuery's types that no column can have, and the type that keeps their values.
_STAND_INS: dict[str, Type] = {
    **dict.fromkeys(("BIGNUMERIC", "BIGDECIMAL", "GEOGRAPHY", "INTERVAL"), "STRING"),
    "RANGE": "JSON",
}


@dataclass(frozen=True)
class Declared:
    """One field of a schema."""

    type: Type
    repeated: bool = False
    required: bool = False
    #: A record's own fields are listed only when asked for, since it may hold itself.
    fields: Callable[[], dict[str, "Declared"]] = dict
    #: The record's name, by which it is recognised within itself.
    record: str | None = None
    #: Why it has this type, where that may be a surprise.
    why: str | None = None


def of_avro(each: AvroType) -> Declared:
    if each.kind == "record":
        return Declared("RECORD", fields=lambda: _each(of_avro, each.parts), record=each.label)
    if each.kind == "union":
        branches = [branch for branch in each.parts.values() if branch.kind != "null"]
        if branches and branches == each.alternatives:
            return Declared("RECORD", fields=lambda: _merged(branches), record=" or ".join(each.parts))
        return of_avro(branches[0]) if len(branches) == 1 else Declared("JSON", why="it is a union of several types")
    if each.kind == "array":
        items = each.parts["items"]
        kinds = {branch.kind for branch in (items.parts.values() if items.kind == "union" else [items])}
        if kinds & {"null", "array"}:
            return Declared("JSON", why="a repeated column cannot hold null or a list")
        return replace(of_avro(items), repeated=True)
    if each.meaning is None:
        return Declared("JSON")
    kind = declared_types.column_type(each.meaning)
    is_wide = kind == "STRING" and pa.types.is_decimal(each.meaning)
    return Declared(kind, why="its decimal may not fit the 29 digits and 9 decimals of NUMERIC" if is_wide else None)


def _merged(records: list[AvroType]) -> dict[str, Declared]:
    """`@type`, and the fields of all the records."""
    fields, first = {TYPE_FIELD: Declared("STRING")}, dict[str, Declared]()
    for name, field in (pair for record in records for pair in _each(of_avro, record.parts).items()):
        known = first.setdefault(name, field)
        if (known.type, known.repeated, known.record) != (field.type, field.repeated, field.record):
            fields[name] = Declared("JSON", why="its type differs among the records of its union")
        fields.setdefault(name, field)
    return fields


def of_message(message: Descriptor) -> Declared:
    if known := KNOWN.get(message.full_name):
        why = "it is a Duration, in seconds" if message.name == "Duration" else None
        return Declared(declared_types.column_type(known.meaning), why=why)
    if message.full_name == ANY:
        return Declared("JSON", why=f"it is an Any, whose fields depend on its {TYPE_FIELD}")
    if is_wrapper(message):
        return _of_field(message.fields_by_name["value"])
    fields = {field.name: field for field in message.fields}
    return Declared("RECORD", fields=lambda: _each(_of_field, fields), record=message.full_name)


def _of_field(field: FieldDescriptor) -> Declared:
    held = field.message_type
    if is_map(field) or (held and held.full_name == "google.protobuf.Value"):
        return Declared("JSON")
    kind = "BYTES" if field.type == field.TYPE_BYTES else _PROTOBUF_TYPES.get(field.cpp_type, "STRING")
    return replace(of_message(held) if held else Declared(kind), repeated=field.is_repeated)


def of_bigquery(fields: Any) -> Declared:
    """`fields` is the list that `bq show --schema` prints."""
    named = isinstance(fields, list) and all(isinstance(f, dict) and isinstance(f.get("name"), str) for f in fields)
    if not named:
        raise UsageError("expected a BigQuery schema: a list of fields, each with a name and a type.")
    return Declared("RECORD", fields=lambda: _each(_of_bigquery_field, {each["name"]: each for each in fields}))


def _of_bigquery_field(field: dict[str, Any]) -> Declared:
    kind, mode = str(field.get("type")).upper(), str(field.get("mode")).upper()
    if kind in _STAND_INS:
        found = Declared(_STAND_INS[kind], why=f"no column can be {kind}")
    elif kind not in _BIGQUERY_TYPES:
        raise UsageError(f"the field {field['name']!r} has no type that BigQuery knows; got {field.get('type')!r}.")
    else:
        is_record = _BIGQUERY_TYPES[kind] == "RECORD"
        found = of_bigquery(field.get("fields")) if is_record else Declared(_BIGQUERY_TYPES[kind])
    return replace(found, repeated=mode == "REPEATED", required=mode == "REQUIRED")


def _each(declare: Callable[[Any], Declared], fields: Mapping[str, Any]) -> dict[str, Declared]:
    return {name: declare(field) for name, field in fields.items()}


def columns_of(top: Declared) -> Inferred:
    """A record that a spec cannot hold becomes JSON, so that no field is left out."""
    found, room = Inferred(), limits.COLUMNS - 1

    def columns(fields: dict[str, Declared], path: tuple[str, ...], within: set[str | None]) -> dict[str, Column]:
        nonlocal room
        room -= len(fields)
        made, siblings = {}, set(map(str.casefold, fields))
        for own_name, name in naming.column_names(list(fields)).items():
            each, inner = fields[own_name], fields[own_name].fields()
            if each.record and each.record in within:
                each = replace(each, type="JSON", why="it holds itself")
            elif len(inner) > room or (inner and len(path) + 1 >= limits.RECORD_DEPTH):
                each = replace(each, type="JSON", why="its fields are over the limit of columns or of levels")
            elif each.type == "RECORD" and not inner:
                each = replace(each, type="JSON")
            if each.why:
                found.notes.append(f"{'.'.join((*path, name))} is {each.type}, since {each.why}.")
            made[name] = Column(
                type=each.type,
                repeated=each.repeated,
                required=each.required,
                fields=columns(inner, (*path, name), within | {each.record}) if each.type == "RECORD" else {},
            ).model_copy(update={"sources": [] if own_name == name else [source_of(own_name, siblings)]})
        return made

    fields = top.fields()
    if len(fields) > room:
        found.notes.append(f"Only the first {room:,} of {len(fields):,} fields are columns: that is the limit.")
    found.columns = columns(dict(list(fields.items())[:room]), (), {top.record})
    return found
