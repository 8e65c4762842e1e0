"""What a dead letter looks like, on its topic and on its way back.

A letter, and a message that is redriven, has attributes of ours beside the message's own. Those of its own that could
be taken for ours, or that Pub/Sub keeps for itself (`goog...`), travel under the prefix ORIGINAL. `restore_identity`
undoes all of this, so the archive and the decoder see the message exactly as it first came.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits
from headrace.messages import PROBLEM_ATTRIBUTE, SCHEMA, attributes_text
from headrace.services import clients
from headrace.services.pubsub import fits

if TYPE_CHECKING:
    from headrace.target import Target

REASON = "reason"
VERSION = "headrace_dead_letter"
MESSAGE_ID = "headrace_message_id"
PUBLISH_TIME = "headrace_publish_time"
DAY = "headrace_day"
#: This says what did not fit the letter, and must be fetched from the archive under DAY. It is "true" for the message's
#: bytes, and "attributes" if only some of its attributes are missing.
IN_ARCHIVE = "headrace_in_archive"
#: This names the redrive that last sent the message, so that the same redrive leaves it alone when it comes back.
REDRIVE = "headrace_redrive"
#: A redriven message has its first "<publish time> <id>" here. A letter never has this attribute, so a letter that a
#: user mends and publishes by hand is a new message.
REDRIVE_OF = "headrace_redrive_of"
#: If a redriven message has no room for all its own attributes, they go before its data as JSON of this many bytes.
ATTRIBUTES_BYTES = "headrace_attributes_bytes"
ORIGINAL = "headrace_original_"
_ON_A_REDRIVE = {REDRIVE, REDRIVE_OF, ATTRIBUTES_BYTES}
_ON_A_LETTER = {REASON, VERSION, MESSAGE_ID, PUBLISH_TIME, DAY, IN_ARCHIVE, *_ON_A_REDRIVE}
_ID_BYTES = 256

Identity = tuple[str, datetime]
Message = tuple[bytes, dict[str, str]]


@dataclass(frozen=True)
class Letter:
    #: The rejected message's own id and publish time, however often it has been redriven.
    identity: Identity
    reason: str
    data: bytes
    #: The rejected message's own attributes.
    attributes: dict[str, str]
    #: The day to look under, if `data` or some `attributes` are still to be fetched from the archive.
    archived_under: date | None
    sent_at: datetime
    #: The token of the redrive that last sent the message, or an empty text.
    redrive: str = ""
    #: The day that the message is archived under, if the letter says.
    day: date | None = None

    @classmethod
    def read(cls, message: dict[str, Any]) -> Letter:
        """Anyone can publish to the topic. A message that is not a letter of ours is read as a letter about itself."""
        carried = json.loads(message["attributes"] or "{}")
        sent_at, day = message["publish_time"], None
        first = _identity(carried.get(MESSAGE_ID, ""), carried.get(PUBLISH_TIME, ""), sent_at)
        with suppress(ValueError):
            day = date.fromisoformat(carried.get(DAY, ""))
        if VERSION not in carried:
            own = carried
        elif carried[VERSION] == "1":  # Version 1 renamed nothing, and dropped whatever clashed.
            own = {key: value for key, value in carried.items() if key not in _ON_A_LETTER and not _is_googles(key)}
        else:
            own = _unprefixed(carried, _ON_A_LETTER)
        identity, reason = first or (message["message_id"], sent_at), carried.get(REASON, "no reason given")
        archived_under = day if IN_ARCHIVE in carried else None
        return cls(identity, reason, message["data"], own, archived_under, sent_at, carried.get(REDRIVE, ""), day)

    def redriven(self, token: str, topic: str) -> Message | None:
        """The message to publish again, or None if it is too large to carry its attributes and first identity."""
        ours = {REDRIVE: token, REDRIVE_OF: f"{self.identity[1].isoformat()} {self.identity[0]}"}
        if fits(self.data, attributes := _prefixed(self.attributes, _ON_A_REDRIVE) | ours, topic):
            return self.data, attributes
        packed = msgspec.json.encode(self.attributes)
        message = packed + self.data, ours | {ATTRIBUTES_BYTES: str(len(packed))}
        return message if fits(*message, topic) else None


def send(target: Target, messages: pa.Table, reasons: pa.Array, days: pa.Array) -> None:
    """Publish each message to the dead-letter topic, with its reason and the day it is archived under."""
    topic, redrives = target.dead_letter_topic, json.loads((messages.schema.metadata or {}).get(REDRIVE.encode(), "{}"))
    rejected = zip(messages.to_pylist(), reasons.to_pylist(), days.to_pylist(), strict=True)
    letters = [_letter(each, reason, day, redrives.get(each["message_id"]), topic) for each, reason, day in rejected]
    publish(target, topic, letters)


def publish(target: Target, topic: str, messages: Sequence[Message]) -> None:
    if messages:
        data = pa.array([data for data, _ in messages], pa.binary())
        attributes = pa.array([json.dumps(attributes) for _, attributes in messages], pa.string())
        clients.pubsub(target).publish(topic, pa.table({"data": data, "attributes": attributes}))


def restore_identity(messages: pa.Table) -> pa.Table:
    """Make redriven messages again what they first were: the same id, publish time, attributes and bytes.

    Which redrive sent each is kept in the table's metadata, where `send` looks for it if one is rejected again.
    """
    if messages["attributes"].null_count == len(messages):
        return messages
    redriven = pc.indices_nonzero(pc.match_substring(messages["attributes"], f'"{REDRIVE_OF}"'))
    if not len(redriven):
        return messages
    data, attributes, ids, times = (messages[name].to_pylist() for name in SCHEMA.names)
    redrives = {}
    for row in redriven.to_pylist():
        carried = json.loads(attributes[row])
        time, _, message_id = carried.get(REDRIVE_OF, "").partition(" ")
        if (first := _identity(message_id, time, times[row])) and (original := _original(data[row], carried)):
            (ids[row], times[row]), (data[row], own) = first, original
            attributes[row] = attributes_text(own) if own else None
            redrives[message_id] = carried.get(REDRIVE)
    return pa.table([data, attributes, ids, times], schema=SCHEMA.with_metadata({REDRIVE: json.dumps(redrives)}))


def _letter(message: dict[str, Any], reason: str, day: date, redrive: str | None, topic: str) -> Message:
    own = json.loads(message["attributes"] or "{}")
    ours = {
        VERSION: "2",
        REASON: _cut(reason),
        MESSAGE_ID: message["message_id"],
        PUBLISH_TIME: message["publish_time"].isoformat(),
        DAY: day.isoformat(),
    }
    if redrive:
        ours[REDRIVE] = _cut(redrive)
    data, wanted = message["data"], _prefixed(own, _ON_A_LETTER)
    if fits(data, wanted | ours, topic):
        return data, wanted | ours

    # The archive has the whole message. The letter points there, and holds as much as fits for its other readers.
    ours[IN_ARCHIVE] = "attributes"
    if PROBLEM_ATTRIBUTE in own:  # Without this one, a copy that is published by hand could pass for a good message.
        ours[PROBLEM_ATTRIBUTE] = _cut(own[PROBLEM_ATTRIBUTE])
    if not fits(data, ours, topic):
        data, ours[IN_ARCHIVE] = b"", "true"
    for key, value in sorted(wanted.items()):
        if fits(data, more := {key: value} | ours, topic):
            ours = more
    return data, ours


def _cut(text: str) -> str:
    return text.encode()[: limits.ATTRIBUTE_VALUE_BYTES].decode(errors="ignore")


def _is_googles(key: str) -> bool:
    return key.lower().startswith("goog")


def _prefixed(own: dict[str, str], ours: set[str]) -> dict[str, str]:
    """A message's own attributes, under names that can travel beside those in `ours`."""
    return {
        ORIGINAL + key if key in ours or _is_googles(key) or key.startswith(ORIGINAL) else key: value
        for key, value in own.items()
    }


def _unprefixed(carried: dict[str, str], ours: set[str]) -> dict[str, str]:
    """The reverse of `_prefixed`. It also leaves out what Google added on the way."""
    return {
        key.removeprefix(ORIGINAL): value for key, value in carried.items() if key not in ours and not _is_googles(key)
    }


def _original(data: bytes, carried: dict[str, str]) -> Message | None:
    """The reverse of `Letter.redriven`, or None if no redrive can have written this message."""
    if ATTRIBUTES_BYTES not in carried:
        return data, _unprefixed(carried, _ON_A_REDRIVE)
    try:
        size = int(carried[ATTRIBUTES_BYTES])
        return data[size:], msgspec.json.decode(data[:size], type=dict[str, str])
    except (ValueError, msgspec.DecodeError):
        return None


def _identity(message_id: str, publish_time: str, carried_at: datetime) -> Identity | None:
    """Any publisher can set these attributes, so the result is None unless they could name an earlier message."""
    try:
        time = datetime.fromisoformat(publish_time)
    except ValueError:
        return None
    earlier = time.tzinfo and datetime.fromtimestamp(0, UTC) <= time <= carried_at + timedelta(days=1)
    return (message_id, time.astimezone(UTC)) if earlier and 0 < len(message_id.encode()) <= _ID_BYTES else None
