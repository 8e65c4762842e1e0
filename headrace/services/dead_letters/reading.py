"""Reading the dead-letter subscription: the letters that were there at the start, whatever arrives meanwhile."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain, repeat

from headrace.archive.catalog import Catalog
from headrace.archive.epoch import Archive
from headrace.archive.layout import SEALED
from headrace.services import clients
from headrace.services.dead_letters.letter import Identity, Letter
from headrace.services.pubsub import IDLE_SECONDS, Leases
from headrace.target import Target

PULL_SECONDS = 1.0
#: A letter this large may not fit its topic again, so it is acknowledged, or not, by itself.
LARGE_BYTES = 9_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Leased:
    """Letters under one lease, and the ack id of each."""

    letters: list[Letter]
    lease: int
    ack_ids: list[str]


class LetterReader:
    """It keeps a lease on every letter that it pulls, so none comes twice. The leases end with the `leases` block."""

    def __init__(self, target: Target, leases: Leases, reason: str | None, redrive: str | None = None) -> None:
        self._target = target
        self._leases = leases
        self._reason = (reason or "").casefold()
        self._redrive = redrive
        self._started = datetime.now(UTC)
        self._acknowledged = 0
        #: How many letters another reader held to the end. Only Headrace's own broker tells.
        self.out_of_reach = 0

    def __iter__(self) -> Iterator[Leased]:
        """The letters whose reason contains the text asked for."""
        pulled_so_far: set[Identity] = set()
        deadline = time.monotonic() + IDLE_SECONDS
        # Headrace's own broker says at once that there is nothing to wait for.
        for seconds in chain([0.0], repeat(PULL_SECONDS)):
            pulled = clients.pubsub(self._target).pull(self._target.dead_letter_subscription, seconds)
            letters = {}
            for ack_id, message in zip(pulled.ack_ids, pulled.messages.to_pylist(), strict=True):
                letters[ack_id] = Letter.read(message)
                pulled_so_far.add((message["message_id"], message["publish_time"]))
            unseen = (pulled.unacknowledged or 0) + self._acknowledged - len(pulled_so_far)
            yield from self._hold(letters)
            if pulled.unacknowledged is not None and unseen <= 0:
                return
            if any(map(self._was_there, letters.values())):
                deadline = time.monotonic() + IDLE_SECONDS
            elif time.monotonic() > deadline:
                self.out_of_reach = max(unseen, 0)
                if unseen > 0 and not letters:
                    log.warning("%d dead letters are left out: another reader holds them.", unseen)
                return

    def acknowledge(self, leased: Leased) -> None:
        self._leases.acknowledge(leased.lease)
        self._acknowledged += len(leased.letters)

    def acknowledge_only(self, ack_ids: list[str]) -> None:
        """The other letters of their lease stay held."""
        clients.pubsub(self._target).acknowledge(self._target.dead_letter_subscription, ack_ids)
        self._acknowledged += len(ack_ids)

    def without(self, leased: Leased, places: list[int]) -> Leased:
        """The other letters, under a lease of their own."""
        others = sorted({*range(len(leased.letters))} - {*places})
        ack_ids = [leased.ack_ids[place] for place in others]
        return Leased([leased.letters[place] for place in others], self._leases.hold(ack_ids), ack_ids)

    def _was_there(self, letter: Letter) -> bool:
        """Whether the letter was waiting at the start. A redrive knows its own by token, whatever the clocks say."""
        return letter.sent_at <= self._started and letter.redrive != self._redrive

    def _hold(self, letters: dict[str, Letter]) -> list[Leased]:
        groups: dict[str | None, list[str]] = defaultdict(list)
        unwanted = []
        for ack_id, letter in letters.items():
            if self._was_there(letter) and self._reason in letter.reason.casefold():
                groups[ack_id if letter.archived_under or len(letter.data) > LARGE_BYTES else None].append(ack_id)
            else:
                unwanted.append(ack_id)
        if unwanted:
            self._leases.hold(unwanted)
        return [
            Leased([letters[ack_id] for ack_id in group], self._leases.hold(group), group) for group in groups.values()
        ]


def with_bytes(target: Target, letter: Letter) -> Letter:
    """The letter with its original bytes and attributes. It still points to the archive if they are not found there.

    The spec is not consulted: people come to the dead letters when it is in the middle of a repair.
    """
    if (day := letter.archived_under) is None:
        return letter
    catalog = Catalog.read(clients.store(target))
    for epoch in (catalog.epoch, *catalog.retired, SEALED):
        archive = Archive(clients.store(target), epoch, "", tuple(catalog.rules))
        if len(found := archive.find(day, {letter.identity})):
            attributes = json.loads(found["attributes"][0].as_py() or "{}")
            return replace(letter, data=found["data"][0].as_py(), attributes=attributes, archived_under=None)
    return letter
