"""Choosing the type of a field whose objects each stand for one plain value, as in MongoDB's Extended JSON."""

import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import fields
from headrace.decode.columns import Reader
from headrace.producer.infer import scalars
from headrace.spec import Column

_TIMESTAMP = Column(type="TIMESTAMP")
#: For a sign in any of a field's objects, the types to try. STRING keeps the digits that the one before it cannot.
_SIGNS = {
    r'"\$(date|timestamp)"': ("TIMESTAMP",),
    r'"\$binary".*"(subType|\$type)"\s*:\s*"0?4"|"\$(oid|uuid|symbol|code)"': ("STRING",),
    r'"\$binary"': ("BYTES",),
    r'"\$numberDecimal"|"scale"': ("NUMERIC", "STRING"),
    r'"\$numberDouble"': ("FLOAT64",),
}


def plain_column(tokens: pa.Array, nulls: tuple[str, ...]) -> Column | None:
    """The column that reads all these objects, and any plain values among them. None if they are records."""
    objects = tokens.filter(fields.starts(tokens, "{"))
    for sign, kinds in _SIGNS.items():
        if pc.match_substring_regex(objects, f"(?s){sign}").true_count:
            for column in (Column.model_validate(kind) for kind in kinds):
                if scalars.reads(column, tokens, nulls) and _keeps_every_digit(column, tokens, nulls):
                    return column
    return _TIMESTAMP if len(objects) == len(tokens) and _are_instants(objects) else None


def _keeps_every_digit(column: Column, tokens: pa.Array, nulls: tuple[str, ...]) -> bool:
    texts = Reader(nulls, "UTC").column("", scalars.TEXT, [tokens])[0]
    return column.type != "NUMERIC" or scalars.is_exact(column, texts.drop_null())


def _are_instants(objects: pa.Array) -> bool:
    """Whether they are `{seconds, nanos}` or the like. A duration has that shape too, but falls in 1970."""
    if not scalars.reads(_TIMESTAMP, objects, ()):
        return False
    return pc.max(pc.year(Reader((), "UTC").column("", _TIMESTAMP, [objects])[0])).as_py() >= 1990
