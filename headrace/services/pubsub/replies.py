"""Reading serialised PubsubMessages, and the reply to a pull, straight into columns."""

import numpy as np
import pyarrow as pa

from headrace import messages
from headrace.services.pubsub.attributes import as_json
from headrace.services.pubsub.columnar import Fields
from headrace.services.pubsub.wire import Field, merging_class

_Reply = merging_class({"received": {"ack_ids": Field.TYPE_STRING, "messages": Field.TYPE_BYTES}})
#: The numbers of the fields of a PubsubMessage, of one of its attributes, and of a Timestamp.
_DATA, _ATTRIBUTE, _ID, _TIME = 1, 2, 3, 4
_NAME, _TEXT = 1, 2
_SECONDS, _NANOS = 1, 2


class Replies:
    """The messages of one or more replies, and their ack ids in the same order."""

    def __init__(self, *replies: bytes) -> None:
        self.ack_ids: list[str] = []
        self.size = 0
        self._serialized: list[bytes] = []
        for reply in replies:
            self.add(reply)

    def add(self, reply: bytes) -> int:
        """Returns how many messages it has."""
        received = _Reply.FromString(reply).received
        self._serialized += received.messages[:]
        self.ack_ids += received.ack_ids[:]
        self.size += len(reply)
        return len(received.ack_ids)

    def messages(self) -> pa.Table:
        return read_messages(self._serialized)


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
