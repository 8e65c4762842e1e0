"""Finding what follows a field's name in text that may be broken JSON, a query string, XML or a line of a log."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from headrace.decode import paths
from headrace.decode.sameness import inputs_of
from headrace.spec import Spec

#: JSON that travels inside a JSON string has backslashes before its quotes.
_QUOTE = r"""\\{0,7}["']"""
_THEN = rf"(?:{_QUOTE})?\s{{0,99}}[:=>]{{1,2}}\s{{0,99}}"
#: The fields of an object that stand before the wanted one, and the objects among them.
_EARLIER_FIELDS = r"\{(?:[^{}]|\{[^{}]{0,999}\}){0,999}?"
#: Avro's JSON and MongoDB's put a value in an object that names its type.
_TYPE = rf"(?:\{{\s*{_QUOTE}(?:string|long|int|\$number\w+){_THEN})?"
_VALUE = rf"""(?:{_QUOTE}(?P<quoted>(?:[^"'\\\0]|\\[^"'\\\0]){{1,300}})|(?P<bare>[^\s"'\\,;&<{{}}\[\])\0]{{1,300}}))"""
_WHOLE_NUMBER = re.compile(rb"\s*\+?(-?)0*(\d+)(?:\.0*)?\s*")


def paths_of(spec: Spec, name: str) -> set[str]:
    """What a message may call this column, or the columns that it is computed from."""
    columns = {each: spec.columns[each] for each in inputs_of(spec, name) if each in spec.columns}
    found = {name}
    for each, column in columns.items():
        found.update([*column.sources, *column.attribute, *column.envelope] or [each])
    return found


def values_after(field_paths: frozenset[str], text: bytes, numeric: bool) -> Iterator[bytes]:
    """Each value that the text gives to one of these fields. With `numeric`, 077 and 77.0 are both 77."""
    for found in _pattern(field_paths).finditer(text):
        value = found["quoted"] or found["bare"]
        if b"\\" in value:
            with suppress(ValueError):
                value = json.loads(b'"%b"' % value).encode()
        number = _WHOLE_NUMBER.fullmatch(value) if numeric else None
        yield b"".join(number.groups()) if number else value


@lru_cache(maxsize=16)
def _pattern(field_paths: frozenset[str]) -> re.Pattern[bytes]:
    spellings = set()
    for path in field_paths:
        # The last name alone would not do for a nested field: `customer.id` is not the order's own `id`.
        *outer, last = (re.escape(name) for name in paths.names(path)[-2:] or [path])
        spellings.add(rf"{outer[0]}(?:\.|{_THEN}(?:\[\s*)?{_EARLIER_FIELDS}(?<!\w)){last}" if outer else last)
    return re.compile(rf"(?<![\w-])(?:{'|'.join(sorted(spellings))}){_THEN}{_TYPE}{_VALUE}".encode(), re.IGNORECASE)
