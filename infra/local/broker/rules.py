"""What Pub/Sub refuses, so that code which works here works there."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.pubsub_v1.types import PublishRequest

from headrace import limits
from headrace.infra.local.broker.ledger import Range, ranges
from headrace.services.channels import Code
from headrace.services.pubsub.requests import attribute_problem
from headrace.services.pubsub.wire import Field, field, fields, merging_class

SHORTEST_ACK_DEADLINE_SECONDS = 10
LONGEST_ACK_DEADLINE_SECONDS = 600
#: These settings change what is delivered, so the broker refuses them. Ignoring one would mislead.
UNSUPPORTED = {
    "bigquery_config",
    "cloud_storage_config",
    "dead_letter_policy",
    "enable_exactly_once_delivery",
    "enable_message_ordering",
    "filter",
    "ingestion_data_source_settings",
    "message_transforms",
    "push_config",
    "schema_settings",
}

_DataOnly = merging_class({"topic": Field.TYPE_STRING, "messages": {"data": Field.TYPE_BYTES}})


class Refusal(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(Code.INVALID_ARGUMENT, message)


def check_name(name: str, kind: str) -> None:
    require(
        re.fullmatch(rf"projects/[^/]+/{kind}/(?!goog)[A-Za-z][A-Za-z0-9_.~+%-]{{2,254}}", name),
        f"Invalid name {name[:300]!r}: expected projects/PROJECT/{kind}/NAME, where NAME is 3 to 255 letters, digits "
        "and -_.~+%, starts with a letter and does not start with 'goog'.",
    )


def check_supported(config: Any) -> None:
    for setting, value in config.ListFields():
        if setting.name in UNSUPPORTED and str(value):
            raise Refusal(Code.UNIMPLEMENTED, f"Headrace's local broker does not support {setting.name}.")


def check_deadline(seconds: int, shortest: int = SHORTEST_ACK_DEADLINE_SECONDS) -> None:
    require(
        shortest <= seconds <= LONGEST_ACK_DEADLINE_SECONDS,
        f"The ack deadline must be {shortest} to {LONGEST_ACK_DEADLINE_SECONDS} seconds; got {seconds}.",
    )


def check_size(size: int, limit: int) -> None:
    require(size <= limit, f"The request takes {size:,} bytes, and the limit is {limit:,}.")


def read_publish(request: bytes) -> tuple[str, list[bytes]]:
    """A request's topic, and its messages serialised without the fields that are the broker's to set."""
    topic, bodies = _read_data_only(request) or _read_each(request)
    require(
        0 < len(bodies) <= limits.REQUEST_MESSAGES,
        f"A request must hold 1 to {limits.REQUEST_MESSAGES:,} messages; got {len(bodies):,}.",
    )
    return topic, bodies


def _read_data_only(request: bytes) -> tuple[str, list[bytes]] | None:
    """Quickly read a request whose messages have only data. If that does not serialise back to it, return None."""
    merged = _DataOnly.FromString(request)
    data = merged.messages.data[:]
    if not (merged.topic and data and all(data)):
        return None
    topic, bodies = merged.topic[0], fields(1, data)
    return (topic, bodies) if field(1, topic.encode()) + b"".join(fields(2, bodies)) == request else None


def _read_each(request: bytes) -> tuple[str, list[bytes]]:
    parsed = PublishRequest.pb().FromString(request)
    bodies = []
    for message in parsed.messages:
        if attributes := message.attributes:
            problem = attribute_problem(attributes)
            require(not problem, f"A message is invalid: {problem}.")
        elif not message.data:
            raise Refusal(Code.INVALID_ARGUMENT, "A message must have data or an attribute.")
        message.ClearField("message_id")
        message.ClearField("publish_time")
        bodies.append(message.SerializeToString())
    return parsed.topic, bodies


def ack_ranges(ack_ids: Sequence[str]) -> list[Range]:
    require(ack_ids, "The request has no ack ids.")
    try:
        positions = np.fromiter(map(int, ack_ids[:]), np.int64)
    except (ValueError, OverflowError):
        positions = np.zeros(1, np.int64)
    require(0 < positions.min() <= positions.max() < 2**62, "An ack id is not one that this broker gave out.")
    return ranges(positions)
