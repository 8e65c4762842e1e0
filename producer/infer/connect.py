"""Kafka Connect's JSON, in which a `schema` beside each `payload` says what its numbers and base64 texts mean."""

import dataclasses
from contextlib import suppress
from typing import Any

import msgspec

from headrace.files.inspection import sample
from headrace.spec import Column

_CONNECT, _TIME = "org.apache.kafka.connect.data.", "io.debezium.time."
_LOGICAL_TYPES = {
    _CONNECT + "Date": Column(type="DATE", format="epoch_days"),
    _CONNECT + "Time": Column(type="TIME", format="epoch_ms"),
    _CONNECT + "Timestamp": Column(type="TIMESTAMP", format="epoch_ms"),
    _TIME + "Date": Column(type="DATE", format="epoch_days"),
    _TIME + "ZonedTimestamp": Column(type="TIMESTAMP"),
    **{
        f"{_TIME}{prefix}{name}": Column.model_validate({"type": kind, "format": f"{clock}_{unit}"})
        for prefix, unit in (("", "ms"), ("Micro", "us"), ("Nano", "ns"))
        for name, kind, clock in (("Time", "TIME", "epoch"), ("Timestamp", "DATETIME", "local"))
    },
    "io.debezium.data.VariableScaleDecimal": Column(type="NUMERIC"),
    "io.debezium.data.Json": Column(type="JSON", format="json_text"),
}
_PLAIN_TYPES = {
    "bytes": Column(type="BYTES", format="base64"),
    "boolean": Column(type="BOOL"),
    "string": Column(type="STRING"),
    **dict.fromkeys(("int8", "int16", "int32", "int64"), Column(type="INT64")),
    **dict.fromkeys(("float", "double", "float32", "float64"), Column(type="FLOAT64")),
}


class _Field(msgspec.Struct):
    type: str
    field: str = ""
    name: str = ""
    parameters: dict[str, Any] = {}
    fields: list["_Field"] = []
    items: "_Field | None" = None


@dataclasses.dataclass
class Declared:
    """What the sample's schemas say of the payload, by each field's path. A list's elements have the list's path."""

    #: The different columns that the schemas make of each plain value.
    columns: dict[tuple[str, ...], list[Column]] = dataclasses.field(default_factory=dict)
    #: The names of each struct's fields.
    members: dict[tuple[str, ...], dict[str, None]] = dataclasses.field(default_factory=dict)
    lists: set[tuple[str, ...]] = dataclasses.field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.columns)

    def add(self, field: _Field, path: tuple[str, ...]) -> None:
        if column := _column(field):
            if column not in self.columns.setdefault(path, []):
                self.columns[path].append(column)
        elif field.items:
            self.lists.add(path)
            self.add(field.items, path)
        else:
            for inner in field.fields:
                self.members.setdefault(path, {})[inner.field] = None
                self.add(inner, (*path, inner.field))


def declared(objects: list[bytes]) -> Declared:
    found = Declared()
    if sorted(sample.field_names(objects[:100])) == ["payload", "schema"]:
        for text in sample.members(objects, ["schema"])["schema"].drop_null().unique().to_pylist():
            with suppress(msgspec.DecodeError, ValueError):
                found.add(msgspec.json.decode(text, type=_Field), ("payload",))
    return found


def _column(field: _Field) -> Column | None:
    """None for a struct, and for a list that a repeated column can hold."""
    if field.name == _CONNECT + "Decimal":
        scale = int(field.parameters.get("scale", 0))
        # A STRING keeps the decimals that NUMERIC would round.
        return Column(type="NUMERIC" if scale <= 9 else "STRING", format="base64_decimal", scale=scale)
    if field.type == "map" or (field.items and field.items.items):
        return Column(type="JSON")
    return _LOGICAL_TYPES.get(field.name) or _PLAIN_TYPES.get(field.type)
