"""Making JSON objects of a whole block of separated text at once, if nothing in it needs a closer look."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits, messages


class PlainRows:
    """Plain rows have no quote, no character that JSON escapes, a field for each name, and data in the first."""

    def __init__(self, names: Sequence[str], separator: str) -> None:
        self._names, self._separator = names, separator.encode()
        keys = [msgspec.json.encode(name) + b':"' for name in names]
        #: What stands before each field of a row, and after the last.
        self._between = pa.array([b"{" + keys[0], *(b'",' + key for key in keys[1:]), b'"}'], pa.binary())

    def objects(self, block: str) -> Iterator[pa.Array] | None:
        """The rows' objects, some at a time. None if any row is not plain."""
        text, width = block.encode(), len(self._names)
        if b'"' in text or b"\\" in text or len(self._separator) != 1 or not text:
            return None
        text = text.replace(b"\r\n", b"\n") if b"\r" in text else text
        text += b"" if text.endswith(b"\n") else b"\n"
        codes = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero((codes < ord(" ")) | (codes == self._separator[0]))
        marks = np.frombuffer(self._separator * (width - 1) + b"\n", np.uint8)
        if len(ends) % width or not (codes[ends].reshape(-1, width) == marks).all():
            return None
        if np.diff(ends[width - 1 :: width], prepend=0).max() + self._between.nbytes > limits.MESSAGE_BYTES:
            return None
        # The fields alternate with the marks that end them, so that the text itself is the array's buffer.
        offsets = np.zeros(2 * len(ends) + 1, np.int32)
        offsets[1::2], offsets[2::2] = ends, ends + 1
        pieces = pa.Array.from_buffers(pa.string(), 2 * len(ends), [None, pa.py_buffer(offsets), pa.py_buffer(text)])
        firsts = pc.utf8_trim(pieces.take(np.arange(0, len(pieces), 2 * width)), " \t\ufeff")
        if pc.any(pc.is_in(firsts, pa.array(["", self._names[0]]))).as_py():
            return None
        return self._joined(pa.concat_arrays([self._between, pieces.view(pa.binary())]), len(firsts))

    def _joined(self, pieces: pa.Array, rows: int) -> Iterator[pa.Array]:
        """`pieces` are the texts between the fields, and then each field and its mark."""
        width = len(self._names)
        step = min(messages.BATCH_MESSAGES, messages.BATCH_BYTES // 2 // self._between.nbytes + 1)
        for first in range(0, rows, step):
            count = min(step, rows - first)
            order = np.empty((count, 2 * width + 1), np.int32)
            order[:, ::2] = np.arange(width + 1)
            order[:, 1::2] = width + 1 + 2 * np.arange(first * width, (first + count) * width).reshape(count, width)
            _, offsets, text = pieces.take(order.ravel()).buffers()
            starts = np.frombuffer(offsets, np.int32)[: order.size + 1 : 2 * width + 1].copy()
            yield pa.Array.from_buffers(pa.binary(), count, [None, pa.py_buffer(starts), text])
