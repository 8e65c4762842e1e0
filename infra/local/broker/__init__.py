"""The local broker: the part of Pub/Sub's gRPC API that Google's clients need, kept on disk."""

from headrace.infra.local.broker.service import Broker

__all__ = ["Broker"]
