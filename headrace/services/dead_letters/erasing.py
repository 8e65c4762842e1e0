"""Dropping the dead letters that must not be kept: those of erased subjects, and those past their retention."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime

import pyarrow as pa

from headrace.archive import erasures, layout
from headrace.archive.catalog import Catalog
from headrace.decode.erasing import Eraser
from headrace.errors import ServiceError
from headrace.messages import SCHEMA, attributes_text, message_ids
from headrace.plan.plan import Plan
from headrace.services import clients
from headrace.services.dead_letters.letter import Identity, Letter, send
from headrace.services.dead_letters.reading import Leased, LetterReader, with_bytes
from headrace.services.pubsub import Leases
from headrace.target import Target


@dataclass
class Dropped:
    messages: set[Identity] = field(default_factory=set)
    #: How many letters could not be looked at, because another reader holds them.
    out_of_reach: int = 0


def erase(target: Target, eraser: Eraser, dry_run: bool) -> Dropped:
    """Drop each letter that holds an erased record."""
    dropped = Dropped()
    with Leases(clients.pubsub(target), target.dead_letter_subscription) as leases:
        reader = LetterReader(target, leases, None)
        for leased in reader:
            messages, places = _holding(target, eraser, leased)
            dropped.messages.update(leased.letters[place].identity for place in places)
            if places and not dry_run:
                _drop(target, eraser, reader, leased, messages, places)
    dropped.out_of_reach = reader.out_of_reach
    return dropped


def expire(target: Target, before: datetime, spared: Collection[date]) -> Dropped:
    """Drop the letters of messages that were first published before that moment, unless their day is spared."""
    dropped = Dropped()
    with Leases(clients.pubsub(target), target.dead_letter_subscription) as leases:
        reader = LetterReader(target, leases, None)
        for leased in unerased(target, reader):
            due = {
                ack_id: letter.identity
                for ack_id, letter in zip(leased.ack_ids, leased.letters, strict=True)
                if letter.identity[1] < before and letter.day not in spared
            }
            if due:
                reader.acknowledge_only([*due])
                dropped.messages.update(due.values())
    dropped.out_of_reach = reader.out_of_reach
    return dropped


def unerased(target: Target, reader: LetterReader) -> Iterator[Leased]:
    """The reader's letters, but for erased subjects', which are dropped.

    Pub/Sub may have kept a letter back from `erase`, and a stalled consumer may have sent one since.
    """
    eraser = None
    for leased in reader:
        eraser = eraser or _applied_eraser(target)
        messages, places = _holding(target, eraser, leased) if eraser else (SCHEMA.empty_table(), [])
        if eraser and places:
            with suppress(ServiceError):  # A reader who may not publish leaves them to the next, and shows none.
                _drop(target, eraser, reader, leased, messages, places)
            leased = reader.without(leased, places)
        yield leased


def _applied_eraser(target: Target) -> Eraser | None:
    """The stored plan serves, since the spec may be in the middle of a repair. None if no one has been erased."""
    store = clients.store(target)
    if not (subjects := erasures.in_force(store)).count:
        return None
    catalog = Catalog.read(store)
    with suppress(FileNotFoundError):  # `replay --all` is just switching plans.
        plan = Plan.loads(store.read(layout.plan(catalog.plan)), catalog.settings or "{}")
        return Eraser(plan.spec, plan.decoder, subjects)
    raise ServiceError(f"The applied spec is not in the archive. Store it again: {target.command('up')}")


def _holding(target: Target, eraser: Eraser, leased: Leased) -> tuple[pa.Table, list[int]]:
    """The letters' messages, and the places of those that hold an erased record."""
    messages = _messages([with_bytes(target, letter) for letter in leased.letters])
    found = pa.concat_tables(eraser.clean(part)[1] for part in eraser.decoder.batches(messages))
    holding = set(zip(message_ids(found["message_id"]).to_pylist(), found["publish_time"].to_pylist(), strict=True))
    return messages, [place for place, letter in enumerate(leased.letters) if letter.identity in holding]


def _drop(
    target: Target, eraser: Eraser, reader: LetterReader, leased: Leased, messages: pa.Table, places: list[int]
) -> None:
    """What remains of a split message gets a new letter first, if one of its other records is rejected."""
    for place in places if eraser.spec.message.split else ():
        _send_if_rejected(target, eraser, eraser.clean(messages.slice(place, 1))[0])
    reader.acknowledge_only([leased.ack_ids[place] for place in places])


def _messages(letters: list[Letter]) -> pa.Table:
    rows = [
        (each.data, attributes_text(each.attributes) if each.attributes else None, *each.identity) for each in letters
    ]
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=SCHEMA)


def _send_if_rejected(target: Target, eraser: Eraser, message: pa.Table) -> None:
    decoded = eraser.decoder.decode(message)
    if decoded.rejected.any():
        first = [int(decoded.rejected.argmax())]
        send(target, message, decoded.reasons.take(first), decoded.days.take(first))
