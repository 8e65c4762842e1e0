"""The plans that have been applied. Workers read theirs from here, and a run's record names the one that it used."""

from collections.abc import Iterator

from headrace.archive import layout
from headrace.storage import Store


def keep(store: Store, fingerprint: str, content: bytes) -> None:
    store.create(layout.plan(fingerprint), content)


def every(store: Store) -> Iterator[bytes]:
    return map(store.read, store.objects(layout.PLANS))
