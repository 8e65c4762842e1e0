"""CSV and other separated text: each row under the header becomes a JSON object of texts."""

import logging
import re
from collections.abc import Callable, Iterator
from itertools import chain, compress

import msgspec
import pyarrow as pa

from headrace import limits
from headrace.errors import UsageError
from headrace.files import batching, blocks
from headrace.files.batching import Misfit
from headrace.files.declared import UNTYPED, declare
from headrace.files.layout import Layout, find_layout
from headrace.files.plain_rows import PlainRows
from headrace.files.rows import Row, Splitter

log = logging.getLogger(__name__)


def read(content: Iterator[bytes], name: str, delimiter: str | None, header_row: int | None) -> Iterator[pa.Table]:
    texts = blocks.as_text(blocks.whole_lines(content, name), name)
    lines_before = 0
    for start in texts:
        if layout := find_layout(start, name, delimiter, header_row, lines_before):
            break
        lines_before += start.count("\n")
    else:
        if header_row and (lines_before or header_row > 1):
            raise UsageError(f"{name} has no header on line {header_row}. Check --header-row.")
        return
    encoder = _Encoder(layout, name, lines_before)
    batches = _batches(chain([start], texts), Splitter(layout.dialect), encoder)
    yield from declare(batches, (pa.field(field, UNTYPED) for field in encoder.named_fields))


def _batches(texts: Iterator[str], splitter: Splitter, encoder: "_Encoder") -> Iterator[pa.Table]:
    for text in texts:
        if splitter.is_between_rows and (plain := encoder.encode_plain(text, splitter.line)):
            splitter.line += text.count("\n")
            yield from chain.from_iterable(map(batching.from_array, plain))
        else:
            yield from batching.from_rows(encoder.encode(splitter.split(text)))
    yield from batching.from_rows(encoder.encode(splitter.split("", last=True)))


class _Encoder:
    def __init__(self, layout: Layout, name: str, lines_before: int) -> None:
        self._layout = layout
        self._name = name
        self._lines_before = lines_before
        self._names = _field_names(layout.header, name)
        self._event = _event_maker(self._names, layout.header)
        self.named_fields = list(compress(self._names, layout.header))
        self._narrowest = max(index for index, given in enumerate(layout.header, 1) if given)
        self._plain = PlainRows(self._names, layout.dialect.separator)

    def encode_plain(self, text: str, first_line: int) -> Iterator[pa.Array] | None:
        """What `encode` would give for this block, in bulk. None if it has to be read row by row."""
        layout, dialect = self._layout, self._layout.dialect
        if dialect.spaces_after or dialect.spaces_before or self._names != layout.header:
            return None
        *above, rows = text.split("\n", max(0, layout.header_line - first_line + 1))
        if first_line + len(above) <= layout.header_line or any('"' in line for line in above):
            return None
        return self._plain.objects(rows)

    def encode(self, rows: Iterator[Row]) -> Iterator[bytes]:
        names, event, header_line = self._names, self._event, self._layout.header_line
        first_name, encode = self._layout.header[0], msgspec.json.Encoder().encode
        for line, text, fields in rows:
            if line <= header_line:
                continue
            if fields is None:
                yield self._misfit(text, "unclosed or misplaced quote", line)
            elif fields[0].strip(" \t\ufeff") in ("", first_name) and self._holds_no_data(fields):
                continue
            elif len(fields) != len(names) and not self._fits(fields):
                yield self._misfit(text, "wrong number of fields", line, f": {len(fields)}, header has {len(names)}")
            else:
                data = encode(event(*fields[: len(names)]) if len(fields) > len(names) else event(*fields))
                if len(data) > limits.MESSAGE_BYTES:
                    raise blocks.too_long(self._name, line + self._lines_before)
                yield data

    def _holds_no_data(self, fields: list[str]) -> bool:
        """Whether the row is blank, or repeats the header where files were joined."""
        cells = [field.strip(" \t\ufeff") for field in fields]
        return not any(cells) or (len(cells) > 1 and cells == self._layout.header)

    def _fits(self, fields: list[str]) -> bool:
        return self._narrowest <= len(fields) <= self._layout.widest and not any(fields[len(self._names) :])

    def _misfit(self, text: str, problem: str, line: int, detail: str = "") -> Misfit:
        return Misfit.of(text.rstrip("\r\n"), f"{problem} (line {line + self._lines_before}{detail})")


def _event_maker(names: list[str], header: list[str]) -> Callable[..., object]:
    """A function that makes an object of a row's fields. It leaves out an empty field whose column has no name.

    A Struct is written three times as fast as a dict, to the same bytes, but cannot have every name.
    """
    if any(re.search(r'["\\\x00-\x1f]', name) for name in names):
        return lambda *fields: {
            name: field for name, given, field in zip(names, header, fields, strict=False) if given or field
        }
    members = [(f"f{index}", str, msgspec.UNSET if given else "") for index, given in enumerate(header)]
    renamed = {f"f{index}": name for index, name in enumerate(names)}
    return msgspec.defstruct("Event", members, rename=renamed, omit_defaults=True, gc=False)


def _field_names(header: list[str], file: str) -> list[str]:
    """A column with no name is called by its position, and a repeated name is numbered."""
    if sum(map(bool, header)) > 10 * limits.COLUMNS:
        raise UsageError(f"The header of {file} is over the limit of {10 * limits.COLUMNS:,} names. Is it a table?")
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    given_names = set(header)
    for position, given in enumerate(header, 1):
        name = stem = given or f"column_{position}"
        while name in names or (name != given and name in given_names):
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}_{copies[stem]}"
        if given and name != given:
            log.warning("%s names %r twice: column %d is read as %r.", file, given, position, name)
        names[name] = None
    return list(names)
