"""Reading a PullResponse straight into columns. If some messages lack a field, that field is read one by one."""

import numpy as np
import pyarrow as pa
from google.pubsub_v1.types import PullResponse

from headrace import messages
from headrace.pubsub.attributes import as_json
from headrace.pubsub.wire import MESSAGE_LAYOUT, Field, merging_class

_Reply = merging_class({"received": {"ack_ids": Field.TYPE_STRING, "message": MESSAGE_LAYOUT}})


def read_reply(reply: bytes) -> tuple[pa.Table, list[str]]:
    """The messages, and their ack ids in the same order."""
    received = _Reply.FromString(reply).received
    ack_ids, merged = received.ack_ids[:], received.message
    count = len(ack_ids)
    data, ids, seconds, nanos = merged.data[:], merged.ids[:], merged.time.seconds[:], merged.time.nanos[:]
    attributes = pa.nulls(count, pa.string())

    has_attributes = merged.HasField("attributes")
    if has_attributes or any(len(column) != count for column in (data, ids, seconds, nanos)):
        each = [entry.message for entry in PullResponse.pb().FromString(reply).received_messages]
        if len(data) != count:
            data = [message.data for message in each]
        if len(ids) != count:
            ids = [message.message_id for message in each]
        if len(seconds) != count:
            seconds = [message.publish_time.seconds for message in each]
        if len(nanos) != count:
            nanos = [message.publish_time.nanos for message in each]
        if has_attributes:
            attributes = as_json(each, merged.attributes)

    micros = np.array(seconds, np.int64) * 1_000_000 + np.array(nanos, np.int64) // 1_000
    return pa.table([data, attributes, ids, micros], schema=messages.SCHEMA), ack_ids
