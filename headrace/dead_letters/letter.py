"""What a dead letter looks like, on its topic and on its way back."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace import clients, limits
from headrace.messages import PROBLEM_ATTRIBUTE, SCHEMA
from headrace.pubsub import fits

if TYPE_CHECKING:
    from headrace.target import Target

REASON = "reason"
VERSION = "headrace_dead_letter"
MESSAGE_ID = "headrace_message_id"
PUBLISH_TIME = "headrace_publish_time"
DAY = "headrace_day"
#: Present when the bytes were too many to travel with a reason: they are in the archive, under DAY.
IN_ARCHIVE = "headrace_in_archive"
#: Names the redrive that last sent the message, which therefore leaves it alone when it comes back.
REDRIVE = "headrace_redrive"
#: A redriven message's first "<publish time> <id>". A letter never has it, so one that a user mends and
#: publishes by hand is a new message.
REDRIVE_OF = "headrace_redrive_of"
_OURS = {REASON, VERSION, MESSAGE_ID, PUBLISH_TIME, DAY, IN_ARCHIVE, REDRIVE, REDRIVE_OF}
_ID_BYTES = 256

Identity = tuple[str, datetime]
Message = tuple[bytes, dict[str, str]]


@dataclass(frozen=True)
class Letter:
    #: The rejected message's own, however often it has been redriven.
    identity: Identity
    reason: str
    data: bytes
    attributes: dict[str, str]
    #: The day to look under, if `data` is still to be fetched from the archive.
    archived_under: date | None
    sent_at: datetime

    @classmethod
    def read(cls, message: dict[str, Any]) -> Letter:
        """Anything can be published to the topic: a letter that is not ours stands for itself."""
        attributes = json.loads(message["attributes"] or "{}")
        sent_at, day = message["publish_time"], None
        first = _identity(attributes.get(MESSAGE_ID, ""), attributes.get(PUBLISH_TIME, ""), sent_at)
        if IN_ARCHIVE in attributes:
            with suppress(ValueError):
                day = date.fromisoformat(attributes.get(DAY, ""))
        reason = attributes.get(REASON, "no reason given")
        return cls(first or (message["message_id"], sent_at), reason, message["data"], attributes, day, sent_at)

    def redriven(self, token: str, topic: str) -> Message | None:
        """The message to publish again; None if its bytes leave no room for its first identity."""
        ours = {REDRIVE: token, REDRIVE_OF: f"{self.identity[1].isoformat()} {self.identity[0]}"}
        return _pack(self.data, ours, self.attributes, topic)


def send(target: Target, messages: pa.Table, reasons: pa.Array, days: pa.Array) -> None:
    """Publish each message to the dead-letter topic, with its reason and the day it is archived under."""
    topic = target.dead_letter_topic
    rejected = zip(messages.to_pylist(), reasons.to_pylist(), days.to_pylist(), strict=True)
    publish(target, topic, [_letter(message, reason, day, topic) for message, reason, day in rejected])


def publish(target: Target, topic: str, messages: Sequence[Message]) -> None:
    if messages:
        data = pa.array([data for data, _ in messages], pa.binary())
        attributes = pa.array([json.dumps(attributes) for _, attributes in messages], pa.string())
        clients.pubsub(target).publish(topic, pa.table({"data": data, "attributes": attributes}))


def _letter(message: dict[str, Any], reason: str, day: date, topic: str) -> Message:
    theirs = json.loads(message["attributes"] or "{}")
    ours = {
        VERSION: "1",
        REASON: _cut(reason),
        MESSAGE_ID: message["message_id"],
        PUBLISH_TIME: message["publish_time"].isoformat(),
        DAY: day.isoformat(),
    }
    if REDRIVE in theirs:
        ours[REDRIVE] = _cut(theirs[REDRIVE])
    pointer = ours | {IN_ARCHIVE: "true"}
    return _pack(message["data"], ours, theirs, topic) or _pack(b"", pointer, theirs, topic) or (b"", pointer)


def _cut(text: str) -> str:
    return text.encode()[: limits.ATTRIBUTE_VALUE_BYTES].decode(errors="ignore")


def _pack(data: bytes, ours: dict[str, str], theirs: dict[str, str], topic: str) -> Message | None:
    """`data` with all of our attributes and as many of the publisher's as fit; None if even ours do not."""
    if PROBLEM_ATTRIBUTE in theirs:  # without it, a redriven copy could pass for a good message
        ours = ours | {PROBLEM_ATTRIBUTE: _cut(theirs[PROBLEM_ATTRIBUTE])}
    others = {key: value for key, value in theirs.items() if key not in _OURS and not key.lower().startswith("goog")}
    if fits(data, others | ours, topic):
        return data, others | ours
    if not fits(data, ours, topic):
        return None
    for key, value in sorted(others.items()):
        if fits(data, more := {key: value} | ours, topic):
            ours = more
    return data, ours


def restore_identity(messages: pa.Table) -> pa.Table:
    """Give redriven messages their first id and publish time back, so that none is counted twice."""
    if messages["attributes"].null_count == len(messages):
        return messages
    marked = pc.indices_nonzero(pc.match_substring(messages["attributes"], f'"{REDRIVE_OF}"'))
    if not len(marked):
        return messages
    ids, times = messages["message_id"].to_pylist(), messages["publish_time"].to_pylist()
    for row, attributes in zip(marked.to_pylist(), messages["attributes"].take(marked).to_pylist(), strict=True):
        time, _, message_id = json.loads(attributes).get(REDRIVE_OF, "").partition(" ")
        ids[row], times[row] = _identity(message_id, time, times[row]) or (ids[row], times[row])
    return pa.table([messages["data"], messages["attributes"], ids, times], schema=SCHEMA)


def _identity(message_id: str, publish_time: str, carried_at: datetime) -> Identity | None:
    """None unless the attributes could be those of an earlier message: any publisher can set them."""
    try:
        time = datetime.fromisoformat(publish_time)
    except ValueError:
        return None
    earlier = time.tzinfo and datetime.fromtimestamp(0, UTC) <= time <= carried_at + timedelta(days=1)
    return (message_id, time.astimezone(UTC)) if earlier and 0 < len(message_id.encode()) <= _ID_BYTES else None
