"""The plans that have been applied. Workers read theirs from here, and a run's record names the one that it used."""

from collections.abc import Iterator
from contextlib import suppress

from headrace.archive import layout
from headrace.services.storage import Store


def keep(store: Store, fingerprint: str, content: bytes) -> None:
    store.create(layout.plan(fingerprint), content)


def every(store: Store) -> Iterator[bytes]:
    return map(store.read, store.objects(layout.PLANS))


def find(store: Store, fingerprint: str) -> bytes | None:
    with suppress(FileNotFoundError):
        return store.read(layout.plan(fingerprint))
    return None
