"""Between Arrow, as headrace.schema uses it, and BigQuery's schemas, parameters and results."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from google.cloud.bigquery import ArrayQueryParameter, ScalarQueryParameter, SchemaField
from google.cloud.bigquery.table import RowIterator

from headrace.errors import QueryError
from headrace.schema import ARROW_TYPES, JSON_MARK, element_type, type_name
from headrace.sql.parameters import Parameters, inlined, type_of

#: The API answers with the older name of a type, whichever it was given.
_CURRENT_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL", "STRUCT": "RECORD"}
_AS_TEXT = ("JSON", "GEOGRAPHY")


def schema_fields(fields: Iterable[pa.Field]) -> list[SchemaField]:
    """Nothing is REQUIRED: decode enforces that, and a spec can then tighten or relax it without a new table."""
    return [
        SchemaField(
            field.name,
            type_name(field),
            "REPEATED" if pa.types.is_list(field.type) else "NULLABLE",
            fields=schema_fields(element_type(field)) if type_name(field) == "RECORD" else (),
        )
        for field in fields
    ]


def with_new_fields(stored: Iterable[SchemaField], wanted: Iterable[SchemaField]) -> list[SchemaField] | None:
    """The stored fields, with their descriptions and policy tags, and those that they lack. None if they lack none."""
    missing = {field.name.lower(): field for field in wanted}
    fields, changed = [], False
    for field in stored:
        match = missing.pop(field.name.lower(), None)
        if match and field.fields and (inner := with_new_fields(field.fields, match.fields)):
            children = [child.to_api_repr() for child in inner]
            field, changed = SchemaField.from_api_repr(field.to_api_repr() | {"fields": children}), True
        fields.append(field)
    return [*fields, *missing.values()] if changed or missing else None


def arrow_schema(fields: Iterable[SchemaField]) -> pa.Schema:
    return pa.schema([_arrow_field(field) for field in fields])


def _arrow_field(field: SchemaField) -> pa.Field:
    name = _CURRENT_NAMES.get(field.field_type, field.field_type)
    if name == "RECORD":
        kind = pa.struct(arrow_schema(field.fields))
    elif name in _AS_TEXT:
        kind = pa.string()
    elif name in ARROW_TYPES:
        kind = ARROW_TYPES[name]
    else:
        raise QueryError(f"Headrace cannot read {field.name}, of type {name}. Select it with CAST(... AS STRING).")
    return pa.field(
        field.name, pa.list_(kind) if field.mode == "REPEATED" else kind, metadata=JSON_MARK if name == "JSON" else None
    )


def arrow_pages(rows: RowIterator) -> Iterator[pa.Table]:
    schema = arrow_schema(rows.schema)
    if not schema or not rows.total_rows:
        return iter([schema.empty_table()])
    return (pa.table(page.columns, schema.names).cast(schema) for page in rows.to_arrow_iterable())


def with_untyped(sql: str, parameters: Parameters | None) -> str:
    """BigQuery needs a type for each parameter. None and an empty list have none, so they go in as literals."""
    return inlined(sql, {name: value for name, value in (parameters or {}).items() if not type_of(name, value)})


def query_parameters(parameters: Parameters | None) -> list[ScalarQueryParameter | ArrayQueryParameter]:
    """The parameters that `with_untyped` leaves in the SQL."""
    return [
        ArrayQueryParameter(name, kind, list(value))
        if isinstance(value, list | tuple)
        else ScalarQueryParameter(name, kind, value)  # type: ignore[arg-type]
        for name, value in (parameters or {}).items()
        if (kind := type_of(name, value))
    ]
