"""The fields that a file declares in its header or its schema. Each batch carries them as Arrow metadata."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

#: The type of a field that has a name but no declared type, such as a column of a CSV file.
UNTYPED = pa.null()
_KEY = b"headrace_declared_fields"


def declare(batches: Iterable[pa.Table], fields: Iterable[pa.Field]) -> Iterator[pa.Table]:
    metadata = {_KEY: pa.schema(fields).serialize().to_pybytes()}
    return (batch.replace_schema_metadata(metadata) for batch in batches)


def declared_fields(batch: pa.Table) -> list[pa.Field]:
    """The fields that the batch's file declares. A JSON file declares none."""
    stored = (batch.schema.metadata or {}).get(_KEY)
    return list(pa.ipc.read_schema(pa.py_buffer(stored))) if stored else []
