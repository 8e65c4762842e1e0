"""A Store in a local folder."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from shutil import copyfileobj
from typing import BinaryIO, TypeVar

from headrace.backoff import retry
from headrace.errors import ServiceError
from headrace.timed_names import timed_name

T = TypeVar("T")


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
        return self._call("write", name, lambda: self._create(self._root / name, content))

    def _create(self, path: Path, content: bytes | Path) -> bool:
        draft = self._root / self.DRAFTS / timed_name()
        _make_folder(draft.parent)
        _make_folder(path.parent)
        try:
            with draft.open("wb") as file:
                if isinstance(content, Path):
                    with content.open("rb") as source:
                        copyfileobj(source, file)
                else:
                    file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.link(draft, path)
        except FileExistsError:
            return False
        finally:
            draft.unlink(missing_ok=True)
        _sync_folder(path.parent)
        return True

    def open(self, name: str) -> BinaryIO:
        return self._call("read", name, lambda: (self._root / name).open("rb"))

    def read(self, name: str) -> bytes:
        return self._call("read", name, (self._root / name).read_bytes)

    def exists(self, name: str) -> bool:
        return self._call("read", name, (self._root / name).is_file)

    def objects(self, folder: str) -> dict[str, int]:
        return self._call("list", folder, lambda: dict(sorted(self._walk(folder.rstrip("/")).items())))

    def _walk(self, folder: str) -> dict[str, int]:
        found: dict[str, int] = {}
        with suppress(FileNotFoundError), os.scandir(self._root / folder) as entries:
            for entry in entries:
                if entry.is_dir():
                    found |= self._walk(f"{folder}/{entry.name}")
                else:
                    with suppress(FileNotFoundError):
                        found[f"{folder}/{entry.name}"] = entry.stat().st_size
        return found

    def delete(self, name: str) -> None:
        path = self._root / name
        self._call("delete", name, lambda: path.unlink(missing_ok=True))
        # Empty folders are removed only under staging/. Elsewhere a writer may be about to use one.
        if name.startswith("staging/"):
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
