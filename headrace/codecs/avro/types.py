"""An Avro schema as a graph of types, in which each name has been replaced by the type that it stands for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import fastavro
import pyarrow as pa

from headrace.codecs.fitting import TYPE_FIELD

_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
#: Arrow's type for each Avro type that has no parts, and for each logical type on the type that may carry it.
_TYPES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "enum": pa.string(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
    "fixed uuid": pa.uuid(),
    "int date": pa.date32(),
    "int time-millis": pa.time32("ms"),
    "long time-micros": pa.time64("us"),
    **{f"long timestamp-{word}": pa.timestamp(unit, "UTC") for word, unit in _UNITS.items()},
    **{f"long local-timestamp-{word}": pa.timestamp(unit) for word, unit in _UNITS.items()},
}
_DEFINING = ("name", "namespace", "symbols", "size")
_HOOK = "headrace-hook"


def hooked(schema: dict[str, Any], hook: Callable[[Any], Any]) -> dict[str, Any]:
    """A definition for which fastavro passes each value that it reads through the hook, as for a logical type."""
    return schema | {"logicalType": _HOOK, _HOOK: hook}


def boxed(name: str, schema: Any, hook: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    """A record of one field, `item`, is encoded as that field alone. So any type can be put in one to be hooked."""
    return hooked({"type": "record", "name": name, "fields": [{"name": "item", "type": schema}]}, hook)


def _call_hook(value: Any, schema: Any, _reader_schema: Any) -> Any:
    return schema[_HOOK](value)


fastavro.read.LOGICAL_READERS.update(
    {f"{kind}-{_HOOK}": _call_hook for kind in ("null", "int", "long", "float", "double", "bytes", "fixed", "record")}
)


@dataclass(eq=False)
class Type:
    #: Avro's word for it, such as "long", "record" or "union".
    kind: str
    #: Its definition in the schema, with its full name if it has one.
    written: dict[str, Any]
    #: A record's fields, a union's branches, or under "items" or "values" what a list or a map holds.
    parts: dict[str, Type] = field(default_factory=dict)
    #: What a type with no parts means, once its logical type is taken into account.
    meaning: pa.DataType | None = None

    @property
    def label(self) -> str:
        """What a union calls it."""
        return self.written.get("name", self.kind)

    @property
    def alternatives(self) -> list[Type]:
        """The records of a union that has several. Only `@type` tells their values apart."""
        records = [part for part in self.parts.values() if part.kind == "record" and self.kind == "union"]
        return records if len(records) > 1 else []

    def naming_alternatives(self, branches: list[Any]) -> list[Any]:
        """A union's definition, changed so that each of its alternatives is read with its `@type`."""
        return [
            boxed(f"Branch{id(self)}_{place}", branch, partial(_with_type, part.label))
            if part in self.alternatives
            else branch
            for place, (part, branch) in enumerate(zip(self.parts.values(), branches, strict=True))
        ]

    def inner(self) -> Iterator[Type]:
        """Each type within this one, once. A recursive type is within itself."""
        seen, waiting = set(), list(self.parts.values())
        while waiting:
            if (each := waiting.pop()) not in seen:
                seen.add(each)
                waiting += each.parts.values()
                yield each

    def for_fastavro(self, adapt: Callable[[Type, Any], Any] = lambda _, schema: schema) -> Any:
        """The parsed schema, with no logical types or defaults. `adapt` may change the definition of each type."""
        defined: set[Type] = set()

        def define(each: Type) -> Any:
            if each in defined:
                return each.label
            if each.kind == "record":
                defined.add(each)
            parts = {name: define(part) for name, part in each.parts.items()}
            if each.kind == "union":
                return adapt(each, list(parts.values()))
            if each.kind == "record":
                parts = {"fields": [{"name": name, "type": part} for name, part in parts.items()]}
            kept = {key: each.written[key] for key in _DEFINING if key in each.written}
            schema = adapt(each, {"type": each.kind, **kept, **parts})
            if "name" in schema:
                defined.add(each)
            return schema if len(schema) > 1 else each.kind  # fastavro reads a bare word faster than an object.

        return fastavro.parse_schema(define(self))


def _with_type(name: str, box: dict[str, Any]) -> dict[str, Any]:
    return {TYPE_FIELD: name, **box["item"]}


def parse(schema: Any) -> Type:
    """fastavro validates the schema, and spells out each name in full."""
    return _resolved(fastavro.parse_schema(schema), {})


def _resolved(schema: Any, named: dict[str, Type]) -> Type:
    if isinstance(schema, list):
        branches = [_resolved(branch, named) for branch in schema]
        labelled = {branch.label: branch for branch in branches}
        if len(labelled) < len(branches) or "union" in labelled:
            raise ValueError("a union holds a union, or the same type twice")
        return Type("union", {}, labelled)
    if isinstance(schema, str):
        return named.get(schema) or _resolved({"type": schema}, named)
    kind = "record" if schema["type"] == "error" else schema["type"]
    if kind in ("record", "enum", "fixed"):
        # An empty namespace keeps a name with no dot out of the namespace around it.
        made = named[schema["name"]] = Type(kind, schema | {"namespace": ""})
    else:
        made = Type(kind, {key: value for key, value in schema.items() if key not in _DEFINING})
    if kind == "record":
        made.parts = {each["name"]: _resolved(each["type"], named) for each in schema["fields"]}
        if len(made.parts) < len(schema["fields"]):
            raise ValueError(f"two fields of {made.label} have one name")
    elif kind in ("array", "map"):
        made.parts = {part: _resolved(schema[part], named) for part in ["items" if kind == "array" else "values"]}
    else:
        made.meaning = _plain_type(schema)
    return made


def _plain_type(schema: dict[str, Any]) -> pa.DataType | None:
    """Avro ignores a logical type that does not fit."""
    kind, logical = schema["type"], schema.get("logicalType")
    if logical == "decimal" and kind in ("bytes", "fixed"):
        return pa.decimal256(min(schema["precision"], 76), schema.get("scale", 0))
    return _TYPES.get(f"{kind} {logical}", _TYPES.get(kind))
