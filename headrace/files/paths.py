"""Finding and opening files: local, in a bucket, or standard input."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from headrace.errors import UsageError
from headrace.files.formats import DATA_SUFFIXES, suffix_of
from headrace.storage import Store, open_store

PATIENCE_SECONDS = 60


@contextmanager
def open_file(path: str) -> Iterator[BinaryIO]:
    """Open a local path, a gs:// address, or `-` for standard input."""
    if path == "-":
        yield sys.stdin.buffer
        return
    try:
        stream = _open(path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or 'no such file'}. Check the path.") from error
    with stream:
        yield stream


def expand(paths: Sequence[str]) -> list[str]:
    """Replace each folder or gs:// prefix by the data files under it, in order of name."""
    return [file for path in paths for file in _files(path)]


def _open(path: str) -> BinaryIO:
    if not path.startswith("gs://"):
        return open(path, "rb")
    store, name = _bucket(path)
    return store.open(name)


def _bucket(address: str) -> tuple[Store, str]:
    bucket, _, name = address.removeprefix("gs://").partition("/")
    if not bucket:
        raise UsageError(f"{address} names no bucket. Write gs://BUCKET/PATH.")
    return open_store(f"gs://{bucket}", PATIENCE_SECONDS), name


def _files(path: str) -> list[str]:
    if path.startswith("gs://"):
        store, prefix = _bucket(path)
        names = [name.removeprefix(prefix).lstrip("/") for name in store.objects(prefix.rstrip("/"))]
        if not names and prefix and not prefix.endswith("/"):
            return [path]
    elif path != "-" and os.path.isdir(path):
        names = [file.relative_to(path).as_posix() for file in Path(path).rglob("*") if file.is_file()]
    else:
        return [path]
    return [f"{path.rstrip('/')}/{name}" for name in sorted(names) if _is_data(name)]


def _is_data(name: str) -> bool:
    """Hidden files, editors' lock files, Spark's `_temporary` and unfinished downloads are not."""
    hidden = any(part.startswith((".", "_", "~")) for part in PurePosixPath(name).parts)
    return not hidden and not name.endswith("/") and suffix_of(name) in DATA_SUFFIXES
