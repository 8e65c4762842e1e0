"""Looking at a file's events before any spec gives them types."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from headrace.decode import fields, paths
from headrace.decode.columns import Reader
from headrace.spec import Column

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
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
    tokens = fields.pick(objects, map(paths.exact, names))[0] if names else {}
    return {name: tokens[paths.exact(name)] for name in names}


def texts(tokens: pa.Array) -> pa.Array:
    """The trimmed text of each plain value among these JSON tokens, leaving out nulls and empty texts."""
    values = pc.utf8_trim_whitespace(Reader((), "UTC").column("", _TEXT, [tokens])[0].drop_null())
    return values.filter(pc.not_equal(values, ""))


def quoted(tokens: pa.Array) -> pa.Array:
    return tokens.filter(fields.starts(tokens, '"'))


def unnamed_fields(objects: list[bytes], columns: Mapping[str, Column]) -> Iterator[str]:
    """The paths of the fields that no column reads."""
    return _unnamed(objects, _sources(columns))


def _sources(columns: Mapping[str, Column]) -> list[tuple[str, Column]]:
    return [
        (path, column) for name, column in columns.items() if column.reads_record for path in column.sources or [name]
    ]


def _unnamed(objects: list[bytes], sources: list[tuple[str, Column]]) -> Iterator[str]:
    whole: set[str] = set()
    inside: dict[str, list[tuple[str, Column]]] = {}
    for path, column in sources:
        for head, rest in paths.first_steps(path):
            # The elements of a list are looked at together, whichever one a path picks.
            rest = re.sub(r"^(\[\d+\])+\.?", "", rest or "")
            if below := [(rest, column)] if rest else _sources(column.fields):
                inside.setdefault(str(head).casefold(), []).extend(below)
            else:
                whole.add(str(head).casefold())
    for name in field_names(objects):
        if name.casefold() in whole:
            continue
        if name.casefold() not in inside:
            yield name
            continue
        tokens = members(objects, [name])[name]
        elements = fields.elements(fields.only(tokens, "[", "[]"))[0]
        inner = fields.only(tokens, "{", "{}") + fields.only(elements, "{", "{}")
        yield from (f"{name}.{path}" for path in _unnamed(inner, inside[name.casefold()]))
