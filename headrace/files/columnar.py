"""Parquet and ORC: each row becomes a JSON object, with nothing rounded."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq

from headrace.errors import UsageError
from headrace.files import batching, blocks
from headrace.files.declared import declare
from headrace.files.spelling import json_values

_FAULTS = (pa.ArrowException, OSError, ValueError)


def read_parquet(stream: BinaryIO, name: str) -> Iterator[pa.Table]:
    try:
        file = pq.ParquetFile(
            stream,
            buffer_size=2**16,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        # Arrow gives Spark's INT96 times no zone, but they are instants.
        instants = {column.path for column in file.schema if column.physical_type == "INT96"}
        fields = [
            field.with_type(pa.timestamp("us", "UTC")) if field.name in instants else field
            for field in file.schema_arrow
        ]
        yield from declare(_as_messages(_row_groups(file), name), fields)
    except _FAULTS as error:
        raise blocks.damaged(name, "Parquet", error) from error


def read_orc(stream: BinaryIO, name: str) -> Iterator[pa.Table]:
    try:
        file = pa.orc.ORCFile(stream)
        yield from declare(_as_messages(_stripes(file), name), file.schema)
    except _FAULTS as error:
        if "out of range for nanosecond" in str(error):
            raise UsageError(
                f"{name} has a time outside the years 1678 to 2261, which cannot be read from ORC. "
                "Export it as Parquet or Avro."
            ) from error
        raise blocks.damaged(name, "ORC", error) from error


def _row_groups(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    for group in range(file.num_row_groups):
        sizes = file.metadata.row_group(group)
        yield from file.iter_batches(_rows_at_once(sizes.num_rows, sizes.total_byte_size), [group], use_threads=False)


def _stripes(file: pa.orc.ORCFile) -> Iterator[pa.RecordBatch]:
    for stripe in map(file.read_stripe, range(file.nstripes)):
        step = _rows_at_once(len(stripe), stripe.nbytes)
        yield from (stripe.slice(start, step) for start in range(0, len(stripe), step))


def _rows_at_once(rows: int, size: int) -> int:
    return min(2_000, 1 + blocks.SIZE * rows // max(1, size))


def _as_messages(parts: Iterator[pa.RecordBatch], name: str) -> Iterator[pa.Table]:
    rows = (row for part in parts for row in json_values(part.to_struct_array()))
    return batching.from_rows(batching.as_json(rows, name))
