"""GoogleSQL's types, and a translated expression with its type."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
from sqlglot import exp

from headrace import schema
from headrace.errors import QueryError
from headrace.sql.duck_types import DUCKDB_TYPES, quoted


@dataclass(frozen=True)
class Type:
    name: str
    #: A STRUCT's fields. An ARRAY has one, with no name, for its items.
    fields: tuple[tuple[str, "Type"], ...] = ()

    @property
    def item(self) -> "Type":
        return self.fields[0][1] if self.name == "ARRAY" else UNKNOWN

    @property
    def known(self) -> bool:
        return self != UNKNOWN and all(kind.known for _, kind in self.fields)

    @property
    def sortable(self) -> bool:
        return self != JSON and not self.fields

    @property
    def groupable(self) -> bool:
        return self != JSON and all(kind.groupable for _, kind in self.fields)

    @property
    def duckdb(self) -> str:
        if self.name == "STRUCT":
            return f"STRUCT({', '.join(f'{quoted(name)} {kind.duckdb}' for name, kind in self.fields)})"
        if self.name == "ARRAY":
            return f"{self.item.duckdb}[]"
        return "BIGINT" if self == NULL else DUCKDB_TYPES.get(self.name, self.name)

    def __str__(self) -> str:
        if self.name == "STRUCT":
            return f"STRUCT<{', '.join(f'{schema.quoted(name)} {kind}' for name, kind in self.fields)}>"
        return f"ARRAY<{self.item}>" if self.name == "ARRAY" else "INT64" if self == NULL else self.name


INT64, FLOAT64, NUMERIC, BOOL = Type("INT64"), Type("FLOAT64"), Type("NUMERIC"), Type("BOOL")
STRING, BYTES, JSON = Type("STRING"), Type("BYTES"), Type("JSON")
DATE, TIME, DATETIME, TIMESTAMP = Type("DATE"), Type("TIME"), Type("DATETIME"), Type("TIMESTAMP")
INTERVAL = Type("INTERVAL")
#: The type of a bare NULL, which fits anywhere.
NULL = Type("NULL")
#: A word such as DAY, where a function takes one.
WORD = Type("WORD")
#: The type of what comes from a table whose columns are not known. Nothing can be computed from it.
UNKNOWN = Type("UNKNOWN")

_SCALARS = {
    kind.name: kind for kind in (INT64, FLOAT64, NUMERIC, BOOL, STRING, BYTES, JSON, DATE, TIME, DATETIME, TIMESTAMP)
}
#: The conversions that GoogleSQL makes unasked, and how reluctantly. The cheapest signature of a function wins.
_WIDENINGS = {(INT64, FLOAT64): 1, (INT64, NUMERIC): 2, (NUMERIC, FLOAT64): 10, (DATE, DATETIME): 2}
_FOR_LITERALS = {(FLOAT64, NUMERIC): 1} | {(STRING, kind): 3 for kind in (DATE, TIME, DATETIME, TIMESTAMP)}


@dataclass(frozen=True)
class Value:
    #: DuckDB's SQL. It needs no parentheses to be an operand.
    sql: str
    type: Type
    #: What a literal or a word says, as text.
    literal: str | None = None
    #: True for a column or a literal, which cannot fail and costs nothing to repeat.
    simple: bool = False


def array(item: Type) -> Type:
    if item.name == "ARRAY":
        raise QueryError("BigQuery has no arrays of arrays. Use an array of STRUCTs.")
    return Type("ARRAY", (("", item),))


def struct(fields: Iterable[tuple[str, Type]]) -> Type:
    """A field with no name gets the one that BigQuery's results give it."""
    return Type("STRUCT", tuple((name or f"_field_{place}", kind) for place, (name, kind) in enumerate(fields, 1)))


def of_field(field: pa.Field) -> Type:
    name = schema.type_name(field)
    if name == "RECORD":
        kind = struct((child.name, of_field(child)) for child in schema.element_type(field))
    else:
        kind = _SCALARS.get(name, UNKNOWN)
    return array(kind) if pa.types.is_list(field.type) else kind


def of_node(node: Any) -> Type:
    """The type that a parsed type names."""
    if node.is_type(exp.DType.ARRAY) and node.expressions:
        return array(of_node(node.expressions[0]))
    if node.is_type(exp.DType.STRUCT):
        return struct(
            (field.name, of_node(field.kind)) if isinstance(field, exp.ColumnDef) else ("", of_node(field))
            for field in node.expressions
        )
    if node.is_type(exp.DType.INTERVAL):
        return INTERVAL
    return UNKNOWN if node.expressions else _SCALARS.get(node.sql("bigquery"), UNKNOWN)


@lru_cache(maxsize=1024)
def named(text: str) -> Type:
    if text.startswith("ARRAY<"):
        return array(named(text[6:-1]))
    return of_node(exp.DataType.build(text, dialect="bigquery")) if "<" in text else Type(text)


def cost(value: Value, wanted: Type) -> int | None:
    """How reluctantly GoogleSQL takes the value as the wanted type, or None if it does not."""
    given = value.type
    if given == wanted or (given in (NULL, UNKNOWN) and wanted != WORD):
        return 0
    if given.name == wanted.name and len(given.fields) == len(wanted.fields):
        pairs = zip(given.fields, wanted.fields, strict=True)
        costs = [cost(Value("", kind, value.literal), other) for (_, kind), (_, other) in pairs]
        return None if None in costs else 1
    return _WIDENINGS.get((given, wanted)) or (None if value.literal is None else _FOR_LITERALS.get((given, wanted)))


def common(values: Sequence[Value]) -> Type | None:
    """The one type that all the values can take, as the branches of a CASE must."""
    kinds = list(dict.fromkeys(value.type for value in values if value.type != NULL)) or [NULL]
    if not all(kind.known for kind in kinds):
        return UNKNOWN
    if len(kinds) > 1 and len({(kind.name, len(kind.fields)) for kind in kinds}) == 1:
        fields = [common([Value("", kind.fields[n][1]) for kind in kinds]) for n in range(len(kinds[0].fields))]
        if all(fields):
            names = (name for name, _ in kinds[0].fields)
            return Type(kinds[0].name, tuple(zip(names, filter(None, fields), strict=True)))
    totals = {kind: [cost(value, kind) for value in values] for kind in kinds}
    fitting = {kind: sum(filter(None, costs)) for kind, costs in totals.items() if None not in costs}
    return min(fitting, key=fitting.__getitem__, default=None)


def text(value: str) -> str:
    """A string as DuckDB's SQL, which cannot hold a NUL."""
    try:
        value.encode()
    except UnicodeEncodeError:
        raise QueryError("a string in the SQL is not valid Unicode.") from None
    literal = "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
    return f"({literal})" if "\0" in value else literal


def field_of(value: Value, place: int) -> Value:
    name, kind = value.type.fields[place]
    return Value(f"struct_extract({value.sql}, {text(name)})", kind, simple=value.simple)


def packed(fields: Sequence[tuple[str, Value]]) -> Value:
    kind = struct((name, value.type) for name, value in fields)
    parts = (f"{text(name)}: {value.sql}" for (name, _), (_, value) in zip(kind.fields, fields, strict=True))
    return Value(f"{{{', '.join(parts)}}}", kind)
