"""Reading a PullResponse straight into columns. If some messages lack a field, that field is read one by one."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from google.pubsub_v1.types import PullResponse

from headrace import messages
from headrace.pubsub.wire import Field, merging_class

_TIME = {"seconds": Field.TYPE_INT64, "nanos": Field.TYPE_INT32}
_MESSAGE = {"data": Field.TYPE_BYTES, "attributes": Field.TYPE_BYTES, "ids": Field.TYPE_BYTES, "time": _TIME}
_Reply = merging_class({"received": {"ack_ids": Field.TYPE_STRING, "message": _MESSAGE}})


def read_reply(reply: bytes) -> tuple[pa.Table, list[str]]:
    """The messages, and their ack ids in the same order."""
    received = _Reply.FromString(reply).received
    ack_ids, merged = received.ack_ids[:], received.message
    count = len(ack_ids)
    data, ids, seconds, nanos = merged.data[:], merged.ids[:], merged.time.seconds[:], merged.time.nanos[:]
    attributes = pa.nulls(count, pa.string())

    if merged.attributes or any(len(column) != count for column in (data, ids, seconds, nanos)):
        each = [entry.message for entry in PullResponse.pb().FromString(reply).received_messages]
        if len(data) != count:
            data = [message.data for message in each]
        if len(ids) != count:
            ids = [message.message_id for message in each]
        if len(seconds) != count:
            seconds = [message.publish_time.seconds for message in each]
        if len(nanos) != count:
            nanos = [message.publish_time.nanos for message in each]
        if merged.attributes:
            attributes = [_as_json(found) if (found := message.attributes) else None for message in each]

    micros = np.array(seconds, np.int64) * 1_000_000 + np.array(nanos, np.int64) // 1_000
    return pa.table([data, attributes, ids, micros], schema=messages.SCHEMA), ack_ids


def _as_json(attributes: Any) -> str:
    """The keys are sorted, because a protobuf map has no order and a redelivery must give the same text."""
    return json.dumps(dict(attributes), ensure_ascii=False, sort_keys=True)
