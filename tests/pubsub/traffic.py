import json
import time

import pyarrow as pa

from headrace import messages
from headrace.services import clients


def batch(data, attributes=None):
    texts = [json.dumps(each) if each else None for each in attributes or [None] * len(data)]
    return pa.table({"data": pa.array(data, pa.binary()), "attributes": pa.array(texts, pa.string())})


def numbered(count, start=0, size=10):
    return [b"%0*d" % (size, number) for number in range(start, start + count)]


def drain(target, at_least=0, subscription=None):
    """Pull and acknowledge until `at_least` messages have come, and then until none is waiting."""
    subscription = subscription or target.subscription
    found, deadline = messages.SCHEMA.empty_table(), time.monotonic() + 60
    while True:
        pulled = clients.pubsub(target).pull(subscription, 0.05)
        clients.pubsub(target).acknowledge(subscription, pulled.ack_ids)
        found = pa.concat_tables([found, pulled.messages])
        if not pulled.ack_ids and (len(found) >= at_least or time.monotonic() > deadline):
            return found


def data_of(table):
    return table["data"].to_pylist()
