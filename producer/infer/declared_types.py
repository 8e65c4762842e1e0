"""The column types that stand for the types which a Parquet, ORC or Avro file declares."""

from collections.abc import Iterable

import pyarrow as pa

from headrace.files.declared import UNTYPED
from headrace.spec.columns import Type


def merged(fields: Iterable[pa.Field]) -> dict[str, pa.DataType]:
    """One type for each name in several files. A field whose declared types do not agree is left without one."""
    kinds: dict[str, list[pa.Schema]] = {}
    for field in fields:
        kinds.setdefault(field.name, []).append(pa.schema([field.with_type(stored(field.type))]))
    return {name: _common(schemas) for name, schemas in kinds.items()}


def _common(schemas: list[pa.Schema]) -> pa.DataType:
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return UNTYPED


def stored(kind: pa.DataType) -> pa.DataType:
    """The type without a dictionary or a program's own extension around it."""
    if pa.types.is_dictionary(kind):
        return stored(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType) and not isinstance(kind, pa.JsonType | pa.UuidType):
        return stored(kind.storage_type)
    return kind


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type") and not pa.types.is_map(kind)


def column_type(kind: pa.DataType) -> Type:
    """The type that holds every value of a declared type that is neither a list nor a record."""
    types = pa.types
    if types.is_decimal(kind):
        return "NUMERIC" if kind.scale <= 9 and kind.precision - kind.scale <= 29 else "STRING"
    if types.is_timestamp(kind):
        return "TIMESTAMP" if kind.tz else "DATETIME"
    choices: dict[Type, bool] = {
        "BOOL": types.is_boolean(kind),
        "NUMERIC": types.is_uint64(kind),
        "INT64": types.is_integer(kind) or types.is_duration(kind),
        "FLOAT64": types.is_floating(kind),
        "DATE": types.is_date(kind),
        "TIME": types.is_time(kind),
        "BYTES": kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind),
        "JSON": types.is_nested(kind) or isinstance(kind, pa.JsonType),
    }
    return next((name for name, fits in choices.items() if fits), "STRING")
