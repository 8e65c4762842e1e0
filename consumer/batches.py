"""Arrow tables as Beam elements."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from apache_beam import coders

from headrace.messages import row_bytes, split

_COMPRESSED = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)


class ArrowCoder(coders.Coder):
    """Writes a compressed Arrow stream and a version byte. Renaming this class keeps a job from being updated."""

    VERSION = b"\x01"

    def encode(self, value: pa.Table) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, value.schema, options=_COMPRESSED) as writer:
            writer.write_table(value)
        return bytes(sink.getvalue()) + self.VERSION

    def decode(self, encoded: bytes) -> pa.Table:
        if not encoded.endswith(self.VERSION):
            raise ValueError("A batch in flight was written by a later Headrace. Update the job to that version.")
        return pa.ipc.open_stream(encoded).read_all()

    def estimate_size(self, value: pa.Table) -> int:
        return value.nbytes

    def to_type_hint(self) -> type:
        return pa.Table


coders.registry.register_coder(pa.Table, ArrowCoder)


def rebatch(tables: Iterable[pa.Table], max_rows: int, max_bytes: int) -> Iterator[pa.Table]:
    """Join small tables and cut large ones, holding little more than one result at a time."""
    held: list[pa.Table] = []
    rows = size = 0
    for table in tables:
        table_size = table.nbytes
        if held and (rows + len(table) > max_rows or size + table_size > max_bytes):
            yield pa.concat_tables(held).combine_chunks()
            held, rows, size = [], 0, 0
        if len(table) > max_rows or table_size > max_bytes:
            yield from split(table, row_bytes(table), max_rows, max_bytes)
        elif len(table):
            held.append(table)
            rows, size = rows + len(table), size + table_size
    if held:
        yield pa.concat_tables(held).combine_chunks()
