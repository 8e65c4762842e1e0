"""Pub/Sub, a batch at a time: the real service, an emulator or the local broker."""

from headrace.services.pubsub.client import PubSub, Pulled
from headrace.services.pubsub.leases import IDLE_SECONDS, Leases
from headrace.services.pubsub.requests import fits

__all__ = ["IDLE_SECONDS", "Leases", "PubSub", "Pulled", "fits"]
