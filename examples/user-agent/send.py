"""Sends visits from Chrome, Safari and a crawler."""

import json
import os

from google.cloud import pubsub_v1

publisher, topic = pubsub_v1.PublisherClient(), os.environ["HEADRACE_TOPIC"]

agents = ["Mozilla/5.0 Chrome/120.0 Safari/537.36", "Mozilla/5.0 Version/17.1 Safari/605.1.15", "Examplebot/2.1"]
for number, agent in enumerate(agents, 1):
    visit = {"id": f"v{number}", "visited_at": "2024-01-15T10:00:00Z", "user_agent": agent}
    publisher.publish(topic, json.dumps(visit).encode()).result()
