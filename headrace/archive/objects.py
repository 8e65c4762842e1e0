"""One archive object: a Parquet file of messages, never changed once it is written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from headrace import messages
from headrace.archive.filings import OWNED
from headrace.errors import HeadraceError
from headrace.services.storage import Store, concurrently

VERSION_KEY = b"headrace.archive.version"
#: Version 2 adds a checksum of the whole object to its footer, and the records that each filing owns.
VERSION = b"2"
CHECKSUM_KEY = b"headrace.archive.checksum"
_CHECKSUM_LABEL = b"xxh3-64:"
_CHECKSUM_DIGITS = 16
#: Objects are fetched many at a time, as long as they hold no more than this together.
READ_AHEAD_BYTES = 8_000_000
STREAM = "stream"
SCHEMA = messages.SCHEMA.append(OWNED)


class Damaged(HeadraceError):
    """An object cannot be read whole."""


@dataclass(frozen=True)
class Archived:
    """Named `<folder>/dt=<day>/<origin>-<part>-<token>.parquet`.

    The origin is `stream` or a load's id. The token is 128 bits, and a merged object's is the sum of its sources', so
    the sum over a day tells whether its messages have changed, however they are packed.
    """

    name: str
    size: int

    @property
    def day(self) -> date:
        return date.fromisoformat(self.name.split("/")[-2].removeprefix("dt="))

    @property
    def dated(self) -> bool:
        return "/undated/" not in self.name

    @property
    def origin(self) -> str:
        return self.name.rpartition("/")[2].split("-")[0]

    @property
    def part(self) -> str:
        """In a streamed object this is a timed name, of its first message's publish time or, in version 1, later."""
        return self.name.rpartition("/")[2].split("-")[1]

    @property
    def token(self) -> int:
        return int(self.name.removesuffix(".parquet").rpartition("-")[2], 16)


def fingerprint(objects: Iterable[Archived]) -> str:
    return f"{sum(item.token for item in objects) % 2**128:032x}"


def grouped(objects: Iterable[Archived], most_bytes: int) -> list[list[Archived]]:
    """In order, in groups of up to this size. A larger object is alone."""
    groups: list[list[Archived]] = []
    room = 0
    for item in objects:
        if item.size > room or not groups:
            groups.append([])
            room = most_bytes
        groups[-1].append(item)
        room -= item.size
    return groups


def encode(batches: Iterable[pa.Table]) -> bytes:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        SCHEMA.with_metadata({VERSION_KEY: VERSION}),
        compression="zstd",
        compression_level=1,
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        for batch in batches:
            for group in messages.batches(batch):
                writer.write_table(_with_owned(group))
        writer.add_key_value_metadata({CHECKSUM_KEY: _CHECKSUM_LABEL + bytes(_CHECKSUM_DIGITS)})
    content = sink.getvalue().to_pybytes()
    digits = _checksum_place(content)
    assert digits is not None
    return b"".join([memoryview(content)[: digits.start], _checksum(content, digits), content[digits.stop :]])


def read(store: Store, objects: Iterable[Archived]) -> Iterator[pa.Table]:
    """The objects' messages in batches of a useful size. Raises Damaged, or FileNotFoundError after a merge."""
    waiting: list[pa.Table] = []
    count = size = 0
    for group in _fetched_row_groups(store, objects):
        if waiting and (count + len(group) > messages.BATCH_MESSAGES or size + group.nbytes > messages.BATCH_BYTES):
            yield pa.concat_tables(waiting)
            waiting, count, size = [], 0, 0
        waiting.append(group)
        count, size = count + len(group), size + group.nbytes
    if waiting:
        yield pa.concat_tables(waiting)


def _with_owned(batch: pa.Table) -> pa.Table:
    return batch if OWNED.name in batch.column_names else batch.append_column(OWNED, pa.nulls(len(batch), OWNED.type))


def _fetched_row_groups(store: Store, objects: Iterable[Archived]) -> Iterator[pa.Table]:
    for together in grouped(objects, READ_AHEAD_BYTES):
        names = [item.name for item in together]
        # No thread outlasts this step, so a reader may stop at any point.
        for name, content in zip(names, concurrently.each(store.read, names), strict=True):
            yield from _row_groups(store, name, content)


def _row_groups(store: Store, name: str, content: bytes) -> Iterator[pa.Table]:
    try:
        # The checksum is tested first, so that the Parquet reader never sees a damaged object that has one.
        digits = _checksum_place(content)
        _require(digits is None or content[digits] == _checksum(content, digits), "its checksum does not match")
        parquet = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True, pre_buffer=False)
        version = (parquet.schema_arrow.metadata or {}).get(VERSION_KEY)
        if version not in (b"1", VERSION):
            raise Damaged(
                f"The archive object {store.uri(name)} is damaged, or in a format that this release does not read. "
                "Upgrade Headrace, or restore the object from a backup."
            )
        _require(digits is not None or version == b"1", "its checksum is missing")
        groups = (parquet.read_row_group(index, use_threads=False) for index in range(parquet.num_row_groups))
        for group in groups if digits else _cross_checked(parquet, groups):
            yield _with_owned(group.replace_schema_metadata())
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise Damaged(
            f"The archive object {store.uri(name)} is damaged ({str(error).strip()}). "
            "Restore it from a backup, or move it out of the archive to go on without its messages."
        ) from error


def _checksum_place(content: bytes) -> slice | None:
    """Find the checksum's digits without parsing the footer, whose length is in the eight bytes that end the file."""
    footer = max(0, len(content) - 8 - int.from_bytes(content[-8:-4], "little"))
    if (label := content.rfind(_CHECKSUM_LABEL, footer)) < 0:
        return None
    start = label + len(_CHECKSUM_LABEL)
    return slice(start, start + _CHECKSUM_DIGITS)


def _checksum(content: bytes, digits: slice) -> bytes:
    """A hash of every byte of the object but the checksum's own digits."""
    hasher = xxhash.xxh3_64(memoryview(content)[: digits.start])
    hasher.update(content[digits.stop :])
    return hasher.hexdigest().encode()


def _cross_checked(parquet: pq.ParquetFile, groups: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Version 1 has checksums for its pages only, so what its footer says is checked against what is read."""
    _require(parquet.schema_arrow.equals(messages.SCHEMA), "its columns are not those of a message")
    count, offset = 0, len(b"PAR1")
    for index, group in enumerate(groups):
        # Read the group first. If a column's metadata is damaged, the read raises, but this would abort the process.
        described = parquet.metadata.row_group(index)
        for column in map(described.column, range(len(messages.SCHEMA))):
            # A wrong offset could lead to other pages, whose own checksums are right.
            _require(column.data_page_offset == offset, "a column is not where the footer says")
            offset += column.total_compressed_size
        _require(len(group) == described.num_rows, "its counts of messages disagree")
        group.validate(full=True)
        count += len(group)
        yield group
    _require(count == parquet.metadata.num_rows, "its counts of messages disagree")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
