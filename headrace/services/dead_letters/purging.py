"""Dropping dead letters for good. Their messages stay in the archive."""

from dataclasses import dataclass

from headrace.services import clients
from headrace.services.dead_letters.letter import Identity
from headrace.services.dead_letters.reading import LetterReader
from headrace.services.pubsub import Leases
from headrace.target import Target


@dataclass(frozen=True)
class Purged:
    purged: int


def purge(target: Target, reason: str | None) -> Purged:
    purged: set[Identity] = set()
    with Leases(clients.pubsub(target), target.dead_letter_subscription) as leases:
        reader = LetterReader(target, leases, reason)
        for leased in reader:
            reader.acknowledge(leased)
            purged.update(letter.identity for letter in leased.letters)
    return Purged(len(purged))
