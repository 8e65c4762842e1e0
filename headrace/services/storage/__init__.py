"""Immutable named objects, in a folder or a bucket."""

from pathlib import Path
from typing import BinaryIO, Protocol

from headrace.services.storage.folder import FolderStore


class Store(Protocol):
    """Names are relative and use `/`. Failures are ServiceErrors, raised once the backoff has run out."""

    def uri(self, name: str) -> str:
        """The path or gs:// address, for people and for the warehouse."""

    def create(self, name: str, content: bytes | Path) -> bool:
        """Store bytes or a file, whole and durably. If the name is taken, change nothing and return False.

        A retry may find the object that its own first attempt stored. Where it matters who wrote it, read it back.
        """

    def open(self, name: str) -> BinaryIO:
        """A seekable reader. Raises FileNotFoundError."""

    def read(self, name: str) -> bytes:
        """Raises FileNotFoundError."""

    def exists(self, name: str) -> bool:
        """Takes one request, of the cheapest kind."""

    def objects(self, folder: str, most: int | None = None) -> dict[str, int]:
        """The size of each object at any depth under `folder`, in order of name, or of only the first `most`."""

    def delete(self, name: str) -> None:
        """An object that is already gone is no error."""


def open_store(root: str, patience_seconds: float) -> Store:
    if root.startswith("gs://"):
        from headrace.services.storage.bucket import BucketStore  # Google's client is slow to import.

        return BucketStore(root, patience_seconds)
    return FolderStore(Path(root), patience_seconds)
