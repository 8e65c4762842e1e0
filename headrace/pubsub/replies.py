"""Reading serialised PubsubMessages, and the reply to a pull, straight into columns."""

import numpy as np
import pyarrow as pa

from headrace import messages
from headrace.pubsub.attributes import as_json
from headrace.pubsub.columnar import Fields
from headrace.pubsub.wire import Field, merging_class

_Reply = merging_class({"received": {"ack_ids": Field.TYPE_STRING, "messages": Field.TYPE_BYTES}})
#: The numbers of the fields of a PubsubMessage, of one of its attributes, and of a Timestamp.
_DATA, _ATTRIBUTE, _ID, _TIME = 1, 2, 3, 4
_NAME, _TEXT = 1, 2
_SECONDS, _NANOS = 1, 2


def read_reply(reply: bytes) -> tuple[pa.Table, list[str]]:
    """The messages, and their ack ids in the same order."""
    received = _Reply.FromString(reply).received
    return read_messages(received.messages[:]), received.ack_ids[:]


def read_messages(serialized: list[bytes]) -> pa.Table:
    """A field that a message lacks is empty, or zero."""
    if not serialized:
        return messages.SCHEMA.empty_table()
    fields = Fields.of(serialized)
    timed, time = fields.inside(_TIME)
    micros = np.zeros(len(serialized), np.int64)
    micros[timed] = time.numbers(_SECONDS) * 1_000_000 + time.numbers(_NANOS) // 1_000
    attributes = pa.nulls(len(serialized), pa.string())
    owners, pairs = fields.inside(_ATTRIBUTE)
    if len(owners):
        attributes = as_json(len(serialized), owners, pairs.texts(_NAME), pairs.texts(_TEXT))
    return pa.table([fields.blobs(_DATA), attributes, fields.texts(_ID), micros], schema=messages.SCHEMA)
