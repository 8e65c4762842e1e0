"""Showing dead letters without consuming them."""

from dataclasses import replace

from headrace import clients
from headrace.dead_letters.letter import Identity, Letter
from headrace.dead_letters.reading import LetterReader, with_bytes
from headrace.pubsub import Leases
from headrace.target import Target

LIST_BYTES = 200_000_000


def collect(target: Target, reason: str | None, limit: int, max_bytes: int | None) -> tuple[list[Letter], bool]:
    """Each message's latest letter, oldest message first, and whether that is all of them.

    With `max_bytes`, only the start of each message is kept.
    """
    found: dict[Identity, Letter] = {}
    size, complete = 0, True
    with Leases(clients.pubsub(target), target.dead_letter_subscription) as leases:
        for letter in (letter for leased in LetterReader(target, leases, reason) for letter in leased.letters):
            if earlier := found.get(letter.identity):
                if letter.sent_at >= earlier.sent_at:
                    found[letter.identity] = replace(earlier, reason=letter.reason, sent_at=letter.sent_at)
            elif len(found) == limit or size > LIST_BYTES:
                complete = False
                break
            else:
                # A letter that has its bytes may still point to the archive for attributes, which are not listed.
                recovered = replace(letter, archived_under=None) if letter.data else with_bytes(target, letter)
                data, day = recovered.data, recovered.archived_under
                data = data[:max_bytes]
                found[letter.identity] = replace(letter, data=data, archived_under=day, attributes={})
                size += len(data)
    return sorted(found.values(), key=lambda letter: letter.identity[::-1]), complete
