"""Splitting the JSON of one message into its records. Each record keeps its exact text."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from headrace import limits
from headrace.codecs import lenient
from headrace.decode import fields, paths, screening

TOO_MANY = f"over the limit of {limits.RECORDS:,} records in one message"

_as_list = lenient.decoder(list[msgspec.Raw])
_as_object = lenient.decoder(dict[str, msgspec.Raw])
_as_value = lenient.decoder(msgspec.Raw)
#: The parser's own limit is about 1,000 levels, less the call stack. A message that comes near it is refused first.
_DEEPEST = 500
#: Up to this many members, it is quicker to parse a list and count them than to count them beforehand.
_SAFE_TO_PARSE = 1_000_000
_PIECE_BYTES = 1_000_000

Text = bytes | msgspec.Raw


class Unopenable(Exception):
    """The message cannot be opened, for this reason. It counts as one rejected record."""


def split(text: bytes, where: str | bool) -> tuple[Sequence[Text], dict[str, Any]]:
    """The records, and the fields that stand beside their list."""
    try:
        records, envelope = _at_path(text, where) if isinstance(where, str) else (_list_or_lines(text), {})
    except msgspec.ValidationError:
        raise Unopenable(f"no list at message.split, {where}") from None
    except (msgspec.DecodeError, UnicodeError):
        raise Unopenable(fields.NOT_JSON) from None
    except RecursionError:
        raise Unopenable(screening.TOO_DEEP) from None
    if len(records) > limits.RECORDS:
        raise Unopenable(TOO_MANY)
    return records, envelope


def _list_or_lines(text: bytes) -> Sequence[Text]:
    text = text.removeprefix(lenient.BYTE_ORDER_MARK).strip()
    if text.startswith(b"["):
        _refuse_deep(text)
        return _as_list(_countable(text))
    # One object may be written over several lines. Its first line is then not JSON by itself.
    if text.startswith((b"{\n", b"{\r")) or text.count(b"\n") == 0:
        return [text]
    with suppress(msgspec.DecodeError, RecursionError):
        if not _is_json(text[: text.index(b"\n")]):
            return [_as_value(text)]
    lines = text.split(b"\n", 2 * limits.RECORDS)
    if len(lines) > 2 * limits.RECORDS:
        raise Unopenable(TOO_MANY)
    return list(filter(None, map(bytes.strip, lines)))


def _is_json(line: bytes) -> bool:
    with suppress(msgspec.DecodeError):
        return bool(_as_value(line))
    return False


def _at_path(text: bytes, path: str) -> tuple[Sequence[Text], dict[str, Any]]:
    """The fields beside the list are those of its own object, laid over those of the whole message."""
    _refuse_deep(text)
    objects = [_as_object(_countable(text))]
    rest: str | None = path
    while rest is not None:
        names = {name.casefold(): name for name in objects[-1]}
        steps = ((step, after) for step, after in paths.first_steps(rest) if str(step).casefold() in names)
        step, rest = next(steps, (None, None))
        if step is None:
            raise msgspec.ValidationError
        name = step if isinstance(step, str) and step in objects[-1] else names[str(step).casefold()]
        found = _countable(bytes(objects[-1].pop(name)))
        if rest is not None:
            inner: Any = _as_object(found)
            objects[-1][name] = inner
            objects.append(inner)
    return _as_list(found), objects[0] | objects[-1]


def _refuse_deep(text: bytes) -> None:
    """Counting the brackets inside strings too is many times quicker, so that is tried first."""
    if len(text) > _DEEPEST and _deepest(text) > _DEEPEST and _deepest(screening.without_strings(text)) > _DEEPEST:
        raise Unopenable(screening.TOO_DEEP)


def _deepest(text: bytes) -> int:
    level = deepest = 0
    for start in range(0, len(text), _PIECE_BYTES):
        brackets = text[start : start + _PIECE_BYTES].translate(_STEPS, _NO_BRACKET)
        levels = level + np.frombuffer(brackets + b"\0", np.int8).cumsum()
        level, deepest = int(levels[-1]), max(deepest, int(levels.max()))
    return deepest


_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NO_BRACKET = bytes(code for code in range(256) if code not in b"[{]}")


def _countable(text: bytes) -> bytes:
    """Refuse a list or an object with too many members, before the parser makes a Python object of each."""
    if len(text) > _SAFE_TO_PARSE and text.count(b",") > _SAFE_TO_PARSE:
        plain, level, members = screening.without_strings(text), 0, 0
        for start in range(0, len(plain), _PIECE_BYTES):
            codes = np.frombuffer(plain, np.uint8)[start : start + _PIECE_BYTES]
            levels = level + np.cumsum(((codes | 0x20) == ord("{")).view(np.int8) - ((codes | 0x20) == ord("}")))
            level, members = int(levels[-1]), members + int(((codes == ord(",")) & (levels == 1)).sum())
            if members >= limits.RECORDS:
                raise Unopenable(TOO_MANY)
    return text
