"""Looking at a file's events before any spec gives them types."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from headrace.codecs import lenient
from headrace.decode import fields, paths
from headrace.decode.columns import Reader
from headrace.spec import Column

_members = lenient.decoder(dict[str, msgspec.Raw])
_TEXT = Column(type="STRING")


def shapes(objects: Iterable[bytes]) -> list[tuple[str, ...]]:
    """Each different set of field names, in order of appearance. Rows that are not objects are left out."""
    found: dict[tuple[str, ...], None] = {}
    for data in objects:
        with suppress(msgspec.DecodeError):
            found[tuple(_members(data))] = None
    return list(found)


def field_names(objects: Iterable[bytes]) -> list[str]:
    return list(dict.fromkeys(name for shape in shapes(objects) for name in shape))


def members(objects: list[bytes], names: Sequence[str]) -> dict[str, pa.Array]:
    """The tokens of the fields that have these names, which are not taken for paths."""
    tokens = fields.pick(objects, map(paths.exact, names)).tokens if names else {}
    return {name: tokens[paths.exact(name)] for name in names}


def texts(tokens: pa.Array) -> pa.Array:
    """The trimmed text of each plain value among these JSON tokens, leaving out nulls and empty texts."""
    values = pc.utf8_trim_whitespace(Reader((), "UTC").column("", _TEXT, [tokens])[0].drop_null())
    return values.filter(pc.not_equal(values, ""))


def quoted(tokens: pa.Array) -> pa.Array:
    return tokens.filter(fields.starts(tokens, '"'))
