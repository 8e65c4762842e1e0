"""The checkpoints of `erase`: lists of the objects that it has searched and found clean. Objects never change."""

import secrets
from contextlib import suppress

import msgspec

from headrace.archive import layout
from headrace.services.storage import Store, concurrently


def folder_of(key: str) -> str:
    """`key` stands for everything that decides what a search finds."""
    return f"{layout.SEARCHES}/{key}"


def note_clean(store: Store, folder: str, names: list[str]) -> None:
    store.create(f"{folder}/{secrets.token_hex(16)}.json", msgspec.json.encode(names))


def count(store: Store, folder: str) -> int:
    return len(store.objects(folder))


def clean(store: Store, folder: str) -> set[str]:
    """A checkpoint that is lost or damaged costs only another search."""

    def names(checkpoint: str) -> list[str]:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(store.read(checkpoint), type=list[str])
        return []

    return {name for listed in concurrently.each(names, list(store.objects(folder))) for name in listed}


def file_sizes(store: Store) -> dict[str, int]:
    """The delivered files are searched too."""
    return store.objects(layout.FILES)


def forget(store: Store) -> None:
    concurrently.each(store.delete, list(store.objects(layout.SEARCHES)))
