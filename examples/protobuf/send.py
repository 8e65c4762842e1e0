"""Sends three orders of the newer revision, one of them in Protobuf's JSON encoding, and a body that is cut short."""

import os
from datetime import UTC, datetime

import shop
from google.cloud import pubsub_v1
from google.protobuf import json_format, message_factory

Order = message_factory.GetMessages(shop.files(2))["shop.Order"]
publisher, topic = pubsub_v1.PublisherClient(), os.environ["HEADRACE_TOPIC"]
placed_at = datetime(2024, 1, 15, 10, tzinfo=UTC)

paid = Order(id="a", placed_at=placed_at, cents=1250, skus=["tea", "cup"]).SerializeToString()
free = Order(id="b", placed_at=placed_at, skus=["tea"], coupon="WELCOME").SerializeToString()
as_json = json_format.MessageToJson(Order(id="c", placed_at=placed_at, cents=300)).encode()

for body, encoding in (paid, "BINARY"), (free, "BINARY"), (as_json, "JSON"), (paid[:-2], "BINARY"):
    # On Google Cloud, a topic with a schema sets this attribute itself.
    publisher.publish(topic, body, googclient_schemaencoding=encoding).result()
