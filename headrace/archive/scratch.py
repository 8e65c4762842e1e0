"""Folders of the archive's store for a command's work in progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from headrace import timed_names
from headrace.archive import layout
from headrace.services.storage import Store, concurrently
from headrace.services.storage.folder import FolderStore


@dataclass(frozen=True)
class Scratch:
    """The names that these methods take and give are relative to the folder."""

    store: Store
    folder: str

    def write(self, name: str, content: bytes) -> None:
        self.store.create(self.path(name), content)

    def read(self, name: str) -> bytes:
        return self.store.read(self.path(name))

    def names(self) -> list[str]:
        return [name.removeprefix(f"{self.folder}/") for name in self.store.objects(self.folder)]

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def uri(self, name: str) -> str:
        return self.store.uri(self.path(name))


@contextmanager
def scratch_folder(store: Store) -> Iterator[Scratch]:
    """The folder is emptied after the block, or by `tidy` if this process is killed."""
    scratch = Scratch(store, f"{layout.STAGING}/{timed_names.timed_name()}")
    try:
        yield scratch
    finally:
        drop(store, list(store.objects(scratch.folder)))


def made_before(store: Store, moment: datetime) -> list[str]:
    """The objects of all work in progress that began before this moment. Its command may have been killed."""
    return [
        name
        for folder in (layout.STAGING, FolderStore.DRAFTS)
        for name in store.objects(folder)
        if timed_names.made_before(name.removeprefix(f"{folder}/"), moment)
    ]


def drop(store: Store, names: list[str]) -> int:
    concurrently.each(store.delete, names)
    return len(names)
