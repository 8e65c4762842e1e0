"""Decompressing a file as it is read."""

import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from headrace.files import blocks

SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
#: How each kind of compressed file starts. A zstd file may start with a frame that readers skip.
_SIGNATURES = {
    "gzip": rb"\x1f(\x8b|\Z)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "xz": rb"\xfd7zXZ",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
}


def codec_of(start: bytes) -> str | None:
    return next((codec for codec, signature in _SIGNATURES.items() if re.match(signature, start)), None)


def decompress(content: Iterator[bytes], codec: str, name: str) -> Iterator[bytes]:
    """Compressed files that were joined by `cat` are read in turn."""
    if codec == "xz":
        yield from filter(None, _from_xz(content, name))
        return
    source = io.BufferedReader(_Stream(content))
    # The `bz2` module would take a damaged second member for the end of the file, so Arrow reads that format too.
    if codec == "gzip":
        stream = gzip.GzipFile(fileobj=source)
    else:
        stream = pa.CompressedInputStream(source, "bz2" if codec == "bzip2" else codec)
    try:
        with stream:
            yield from iter(lambda: stream.read(blocks.SIZE), b"")
    except (OSError, EOFError, zlib.error) as error:
        raise blocks.damaged(name, codec, error) from error


def _from_xz(content: Iterator[bytes], name: str) -> Iterator[bytes]:
    """`lzma.open` would take a damaged second member for the end of the file."""
    member = None
    try:
        for block in content:
            while block := block if member else block.lstrip(b"\0"):  # Zeros may pad a member.
                member = member or lzma.LZMADecompressor(lzma.FORMAT_XZ)
                yield member.decompress(block, blocks.SIZE)
                while not (member.eof or member.needs_input):
                    yield member.decompress(b"", blocks.SIZE)
                block, member = (member.unused_data, None) if member.eof else (b"", member)
        if member:
            raise EOFError("it ends too early")
    except (lzma.LZMAError, EOFError) as error:
        raise blocks.damaged(name, "xz", error) from error


class _Stream(io.RawIOBase):
    """A series of blocks as the file object that a decompressor wants."""

    def __init__(self, content: Iterator[bytes]) -> None:
        self._content = content
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._block.readinto(buffer):
            return count
        self._block = io.BytesIO(next(self._content, b""))
        return self._block.readinto(buffer)
