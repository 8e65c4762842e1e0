"""Keeping pulled messages from being redelivered while they are worked on."""

import itertools
import logging
import threading
from collections.abc import Iterable, Sequence
from typing import Self

from headrace.errors import ServiceError
from headrace.services.pubsub.client import ACK_DEADLINE_SECONDS, PubSub

EXTEND_EVERY_SECONDS = 2.5
#: How long a subscription must stay empty to count as drained: a dead reader's leases have to run out first.
IDLE_SECONDS = ACK_DEADLINE_SECONDS + 2

log = logging.getLogger(__name__)


class Leases:
    """Extends the leases it holds until they are acknowledged. Leaving the block gives back the rest."""

    def __init__(self, pubsub: PubSub, subscription: str) -> None:
        self._pubsub = pubsub
        self._subscription = subscription
        self._held: dict[int, Sequence[str]] = {}
        self._tokens = itertools.count(1)
        self._leaving = threading.Event()
        self._extender = threading.Thread(target=self._extend, name="leases", daemon=True)

    def __enter__(self) -> Self:
        self._extender.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._extender.join()
        self._set_deadlines(list(self._held), 0)
        self._held.clear()

    def hold(self, ack_ids: Sequence[str]) -> int:
        token = next(self._tokens)
        self._held[token] = ack_ids
        return token

    def acknowledge(self, *tokens: int) -> None:
        self._pubsub.acknowledge(self._subscription, self._ack_ids(tokens))
        for token in tokens:
            del self._held[token]

    def _ack_ids(self, tokens: Iterable[int]) -> list[str]:
        return list(itertools.chain.from_iterable(self._held.get(token, ()) for token in tokens))

    def _extend(self) -> None:
        """Extend only leases that were already held the last time. Most messages are acknowledged before that."""
        held: set[int] = set()
        while not self._leaving.wait(EXTEND_EVERY_SECONDS):
            earlier, held = held, set(self._held.copy())
            self._set_deadlines(earlier, ACK_DEADLINE_SECONDS)

    def _set_deadlines(self, tokens: Iterable[int], seconds: int) -> None:
        """This tries only once. A failure costs no more than a redelivery, and an outage must not delay a shutdown."""
        ack_ids = self._ack_ids(tokens)
        try:
            self._pubsub.modify_deadline(self._subscription, ack_ids, seconds, patience_seconds=0)
        except ServiceError as error:
            log.warning("%d messages will come again when their leases run out: %s", len(ack_ids), error)
