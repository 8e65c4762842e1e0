"""Sends one gzipped batch twice, as a phone does when it misses the reply. One click has no page."""

import gzip
import json
import os

from google.cloud import pubsub_v1

publisher, topic = pubsub_v1.PublisherClient(), os.environ["HEADRACE_TOPIC"]

clicks = [
    {"id": "a", "clicked_at": "2024-01-15T23:59:50Z", "page": "/home"},
    {"id": "b", "clicked_at": "2024-01-15T23:59:58Z"},
    {"id": "c", "clicked_at": "2024-01-16T00:00:04Z", "page": "/cart"},
]
body = gzip.compress(json.dumps({"context": {"app": "ios"}, "batch": clicks}).encode())
for _ in range(2):
    publisher.publish(topic, body).result()
