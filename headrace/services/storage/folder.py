"""A Store in a local folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from shutil import copyfile
from typing import BinaryIO, TypeVar

from headrace.errors import ServiceError
from headrace.services.backoff import retry
from headrace.timed_names import timed_name

T = TypeVar("T")
#: Work in progress is here. It is of no use once its command has ended, so it need not outlast a loss of power.
_STAGING = "staging/"


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


class FolderStore:
    #: An object is written in this folder and then linked into place, so that no reader sees half of it. A draft's name
    #: holds the time, which lets `tidy` remove the drafts of a killed process.
    DRAFTS = "drafts"

    def __init__(self, root: Path, patience_seconds: float) -> None:
        self._root = root
        self._patience_seconds = patience_seconds

    def uri(self, name: str) -> str:
        return str(self._root / name)

    def create(self, name: str, content: bytes | Path) -> bool:
        return self._call("write", name, lambda: self._create(name, content))

    def _create(self, name: str, content: bytes | Path) -> bool:
        path, draft = self._root / name, self._root / self.DRAFTS / timed_name()
        durable = not name.startswith(_STAGING)
        _make_folder(draft.parent)
        _make_folder(path.parent)
        try:
            with draft.open("wb") as file:
                if isinstance(content, Path):
                    copyfile(content, draft)
                else:
                    file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.link(draft, path)
        except FileExistsError:
            return False
        finally:
            draft.unlink(missing_ok=True)
        if durable:
            _sync_folder(path.parent)
        return True

    def open(self, name: str) -> BinaryIO:
        return self._call("read", name, lambda: (self._root / name).open("rb"))

    def read(self, name: str) -> bytes:
        return self._call("read", name, (self._root / name).read_bytes)

    def exists(self, name: str) -> bool:
        return self._call("read", name, (self._root / name).is_file)

    def objects(self, folder: str, most: int | None = None) -> dict[str, int]:
        return self._call("list", folder, lambda: dict(islice(self._walk(folder.rstrip("/")), most)))

    def _walk(self, folder: str) -> Iterator[tuple[str, int]]:
        with suppress(FileNotFoundError), os.scandir(self._root / folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name + "/" * entry.is_dir()):
                if entry.is_dir():
                    yield from self._walk(f"{folder}/{entry.name}")
                else:
                    with suppress(FileNotFoundError):
                        yield f"{folder}/{entry.name}", entry.stat().st_size

    def delete(self, name: str) -> None:
        path = self._root / name
        self._call("delete", name, lambda: path.unlink(missing_ok=True))
        # Empty folders are removed only under staging/. Elsewhere a writer may be about to use one.
        if name.startswith(_STAGING):
            with suppress(OSError):
                for folder in path.parents[: name.count("/") - 1]:
                    folder.rmdir()

    def _call(self, verb: str, name: str, call: Callable[[], T]) -> T:
        def attempt() -> T:
            try:
                return call()
            except OSError as error:
                if verb == "read" and isinstance(error, FileNotFoundError):
                    raise
                raise ServiceError(
                    f"Cannot {verb} {self.uri(name)}: {error.strerror}. Check the archive's disk space and permissions."
                ) from error

        return retry(f"archive {verb}", attempt, self._patience_seconds)
