"""BigQuery's types as Arrow: the forms that the Storage Write API accepts.

JSON is a string whose field carries JSON_MARK. A repeated column is a list; an empty one is never null.
"""

from collections.abc import Callable

import pyarrow as pa

from headrace.messages import TIMESTAMP
from headrace.spec import Column

#: The mark that BigQuery itself puts on JSON fields in Arrow.
JSON_MARK = {b"ARROW:extension:name": b"google:sqlType:json"}

ARROW_TYPES = {
    "STRING": pa.string(),
    "INT64": pa.int64(),
    "FLOAT64": pa.float64(),
    "NUMERIC": pa.decimal128(38, 9),
    "BOOL": pa.bool_(),
    "TIMESTAMP": TIMESTAMP,
    "DATETIME": pa.timestamp("us"),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "BYTES": pa.binary(),
    # Only a query or a report can make this one.
    "BIGNUMERIC": pa.decimal256(76, 38),
}
_TYPE_NAMES = {kind: name for name, kind in ARROW_TYPES.items()}


def field(name: str, column: Column) -> pa.Field:
    if column.type == "RECORD":
        kind = pa.struct([field(*child) for child in column.fields.items()])
    else:
        kind = ARROW_TYPES["STRING" if column.type == "JSON" else column.type]
    return pa.field(
        name, pa.list_(kind) if column.repeated else kind, metadata=JSON_MARK if column.type == "JSON" else None
    )


def element_type(field: pa.Field) -> pa.DataType:
    """The field's type, or that of its elements if it is repeated."""
    return field.type.value_type if pa.types.is_list(field.type) else field.type


def type_name(field: pa.Field) -> str:
    """The spec's name for the type of the field or its elements: INT64, JSON, RECORD and so on."""
    if JSON_MARK.items() <= (field.metadata or {}).items():
        return "JSON"
    kind = element_type(field)
    return "RECORD" if pa.types.is_struct(kind) else _TYPE_NAMES.get(kind, str(kind))


def sql_type(field: pa.Field) -> str:
    """The field's whole type in GoogleSQL, such as ARRAY<STRUCT<`a` INT64>>."""
    name = type_name(field)
    if name == "RECORD":
        name = f"STRUCT<{', '.join(f'{quoted(child.name)} {sql_type(child)}' for child in element_type(field))}>"
    return f"ARRAY<{name}>" if pa.types.is_list(field.type) else name


def unmarked(field: pa.Field) -> pa.Field:
    """The same field with JSON, at any depth, as plain text."""
    kind = element_type(field)
    if pa.types.is_struct(kind):
        kind = pa.struct([unmarked(child) for child in kind])
    return pa.field(field.name, pa.list_(kind) if pa.types.is_list(field.type) else kind)


def extends(new: pa.Field, old: pa.Field) -> bool:
    """Whether the two have one type, apart from fields at the end of its records that only `new` has."""
    if not (type_name(new) == type_name(old) == "RECORD" and pa.types.is_list(new.type) == pa.types.is_list(old.type)):
        return sql_type(new) == sql_type(old)
    ours, theirs = element_type(new), element_type(old)
    return len(ours) >= len(theirs) and all(
        mine.name == other.name and extends(mine, other) for mine, other in zip(ours, theirs, strict=False)
    )


def in_order_of(stored: pa.Field, field: pa.Field) -> pa.Field:
    """The field, with the fields of its records in the order that they are stored in, and any new ones last.

    BigQuery adds a field only at the end of a record, and its SQL matches the fields of two records by position.
    """
    if not type_name(field) == type_name(stored) == "RECORD":
        return field
    left = {child.name: child for child in element_type(field)}
    known = [in_order_of(child, left.pop(child.name)) for child in element_type(stored) if child.name in left]
    kind = pa.struct([*known, *left.values()])
    return field.with_type(pa.list_(kind) if pa.types.is_list(field.type) else kind)


def quoted(name: str) -> str:
    """A name as a GoogleSQL identifier, whatever it holds."""
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def mapped(array: str, change: Callable[[str], str], depth: int) -> str:
    """SQL for an array with each item changed, in its order. `depth` keeps the names of nested arrays apart."""
    item, place = f"_headrace_item{depth}", f"_headrace_place{depth}"
    return f"ARRAY(SELECT {change(item)} FROM UNNEST({array}) AS {item} WITH OFFSET AS {place} ORDER BY {place})"
