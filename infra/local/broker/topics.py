"""Topics and subscriptions at work: publishing, waiting for messages, leasing and acknowledging them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace import limits
from headrace.infra.local.broker.ledger import Ledger, Range, ranges
from headrace.infra.local.broker.log import Log
from headrace.infra.local.broker.rules import Refusal
from headrace.services.backlog import Backlog
from headrace.services.channels import Code
from headrace.services.pubsub.replies import Replies

#: When they are pointed at an emulator, Google's clients take no reply above gRPC's default of 4 MiB.
REPLY_BYTES = 4_000_000


class Topic:
    def __init__(self, config: Any, log: Log) -> None:
        self.config = config
        self.log = log
        self.subscriptions: list[Subscription] = []
        self.closed = False
        #: This lock guards the log and the ledgers of all the topic's subscriptions.
        self.changed = threading.Condition()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.changed:
            if self.closed:
                raise Refusal(Code.UNAVAILABLE, "The topic is closing.")
            yield
            self.changed.notify_all()

    def publish(self, bodies: list[bytes]) -> list[bytes]:
        with self.changing():
            ids = self.log.append(bodies)
            self.free()
            return ids

    def free(self) -> None:
        self.log.free_before(min((each.ledger.oldest for each in self.subscriptions), default=self.log.end))

    def wake(self) -> None:
        with self.changed:
            self.changed.notify_all()

    def close(self, tidily: bool = False) -> None:
        """`tidily` also removes each message that all subscriptions have acknowledged. It may be an erased one."""
        with self.changed:
            tidily, self.closed = tidily and not self.closed, True
            self.log.close()
            # On a full disk this is left for the next time.
            with suppress(OSError):
                for subscription in self.subscriptions if tidily else ():
                    subscription.ledger.rewrite()
                if tidily:
                    self.log.keep_only(self._awaited)
            for subscription in self.subscriptions:
                subscription.ledger.close()
            self.changed.notify_all()

    def rewrite(self) -> None:
        """Remove each message that all subscriptions have acknowledged, and carry on."""
        with self.changing():
            for subscription in self.subscriptions:
                subscription.ledger.rewrite()
            self.log.close()
            try:
                self.log.keep_only(self._awaited)
            finally:
                self.log = self.log.reopened()

    def _awaited(self, span: Range) -> list[Range]:
        parts = [np.arange(*part) for each in self.subscriptions for part in each.ledger.unacknowledged([span])]
        return ranges(np.concatenate(parts)) if parts else []


@dataclass
class Puller:
    """The caller of one Pull or StreamingPull, and the messages that it has on lease."""

    listening: Callable[[], bool]
    lease_seconds: int
    #: How many messages it may have on lease at once.
    max_messages: float
    held: list[Range] = field(default_factory=list)


class Subscription:
    def __init__(self, config: Any, topic: Topic, ledger: Ledger) -> None:
        self.config = config
        self.topic = topic
        self.ledger = ledger

    def unacknowledged(self) -> int:
        with self.topic.changed:
            return self.topic.log.end - self.ledger.acknowledged

    def backlog(self) -> Backlog:
        with self.topic.changed:
            self._refuse_if_gone()
            if not (count := self.unacknowledged()):
                return Backlog(0, 0)
            reply, _ = self.topic.log.read(self.ledger.oldest, self.ledger.oldest + 1, 0)
        published = Replies(reply).messages()["publish_time"][0].as_py()
        return Backlog(count, round(max(0, time.time() - published.timestamp()), 3))

    def pull(self, puller: Puller, wait_seconds: float) -> bytes:
        """Return a serialised reply as soon as a message is due. It is empty if time runs out or the caller leaves."""
        give_up = time.monotonic() + wait_seconds
        with self.topic.changed:
            while puller.listening():
                self._refuse_if_gone()
                now = time.monotonic()
                if (reply := self._lease(puller, now)) or now >= give_up:
                    return reply
                self.topic.changed.wait(min(give_up, self.ledger.next_expiry(now)) - now)
        return b""

    def acknowledge(self, spans: list[Range]) -> None:
        with self.topic.changing():
            self._refuse_if_gone()
            if published := self._published(spans):
                self.ledger.acknowledge(published)
                self.topic.free()

    def modify_deadline(self, spans: list[Range], seconds: int) -> None:
        with self.topic.changing():
            self.ledger.postpone(self._published(spans), time.monotonic() + seconds if seconds else 0.0)

    def _published(self, spans: list[Range]) -> list[Range]:
        end = self.topic.log.end
        return [(start, min(stop, end)) for start, stop in spans if start < end]

    def _refuse_if_gone(self) -> None:
        if self not in self.topic.subscriptions:
            raise Refusal(Code.NOT_FOUND, f"{self.config.name} was deleted.")
        if self.topic.closed:
            raise Refusal(Code.UNAVAILABLE, "The broker is stopping.")

    def _lease(self, puller: Puller, now: float) -> bytes:
        leased = {span: count for span in puller.held if (count := self.ledger.leased(*span, now))}
        room = int(min(puller.max_messages - sum(leased.values()), limits.REQUEST_MESSAGES))
        parts, spans = self._read_due(now, room)
        self.ledger.postpone(spans, now + puller.lease_seconds)
        puller.held = [*leased, *spans]
        return b"".join(parts)

    def _read_due(self, now: float, room: int) -> tuple[list[bytes], list[Range]]:
        parts: list[bytes] = []
        spans: list[Range] = []
        room_bytes = REPLY_BYTES
        for start, stop in self.ledger.due(now, self.topic.log.end):
            while start < stop:
                if room <= 0:
                    return parts, spans
                part, count = self.topic.log.read(start, min(stop, start + room), room_bytes)
                if parts and len(part) > room_bytes:
                    return parts, spans
                parts.append(part)
                first = spans.pop()[0] if spans and spans[-1][1] == start else start
                spans.append((first, start + count))
                start, room, room_bytes = start + count, room - count, room_bytes - len(part)
        return parts, spans
