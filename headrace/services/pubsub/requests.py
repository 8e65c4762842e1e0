"""Cutting messages and acknowledgements into requests that Pub/Sub accepts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa

from headrace import limits, messages
from headrace.errors import UsageError
from headrace.services.pubsub.wire import field, field_header, fields

#: This is well under the limit, so that a slow link carries a request in time. A larger message goes alone.
USUAL_REQUEST_BYTES = 1_000_000
#: This leaves room in an acknowledgement request for the subscription's name and the deadline.
_ACK_OVERHEAD_BYTES = 1_000


class Unfit(UsageError):
    """A message that Pub/Sub will never take. `row` is its place in the batch."""

    def __init__(self, problem: str, row: int = 0) -> None:
        super().__init__(f"Pub/Sub cannot carry the message: {problem}. Change it or leave it out.")
        self.row = row


def attribute_problem(attributes: Mapping[str, str], as_pubsub: bool = True) -> str | None:
    """`as_pubsub` allows the attributes that Pub/Sub adds itself, which a producer has to set for a local broker."""
    if len(attributes) > limits.ATTRIBUTES:
        return f"it has {len(attributes)} attributes, and the limit is {limits.ATTRIBUTES}"
    for key, value in attributes.items():
        if not 0 < len(key.encode()) <= limits.ATTRIBUTE_KEY_BYTES:
            return f"an attribute's name must take 1 to {limits.ATTRIBUTE_KEY_BYTES} bytes"
        if key.lower().startswith("goog") and not (as_pubsub and key.startswith("googclient_")):
            return f"the attribute {key!r} starts with 'goog', which is reserved"
        if len(value.encode()) > limits.ATTRIBUTE_VALUE_BYTES:
            return f"the attribute {key!r} is longer than {limits.ATTRIBUTE_VALUE_BYTES:,} bytes"
    return None


def message_problem(data: bytes, attributes: Mapping[str, str], topic: str) -> str | None:
    """Why Pub/Sub would refuse this message even in a request of its own, if it would."""
    if not data and not attributes:
        return "it is empty"
    if problem := attribute_problem(attributes):
        return problem
    body = len(field_header(1, len(data))) + len(data) + len(_encode_attributes(attributes))
    size = len(field(1, topic.encode())) + len(field_header(2, body)) + body
    if size > limits.REQUEST_BYTES:
        return f"it takes {size:,} bytes with its envelope, and the limit is {limits.REQUEST_BYTES:,}"
    return None


def fits(data: bytes, attributes: Mapping[str, str], topic: str) -> bool:
    return message_problem(data, attributes, topic) is None


def publish_requests(topic: str, batch: pa.Table) -> list[bytes]:
    """Serialised PublishRequests for the whole batch, in order. If one message cannot be sent, raise Unfit."""
    data, texts = batch["data"].to_pylist(), batch["attributes"].to_pylist()
    distinct = {text: json.loads(text or "{}") for text in set(texts)}
    refused = {text for text, attributes in distinct.items() if attribute_problem(attributes)}
    if refused or not all(data) or max(map(len, data), default=0) > USUAL_REQUEST_BYTES:
        for row, (value, text) in enumerate(zip(data, texts, strict=True)):
            suspect = text in refused or not 0 < len(value) <= USUAL_REQUEST_BYTES
            if suspect and (problem := message_problem(value, distinct[text], topic)):
                raise Unfit(problem, row)

    bodies = fields(1, data)
    if any(distinct.values()):
        encoded = {text: _encode_attributes(attributes) for text, attributes in distinct.items()}
        bodies = [body + encoded[text] for body, text in zip(bodies, texts, strict=True)]
    entries = fields(2, bodies)

    sizes = np.fromiter(map(len, entries), np.int64, len(entries))
    parts = messages.split(batch, sizes, limits.REQUEST_MESSAGES, USUAL_REQUEST_BYTES)
    head, rest = field(1, topic.encode()), iter(entries)
    return [b"".join([head, *islice(rest, len(part))]) for part in parts]


def ack_id_groups(ack_ids: Sequence[str]) -> Iterator[Sequence[str]]:
    if ack_ids:
        longest = max(map(len, ack_ids))
        step = (limits.ACK_REQUEST_BYTES - _ACK_OVERHEAD_BYTES) // (len(field_header(2, longest)) + longest)
        for start in range(0, len(ack_ids), step):
            yield ack_ids[start : start + step]


def _encode_attributes(attributes: Mapping[str, str]) -> bytes:
    return b"".join(field(2, field(1, key.encode()) + field(2, value.encode())) for key, value in attributes.items())
