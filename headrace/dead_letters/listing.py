"""Showing dead letters without consuming them."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from headrace import clients
from headrace.dead_letters.letter import Identity, Letter
from headrace.dead_letters.reading import Reader, with_bytes
from headrace.decode import reason_group
from headrace.pubsub import Leases
from headrace.target import Target

LIST_BYTES = 200_000_000
EXAMPLE_BYTES = 100


def collect(target: Target, reason: str | None, limit: int, whole: bool) -> tuple[list[Letter], bool]:
    """Each message's latest letter, oldest message first, and whether that is all of them.

    Unless `whole`, only the start of each message is kept.
    """
    found: dict[Identity, Letter] = {}
    size, complete = 0, True
    with Leases(clients.pubsub(target), target.dead_letter_subscription) as leases:
        for letter in (letter for held in Reader(target, leases, reason) for letter in held.letters):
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
                data = data if whole else data[: EXAMPLE_BYTES + 1]
                found[letter.identity] = replace(letter, data=data, archived_under=day, attributes={})
                size += len(data)
    return sorted(found.values(), key=lambda letter: letter.identity[::-1]), complete


def entry(letter: Letter) -> dict[str, Any]:
    shown: dict[str, Any] = {"message_id": letter.identity[0], "reason": letter.reason}
    if letter.archived_under:
        return shown | {"data": None}
    text = letter.data.decode(errors="replace")
    return shown | {"data": text} | ({} if text.encode() == letter.data else {"data_base64": letter.data})


def summary(letters: list[Letter]) -> list[tuple[int, str, str, str]]:
    """For each reason, commonest first: its count, and its first message's id and opening."""
    groups = defaultdict(list)
    for letter in letters:
        groups[reason_group(letter.reason)].append(letter)
    rows = [(len(group), reason, group[0].identity[0], _opening(group[0].data)) for reason, group in groups.items()]
    return sorted(rows, key=lambda row: (-row[0], row[1]))


def _opening(data: bytes) -> str:
    text = " ".join(data[:EXAMPLE_BYTES].decode(errors="replace").split())
    return text + "..." if len(data) > EXAMPLE_BYTES else text
