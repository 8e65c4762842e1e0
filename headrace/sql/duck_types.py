"""Between Arrow, as headrace.schema uses it, and DuckDB's names and types."""

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from headrace import schema
from headrace.errors import QueryError

DUCKDB_TYPES = {
    "STRING": "VARCHAR",
    "INT64": "BIGINT",
    "FLOAT64": "DOUBLE",
    "NUMERIC": "DECIMAL(38, 9)",
    "BOOL": "BOOLEAN",
    "TIMESTAMP": "TIMESTAMPTZ",
    "DATETIME": "TIMESTAMP",
    "BYTES": "BLOB",
}
_RESULT_TYPES = {
    **{
        f"{sign}{size}": "INT64"
        for sign in ("", "u")
        for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")
    },
    **dict.fromkeys(("float", "double"), "FLOAT64"),
    "null": "INT64",
    "decimal": "NUMERIC",
    "boolean": "BOOL",
    "timestamp with time zone": "TIMESTAMP",
    "timestamp": "DATETIME",
    "date": "DATE",
    "time": "TIME",
    "blob": "BYTES",
}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def duckdb_type(field: pa.Field) -> str:
    name = schema.type_name(field)
    if name == "RECORD":
        children = (f"{quoted(child.name)} {duckdb_type(child)}" for child in schema.element_type(field))
        name = f"STRUCT({', '.join(children)})"
    return DUCKDB_TYPES.get(name, name) + ("[]" if pa.types.is_list(field.type) else "")


def result_schema(result: duckdb.DuckDBPyRelation) -> pa.Schema:
    return pa.schema(result_field(*column) for column in zip(result.columns, result.types, strict=True))


def result_field(name: str, kind: DuckDBPyType) -> pa.Field:
    children = [result_field(*child) for child in kind.children] if kind.id in ("list", "struct") else []  # type: ignore[arg-type]
    if kind.id == "list":
        if pa.types.is_list(children[0].type):
            raise QueryError(f"{name}: BigQuery has no arrays of arrays. Use an array of STRUCTs.")
        return pa.field(name, pa.list_(children[0].type), metadata=children[0].metadata)
    if kind.id == "struct":
        return pa.field(
            name, pa.struct(child.with_name(child.name or f"_field_{n}") for n, child in enumerate(children, 1))
        )
    marks = schema.JSON_MARK if str(kind) == "JSON" else None
    return pa.field(name, schema.ARROW_TYPES[_RESULT_TYPES.get(kind.id, "STRING")], metadata=marks)
