"""JSON Lines: each line is a message, byte for byte. Nothing is parsed here, so a bad line is rejected alone."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from headrace.files import batching, blocks


def read(content: Iterator[bytes], name: str) -> Iterator[pa.Table]:
    for block in blocks.whole_lines(content, name):
        if not block.endswith(b"\n"):
            block += b"\n"
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n")
        if blocks.BOM[:1] in block:
            block = block.removeprefix(blocks.BOM).replace(b"\n" + blocks.BOM, b"\n")
        yield from batching.from_array(_filled_lines(block))


def _filled_lines(block: bytes) -> pa.Array:
    """The lines that are not blank. The block becomes the array's buffer, so no Python object is made for a line."""
    codes = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    starts = np.concatenate([[0], ends[:-1] + 1])
    filled = ends > starts
    for index in np.flatnonzero(filled & (codes[starts] <= ord(" "))):
        filled[index] = not block[starts[index] : ends[index]].isspace()
    offsets = np.concatenate([[0], np.cumsum(ends - starts)]).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(block.replace(b"\n", b""))]
    lines = pa.Array.from_buffers(pa.binary(), len(ends), buffers)
    return lines if filled.all() else lines.filter(filled)
