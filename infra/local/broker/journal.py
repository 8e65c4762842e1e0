"""The broker's files: journals of checksummed records, counters that show when one has shrunk, and whole files."""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

SIGNATURE = b"headrace broker journal 1\n"
#: A record's header holds its length, a checksum of that length, and a checksum of the record.
_HEAD = struct.Struct("<III")
_NUMBER = struct.Struct("<q")


def replace_file(path: Path, content: bytes) -> None:
    """Write a file so that a crash leaves either the old content or the new."""
    draft = path.with_suffix(".new")
    with open(draft, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class Journal:
    """A file of records that is only ever appended to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = open(path, "r+b", buffering=0)  # noqa: SIM115
        self.size = path.stat().st_size

    @classmethod
    def create(cls, path: Path, *records: bytes) -> "Journal":
        replace_file(path, SIGNATURE + b"".join(map(_framed, records)))
        return cls(path)

    def append(self, record: bytes, sync: bool) -> int:
        """Return the record's offset. It survives the death of the process, and with `sync` a power cut too."""
        framed, written = memoryview(_framed(record)), 0
        try:
            while written < len(framed):
                written += os.pwrite(self._file.fileno(), framed[written:], self.size + written)
            if sync:
                os.fsync(self._file.fileno())
        except OSError:
            self._file.truncate(self.size)
            raise
        self.size += written
        return self.size - len(record)

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, offset)

    def close(self) -> None:
        self._file.close()


def recover(path: Path) -> tuple[list[tuple[int, memoryview]], bool]:
    """A journal's intact records, each with its offset, and whether anything else was found in the file.

    A journal that is damaged or missing is written again with its intact records. The damaged file is kept beside it.
    """
    content = memoryview(path.read_bytes() if path.exists() else b"")
    records = list(_intact_records(content))
    size = len(SIGNATURE) + sum(_HEAD.size + len(record) for _, record in records)
    if size == len(content) and content[: len(SIGNATURE)] == SIGNATURE:
        return records, False
    if content:
        replace_file(path.with_suffix(".damaged"), bytes(content))
    mended = SIGNATURE + b"".join(_framed(bytes(record)) for _, record in records)
    replace_file(path, mended)
    return list(_intact_records(memoryview(mended))), True


class HighWaterMark:
    """The highest count that a journal has reached, in a small file of its own.

    A journal that has lost whole records looks intact, so only this shows the loss. The mark is written after the
    journal and is not synced. If it is itself lost or damaged, it reads as 0.
    """

    def __init__(self, path: Path) -> None:
        path.touch()
        self._file = open(path, "r+b", buffering=0)  # noqa: SIM115

    def read(self) -> int:
        records = _intact_records(memoryview(os.pread(self._file.fileno(), 1024, 0)))
        return next((_NUMBER.unpack(record)[0] for _, record in records), 0)

    def write(self, count: int) -> None:
        os.pwrite(self._file.fileno(), SIGNATURE + _framed(_NUMBER.pack(count)), 0)

    def close(self) -> None:
        self._file.close()


def _framed(record: bytes) -> bytes:
    return _HEAD.pack(len(record), zlib.crc32(struct.pack("<I", len(record))), zlib.crc32(record)) + record


def _intact_records(content: memoryview) -> Iterator[tuple[int, memoryview]]:
    offset = len(SIGNATURE)
    while (start := offset + _HEAD.size) <= len(content):
        if not _is_header(content, offset):
            offset = _next_header(content, offset)
            continue
        length, _, checksum = _HEAD.unpack_from(content, offset)
        offset = start + length
        if offset <= len(content) and zlib.crc32(content[start:offset]) == checksum:
            yield start, content[start:offset]


def _is_header(content: memoryview, offset: int) -> bool:
    length, length_checksum, _ = _HEAD.unpack_from(content, offset)
    return 0 < length < 2**31 and zlib.crc32(content[offset : offset + 4]) == length_checksum


def _next_header(content: memoryview, offset: int) -> int:
    """Search past damaged bytes. Only an offset that holds a possible length is worth a checksum."""
    lengths = np.ndarray(len(content) - offset - _HEAD.size + 1, "<u4", content, offset, strides=(1,))
    candidates = offset + np.flatnonzero((lengths > 0) & (lengths < len(content) - offset))
    return next((candidate for candidate in map(int, candidates) if _is_header(content, candidate)), len(content))
