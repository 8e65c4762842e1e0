"""Finds the messages that must not be parsed: too large, too deep, not UTF-8, or marked by the file reader."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits
from headrace.codecs import lenient
from headrace.messages import PROBLEM_ATTRIBUTE

NOT_UTF8 = "not valid UTF-8"
TOO_DEEP = f"nested over the limit of {limits.MESSAGE_DEPTH} levels"

#: Brackets are counted in pieces of this size, which fit the processor's cache.
_PIECE_BYTES = 120_000


def screen(messages: pa.Table) -> tuple[list[bytes], dict[int, str]]:
    """Each message's bytes, with `{}` in place of those that must not be parsed, and the reasons for those."""
    data = messages["data"].combine_chunks()
    objects = data.to_pylist()
    sizes = pc.binary_length(data).to_numpy()
    suspects = _not_utf8(data)
    for index in suspects:
        objects[index] = lenient.without_cut_characters(objects[index])
    problems = {
        **dict.fromkeys((index for index in suspects if not _is_utf8(objects[index])), NOT_UTF8),
        **dict.fromkeys(_too_deep(data, sizes), TOO_DEEP),
        **dict.fromkeys(np.flatnonzero(sizes > limits.MESSAGE_BYTES).tolist(), "over the size limit of 10 MB"),
        **_marked(messages["attributes"].combine_chunks()),
    }
    for index in problems:
        objects[index] = b"{}"
    return objects, problems


def _not_utf8(data: pa.Array) -> list[int]:
    try:
        data.cast(pa.string())
    except pa.ArrowInvalid:
        suspects = np.flatnonzero(~pc.string_is_ascii(data.view(pa.string())).to_numpy(zero_copy_only=False))
        texts = data.take(suspects).to_pylist()
        return [int(index) for index, text in zip(suspects, texts, strict=True) if not _is_utf8(text)]
    return []


def _is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text


def _too_deep(data: pa.Array, sizes: np.ndarray) -> list[int]:
    """The messages that are nested past our limit.

    The parser's own limit will not do: it depends on the call stack, and stream and replay must agree.
    """
    if not sizes.any():
        return []
    start = np.frombuffer(data.buffers()[1], np.int32)[data.offset]
    text = np.frombuffer(data.buffers()[2], np.uint8)[start : start + sizes.sum()]
    pieces = range(0, len(text), _PIECE_BYTES)
    openers = [at + np.flatnonzero((text[at : at + _PIECE_BYTES] | 0x20) == ord("{")) for at in pieces]
    ends = np.searchsorted(np.concatenate(openers), np.cumsum(sizes))
    suspects = np.flatnonzero(np.diff(ends, prepend=0) > limits.MESSAGE_DEPTH).tolist()
    return [index for index in suspects if depth(data[index].as_py()) > limits.MESSAGE_DEPTH]


def without_strings(data: bytes) -> bytes:
    """JSON text with its strings cut out. It goes piece by piece, since a message can hold millions of them."""
    codes = np.frombuffer(data.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    kept, inside = [], False
    for start in range(0, len(codes), _PIECE_BYTES):
        piece = codes[start : start + _PIECE_BYTES]
        quotes = piece == ord('"')
        quoted = np.logical_xor.accumulate(quotes) ^ inside
        kept.append(piece[~(quoted | quotes)].tobytes())
        inside = quoted[-1]
    return b"".join(kept)


def depth(data: bytes) -> int:
    text = np.frombuffer(without_strings(data), np.uint8) | 0x20  # Makes [ and ] into { and }.
    steps = (text == ord("{")).view(np.int8) - (text == ord("}")).view(np.int8)
    return int(np.cumsum(steps, dtype=np.int32).max(initial=0))


def _marked(attributes: pa.Array) -> dict[int, str]:
    if attributes.null_count == len(attributes):
        return {}
    suspects = pc.indices_nonzero(pc.match_substring(attributes, PROBLEM_ATTRIBUTE).fill_null(False)).to_pylist()
    marks = {index: json.loads(attributes[index].as_py()).get(PROBLEM_ATTRIBUTE) for index in suspects}
    return {index: mark for index, mark in marks.items() if mark}
