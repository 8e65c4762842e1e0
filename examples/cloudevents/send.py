"""Sends CloudEvents in binary mode: an order, the same order again, a ping and another order."""

import os

from google.cloud import pubsub_v1

publisher, topic = pubsub_v1.PublisherClient(), os.environ["HEADRACE_TOPIC"]

for event_id, kind, body in [
    ("1", "order", b'{"total": 12.5}'),
    ("1", "order", b'{"total": 12.5}'),
    ("2", "ping", b""),
    ("3", "order", b'{"total": 30}'),
]:
    attributes = {
        "ce-specversion": "1.0",
        "ce-id": event_id,
        "ce-source": "//shop/till-4",
        "ce-type": f"com.example.{kind}",
        "ce-time": "2024-01-15T10:00:00Z",
    }
    publisher.publish(topic, body, **attributes).result()
