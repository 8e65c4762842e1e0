"""Showing dead letters without consuming them."""

from dataclasses import replace

from headrace.services import clients
from headrace.services.dead_letters.erasing import unerased
from headrace.services.dead_letters.letter import Identity, Letter
from headrace.services.dead_letters.reading import LetterReader, with_bytes
from headrace.services.pubsub import Leases
from headrace.target import Target

LIST_BYTES = 200_000_000


def collect(target: Target, reason: str | None, limit: int, max_bytes: int | None) -> tuple[list[Letter], bool]:
    """Each message's latest letter, oldest message first, and whether that is all of them.

    With `max_bytes`, only the start of each message is kept.
    """
    found: dict[Identity, Letter] = {}
    size, complete = 0, True
    with Leases(clients.pubsub(target), target.dead_letter_subscription) as leases:
        reader = LetterReader(target, leases, reason)
        for letter in (letter for leased in unerased(target, reader) for letter in leased.letters):
            if earlier := found.get(letter.identity):
                if letter.sent_at >= earlier.sent_at:
                    found[letter.identity] = replace(earlier, reason=letter.reason, sent_at=letter.sent_at)
            elif len(found) == limit or size > LIST_BYTES:
                complete = False
                break
            else:
                # A brief listing does not go to the archive for attributes alone.
                brief = max_bytes is not None and letter.data
                whole = letter if brief else with_bytes(target, letter)
                data, day = whole.data[:max_bytes], None if whole.data else whole.archived_under
                found[letter.identity] = replace(whole, data=data, archived_under=day)
                size += len(data) + sum(map(len, [*whole.attributes, *whole.attributes.values()]))
    return sorted(found.values(), key=lambda letter: letter.identity[::-1]), complete
