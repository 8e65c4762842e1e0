"""One archive object: a Parquet file of messages, never changed once it is written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq

from headrace import messages
from headrace.errors import HeadraceError
from headrace.storage import Store

VERSION_KEY = b"headrace.archive.version"
VERSION = b"1"
STREAM = "stream"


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
        messages.SCHEMA.with_metadata({VERSION_KEY: VERSION}),
        compression="zstd",
        compression_level=1,
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        for batch in batches:
            for group in messages.batches(batch):
                writer.write_table(group)
    return sink.getvalue().to_pybytes()


def read(store: Store, objects: Iterable[Archived]) -> Iterator[pa.Table]:
    """The objects' messages in batches of a useful size. Raises Damaged, or FileNotFoundError after a merge."""
    waiting: list[pa.Table] = []
    count = size = 0
    for group in (group for item in objects for group in _row_groups(store, item.name)):
        if waiting and (count + len(group) > messages.BATCH_MESSAGES or size + group.nbytes > messages.BATCH_BYTES):
            yield pa.concat_tables(waiting)
            waiting, count, size = [], 0, 0
        waiting.append(group)
        count, size = count + len(group), size + group.nbytes
    if waiting:
        yield pa.concat_tables(waiting)


def _row_groups(store: Store, name: str) -> Iterator[pa.Table]:
    with store.open(name) as file:
        try:
            parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            if (parquet.schema_arrow.metadata or {}).get(VERSION_KEY) != VERSION:
                raise Damaged(
                    f"{store.uri(name)} is not in the archive format that this release reads. Upgrade Headrace."
                )
            for index in range(parquet.num_row_groups):
                yield parquet.read_row_group(index, use_threads=False).replace_schema_metadata()
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, FileNotFoundError):
                raise
            raise Damaged(
                f"The archive object {store.uri(name)} is damaged ({str(error).strip()}). "
                "Restore it from a backup, or move it out of the archive to go on without its messages."
            ) from error
