"""Reading a file as a series of blocks of bytes, and turning those blocks into text or whole lines."""

import codecs
import select
import time
from collections.abc import Callable, Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np

from headrace import limits
from headrace.errors import UsageError

SIZE = 4 * 2**20
#: How long a pipe's bytes wait for more before they are passed on.
PIPE_SECONDS = 0.2
BOM = codecs.BOM_UTF8


def read(stream: BinaryIO) -> Iterator[bytes]:
    try:
        pipe = None if stream.seekable() else stream.fileno()
    except (OSError, AttributeError):
        pipe = None
    if pipe is None:
        return iter(lambda: stream.read(SIZE), b"")
    return _read_pipe(getattr(stream, "read1", stream.read), pipe)


def _read_pipe(read_some: Callable[[int], bytes], pipe: int) -> Iterator[bytes]:
    while block := bytearray(read_some(SIZE)):
        deadline = time.monotonic() + PIPE_SECONDS
        while len(block) < SIZE and select.select([pipe], [], [], max(0, deadline - time.monotonic()))[0]:
            more = read_some(SIZE - len(block))
            if not more:
                yield bytes(block)
                return
            block += more
        yield bytes(block)


def peek(blocks: Iterator[bytes], enough: Callable[[bytes], bool]) -> tuple[bytes, Iterator[bytes]]:
    """The start of the series, and the whole series again with that start as its first block."""
    start = b""
    for block in blocks:
        start += block
        if enough(start):
            break
    return start, chain([start], blocks)


def as_utf8(blocks: Iterator[bytes], encoding: str, name: str) -> Iterator[bytes]:
    """UTF-8 itself passes unchecked, since a JSON line with a bad byte is rejected alone."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError) as error:
        raise UsageError(f"--encoding {encoding} is unknown. Try utf-8, cp1252, latin-1 or utf-16.") from error
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        return blocks
    return (text.encode(errors="surrogatepass") for text in as_text(blocks, name, encoding))


def as_text(blocks: Iterator[bytes], name: str, encoding: str = "utf-8") -> Iterator[str]:
    line = 1
    try:
        for text in codecs.iterdecode(blocks, encoding):
            line += text.count("\n")
            yield text
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise UsageError(
            f"{name}, line {line}: not valid {encoding} text. Name the file's encoding, "
            "such as --encoding cp1252 (Excel on Windows) or --encoding utf-16, or save it as UTF-8."
        ) from error


def whole_lines(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Blocks that end where a line does. A lone CR ends a line only in a file that starts with no LF."""
    rest, end, line = b"", b"", 1
    for block in blocks:
        block = rest + block
        end = end or (b"\n" if b"\n" in block else b"\r" if b"\r" in block[:-1] else b"")
        first = block.find(end) if end else -1
        if (first if first >= 0 else len(block)) > limits.MESSAGE_BYTES:
            raise too_long(name, line)
        cut = block.rfind(end) + 1 if end else 0
        block, rest = block[:cut], block[cut:]
        if block:
            line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == end[0]))
            yield block.replace(b"\r", b"\n") if end == b"\r" else block
    if rest:
        yield rest


def too_long(name: str, line: int) -> UsageError:
    return UsageError(
        f"{name}, line {line}: one event is over the limit of {limits.MESSAGE_BYTES:,} bytes. Shorten or remove it."
    )


def damaged(name: str, kind: str, error: Exception) -> UsageError:
    return UsageError(
        f"{name} is truncated, damaged or not {kind} ({str(error)[:200] or type(error).__name__}). "
        "Wait until it is complete, or fetch it again."
    )
