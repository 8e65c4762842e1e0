"""A batch of messages, as every part of Headrace passes it: an Arrow table."""

import json
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TIMESTAMP = pa.timestamp("us", "UTC")

#: A message is (message_id, publish_time). `attributes` is a JSON object of texts, or null when there are none.
SCHEMA = pa.schema(
    [("data", pa.binary()), ("attributes", pa.string()), ("message_id", pa.string()), ("publish_time", TIMESTAMP)]
)

#: Set by the file reader on a row it could not make an object of. Decode rejects the message with this as the reason.
PROBLEM_ATTRIBUTE = "headrace_problem"

#: `publish` sets this on a row of a file that has no key: its place among the file's identical rows, counted from 1.
REPEAT_ATTRIBUTE = "headrace_repeat"

#: `load` gives its rows ids that match this, and no broker does: a hash of the file, and the row's number.
LOADED_ID = "[0-9a-f]{16}:[0-9]+"

#: Pub/Sub sets these on the messages of a topic that has a schema.
ENCODING_ATTRIBUTE = "googclient_schemaencoding"
REVISION_ATTRIBUTE = "googclient_schemarevisionid"
#: Pub/Sub lets no producer set those, and a topic may have no schema. So our own producers use these names instead.
WRITERS_ATTRIBUTES = {ENCODING_ATTRIBUTE: "headrace_schema_encoding", REVISION_ATTRIBUTE: "headrace_schema_revision"}

BATCH_MESSAGES = 25_000
BATCH_BYTES = 16_000_000


#: A split message's records have its id with their index added, as in `81#00002`. The index has a fixed width, so these
#: ids sort by message and then by index.
RECORD_SUFFIX = "#[0-9]{5}$"


def record_ids(ids: pa.ChunkedArray, indexes: np.ndarray) -> pa.ChunkedArray:
    suffixes = pc.ascii_lpad(pa.array(np.arange(indexes.max(initial=0) + 1)).cast(pa.string()), 5, "0")
    return pc.binary_join_element_wise(ids, suffixes.take(indexes), "#")


def message_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """The ids of the messages that these records came from."""
    return pc.replace_substring_regex(ids, RECORD_SUFFIX, "")


def places_among_equals(values: np.ndarray) -> np.ndarray:
    """For each value, how many times it has come up to there, itself included."""
    order, places = np.argsort(values, kind="stable"), np.empty(len(values), np.int64)
    places[order] = np.arange(1, len(values) + 1) - np.searchsorted(values[order], values[order])
    return places


def split(table: pa.Table, sizes: np.ndarray, max_rows: int, max_bytes: int) -> Iterator[pa.Table]:
    """Cut `table`, whose rows have these `sizes`, into slices within both limits. An oversize row goes alone."""
    ends = np.cumsum(sizes, dtype=np.int64)
    start = 0
    while start < len(table):
        fits = int(np.searchsorted(ends, (ends[start - 1] if start else 0) + max_bytes, side="right"))
        stop = max(start + 1, min(fits, start + max_rows))
        yield table.slice(start, stop - start)
        start = stop


def value_bytes(values: pa.Array) -> np.ndarray:
    """The bytes that each value takes in Arrow, with everything nested in it."""
    kind = values.type
    if pa.types.is_struct(kind):
        return sum((value_bytes(field) for field in values.flatten()), np.zeros(len(values), np.int64))
    if pa.types.is_list(kind):
        return 4 + np.diff(np.concatenate([[0], np.cumsum(value_bytes(values.values))])[values.offsets.to_numpy()])
    if (pa.types.is_string(kind) or pa.types.is_binary(kind)) and len(values):
        offsets = np.frombuffer(values.buffers()[1], np.int32)[values.offset : values.offset + len(values) + 1]
        return 4 + np.diff(offsets).astype(np.int64)
    return np.full(len(values), (kind.bit_width + 7) // 8 if len(values) else 0, np.int64)


def row_bytes(table: pa.Table) -> np.ndarray:
    """The bytes that each row takes in Arrow."""
    parts = [value_bytes(batch.to_struct_array()) for batch in table.to_batches()]
    return np.concatenate([np.zeros(0, np.int64), *parts])


def batches(messages: pa.Table) -> Iterator[pa.Table]:
    """Slices of a size that decodes quickly and in little memory."""
    return split(messages, row_bytes(messages), BATCH_MESSAGES, BATCH_BYTES)


def attributes_text(attributes: Mapping[str, str]) -> str:
    """The keys are sorted, because a protobuf map has no order and a redelivery must give the same text."""
    return json.dumps(dict(attributes), ensure_ascii=False, sort_keys=True)
