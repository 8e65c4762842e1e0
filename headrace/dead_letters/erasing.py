"""Taking erased subjects out of the dead letters."""

import pyarrow as pa

from headrace import clients
from headrace.dead_letters.letter import Identity, Letter, send
from headrace.dead_letters.reading import LetterReader, with_bytes
from headrace.decode.erasing import Eraser
from headrace.messages import SCHEMA, attributes_text, message_ids
from headrace.pubsub import Leases
from headrace.target import Target


def erase(target: Target, eraser: Eraser, dry_run: bool) -> int:
    """Drop each letter that holds an erased record, and return how many messages that was.

    What remains of a split message gets a new letter first, if one of its other records is rejected.
    """
    erased: set[Identity] = set()
    with Leases(clients.pubsub(target), target.dead_letter_subscription) as leases:
        reader = LetterReader(target, leases, None)
        for leased in reader:
            messages = _messages([with_bytes(target, letter) for letter in leased.letters])
            parts = [eraser.clean(part)[1] for part in eraser.decoder.batches(messages)]
            found = pa.concat_tables(parts)
            holding = set(
                zip(message_ids(found["message_id"]).to_pylist(), found["publish_time"].to_pylist(), strict=True)
            )
            places = [place for place, letter in enumerate(leased.letters) if letter.identity in holding]
            erased |= holding
            if places and not dry_run:
                for place in places if eraser.spec.message.split else ():
                    _send_if_rejected(target, eraser, eraser.clean(messages.slice(place, 1))[0])
                reader.acknowledge_only([leased.ack_ids[place] for place in places])
    return len(erased)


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
