"""Sending dead letters to the pipeline's topic again."""

import uuid
from dataclasses import dataclass

from headrace.services import clients
from headrace.services.dead_letters.erasing import unerased
from headrace.services.dead_letters.letter import Identity, publish
from headrace.services.dead_letters.reading import LetterReader, with_bytes
from headrace.services.pubsub import Leases
from headrace.target import Target


@dataclass(frozen=True)
class Redriven:
    redriven: int
    #: These are too large to publish with their first identity, or are missing from the archive.
    left: int


def redrive(target: Target, reason: str | None) -> Redriven:
    """Publish, then acknowledge. An interruption between the two sends a copy, which has the same identity."""
    clients.pubsub(target).require_subscribed()
    token = uuid.uuid4().hex
    sent: set[Identity] = set()
    left: set[Identity] = set()
    with Leases(clients.pubsub(target), target.dead_letter_subscription) as leases:
        reader = LetterReader(target, leases, reason, token)
        for leased in unerased(target, reader):
            letters = [with_bytes(target, letter) for letter in leased.letters if letter.identity not in sent]
            messages = {
                letter.identity: message
                for letter in letters
                if not letter.archived_under and (message := letter.redriven(token, target.topic))
            }
            publish(target, target.topic, list(messages.values()))
            sent.update(messages)
            if unsent := {letter.identity for letter in letters} - messages.keys():
                left |= unsent
            else:
                reader.acknowledge(leased)
    return Redriven(len(sent), len(left - sent))
