"""Looking at a file's events before any spec gives them types."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import fields
from headrace.decode.columns import Reader
from headrace.spec import Column

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_TEXT = Column(type="STRING")


def shapes(objects: Iterable[bytes]) -> list[tuple[str, ...]]:
    """Each different set of field names, in order of appearance. What is not an object has none."""
    found: dict[tuple[str, ...], None] = {}
    for data in objects:
        with suppress(msgspec.DecodeError):
            found[tuple(_members(data))] = None
    return list(found)


def field_names(objects: Iterable[bytes]) -> list[str]:
    return list(dict.fromkeys(name for shape in shapes(objects) for name in shape))


def members(objects: list[bytes], names: Sequence[str]) -> dict[str, pa.Array]:
    """The tokens of the fields that have these names."""
    tokens = fields.pick(objects, names)[0] if names else {}
    return {name: tokens[name] for name in names}


def texts(tokens: pa.Array) -> pa.Array:
    """What the plain values among these JSON tokens say, trimmed, without the null and the empty."""
    values = pc.utf8_trim_whitespace(Reader((), "UTC").column("", _TEXT, [tokens])[0].drop_null())
    return values.filter(pc.not_equal(values, ""))


def quoted(tokens: pa.Array) -> pa.Array:
    return tokens.filter(fields.starts(tokens, '"'))


def unnamed_fields(objects: list[bytes], columns: Mapping[str, Column]) -> Iterator[str]:
    """The paths of the fields that no column reads."""
    return _unnamed(objects, {path.casefold() for path in _paths(columns)})


def _paths(columns: Mapping[str, Column]) -> Iterator[str]:
    for name, column in columns.items():
        for source in [] if column.expr else column.sources or [name]:
            yield from [f"{source}.{path}" for path in _paths(column.fields)] or [source]


def _unnamed(objects: list[bytes], paths: set[str]) -> Iterator[str]:
    for name in field_names(objects):
        prefix = f"{name.casefold()}."
        below = {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}
        if name.casefold() in paths:
            continue
        if not below:
            yield name
            continue
        tokens = fields.pick(objects, [name])[0][name]
        inner = fields.only(tokens, "{", "{}") + fields.only(
            fields.elements(fields.only(tokens, "[", "[]"))[0], "{", "{}"
        )
        yield from (f"{name}.{path}" for path in _unnamed(inner, below))
