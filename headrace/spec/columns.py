"""The keys of a column, and of one that a lookup adds."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, WrapValidator, model_validator

from headrace.spec import formats
from headrace.spec.base import Section, Text, Texts

Type = Literal[
    "STRING", "INT64", "FLOAT64", "NUMERIC", "BOOL", "TIMESTAMP", "DATETIME", "DATE", "TIME", "BYTES", "JSON", "RECORD"
]
#: The types that have a date, and so can choose an event's day.
TIME_TYPES = ("TIMESTAMP", "DATETIME", "DATE")
NUMBER_TYPES = ("INT64", "FLOAT64", "NUMERIC")
_META_TYPES = {"publish_time": ("TIMESTAMP",), "message_id": ("STRING",), "attributes": ("JSON", "RECORD")}


def _column_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,299}", value):
        raise ValueError(
            f"{value!r} cannot name a BigQuery column: use up to 300 letters, digits and underscores, no digit first, "
            "and give the field's own name as `from`"
        )
    if re.match(r"_(TABLE_|FILE_|PARTITION|ROW_TIMESTAMP|_ROOT__|COLIDENTIFIER|CHANGE_)", value.upper()):
        raise ValueError(f"BigQuery reserves names like {value!r}: choose another, and give this one as `from`")
    return value


def _type_name(value: Any) -> Any:
    name = value.upper() if isinstance(value, str) else value
    if name in ("BIGNUMERIC", "BIGDECIMAL"):
        raise ValueError(
            f"{name} is not supported. Use STRING, which keeps every digit, and cast it in BigQuery; "
            "or NUMERIC, for up to 29 digits and 9 decimals"
        )
    return name


def _formats(value: Any, _: Any) -> str | list[str] | None:
    """A list of one is that one. Checking here keeps the names of a union's members out of the errors."""
    entries = value if isinstance(value, list) else [value]
    if value is not None and not (entries and all(isinstance(entry, str) and entry for entry in entries)):
        raise ValueError(f"expected a format, or a list of them; got {value!r}")
    distinct = list(dict.fromkeys(entries))
    return distinct if len(distinct) > 1 else distinct[0]


def _check_format(kind: Type, written: str | list[str] | None, scale: int | None) -> None:
    if written:
        formats.check(kind, written)
    if (written == formats.BASE64_DECIMAL) != (scale is not None):
        raise ValueError(
            f"format: {formats.BASE64_DECIMAL} needs `scale`, the number of decimals, and no other format takes one"
        )


Formats = Annotated[str | list[str] | None, WrapValidator(_formats)]
Scale = Annotated[int, Field(ge=-formats.WIDEST_SCALE, le=formats.WIDEST_SCALE)]
ColumnName = Annotated[str, AfterValidator(_column_name)]
TypeName = Annotated[Type, BeforeValidator(_type_name)]


class Column(Section):
    short_form = TypeName

    type: TypeName
    """The column's type in BigQuery. A value that does not fit it is rejected."""
    sources: Texts = Field(default=[], alias="from")
    """The field's name or path, by default the column's name. In a list, the first that is present wins."""
    required: bool = False
    """Reject a message in which the value is absent or null."""
    repeated: bool = False
    """The value is a list, which cannot hold null."""
    format: Formats = None
    """How the value is written, such as epoch_ms, decimal_comma, hex or '%d/%m/%Y'; or a list of formats."""
    scale: Scale | None = None
    """The number of decimals, with the format base64_decimal."""
    default: Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})] | None = None
    """The value where the field is absent or null, written as the field would be."""
    fields: dict[ColumnName, "Column"] = {}
    """The columns of a RECORD."""
    expr: Text | None = None
    """GoogleSQL that computes the value from the columns above, the lookups' columns, or the value as it was sent."""
    attribute: Texts = []
    """In place of `from`: the name of one of the message's attributes."""
    meta: Literal["publish_time", "message_id", "attributes"] | None = None
    """In place of `from`: something that Pub/Sub knows about the message."""
    envelope: Texts = []
    """In place of `from`: a path in the message that the record was split from."""
    store: bool = True
    """If false, the value is read for expressions, `where`, lookups and rules, and kept in no table."""

    @model_validator(mode="before")
    @classmethod
    def _bare_type(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.type == "RECORD") != bool(self.fields):
            raise ValueError("a RECORD needs `fields`, and no other type takes them")
        if self.expr and not self.scalar:
            raise ValueError("`expr` computes one plain value: it cannot go with repeated, RECORD or JSON")
        if any(field.expr for field in self.fields.values()):
            raise ValueError("`expr` belongs on a top-level column, not on a field of a RECORD")
        if sum(map(bool, (self.sources, self.attribute, self.meta, self.envelope))) > 1:
            raise ValueError("a column has one source: choose among from, attribute, meta and envelope")
        if not all(field.reads_record for field in self.fields.values()):
            raise ValueError("attribute, meta and envelope belong on a top-level column, not on a field of a RECORD")
        if not all(field.store for field in self.fields.values()):
            raise ValueError("`store` belongs on a top-level column; leave the field out, and read it by its path")
        if self.meta and (self.type not in _META_TYPES[self.meta] or self.repeated or self.format):
            raise ValueError(f"{self.meta} is one {' or '.join(_META_TYPES[self.meta])}, and takes no format")
        if self.default is not None and not self.scalar:
            raise ValueError("`default` is one plain value: it cannot go with repeated, RECORD or JSON")
        _check_format(self.type, self.format, self.scale)
        return self

    @property
    def reads_record(self) -> bool:
        """Whether its value comes from the record's own fields."""
        return not (self.expr or self.attribute or self.meta or self.envelope)

    def names_itself(self, name: str) -> bool:
        """Whether its `expr` has the column's own name in it, and so may read the value that was sent for it."""
        return name.lower() in re.findall(r"(?<![.\w'\"])\w++(?!\s*\()", (self.expr or "").lower())

    @property
    def formats(self) -> list[str]:
        return [self.format] if isinstance(self.format, str) else self.format or []

    @property
    def scalar(self) -> bool:
        return not self.repeated and self.type not in ("RECORD", "JSON")


def as_sent(columns: Mapping[str, Column]) -> dict[str, Column]:
    """The columns that read a value of the message, each without the `expr` that may then clean it."""
    return {
        name: column.model_copy(update={"expr": None}) if column.expr else column
        for name, column in columns.items()
        if not column.expr or column.names_itself(name)
    }


class Take(Section):
    """A column that a lookup adds. With no type it is a STRING from a file, and keeps its own type from a table."""

    short_form = Text

    source: Text = Field(alias="from")
    """The field of the lookup's file or table."""
    type: TypeName | None = None
    """By default STRING from a file, and the field's own type from a table."""
    format: Formats = None
    """How the value is written, as for a column."""
    scale: Scale | None = None
    """The number of decimals, with the format base64_decimal."""

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: Any) -> Any:
        return {"from": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _plain(self) -> Self:
        if self.type == "RECORD":
            raise ValueError("a lookup cannot take a RECORD: take its fields, or take it as JSON")
        _check_format(self.type or "STRING", self.format, self.scale)
        return self
