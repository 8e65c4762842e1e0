"""Finding and opening files: local, in a bucket, or standard input."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import pyarrow as pa

from headrace.errors import UsageError
from headrace.files.formats import ReadOptions, format_named, read
from headrace.files.partitions import Partition, is_partition, partition_of
from headrace.storage import Store, open_store

PATIENCE_SECONDS = 60
UNFINISHED_SUFFIXES = (".tmp", ".part", ".partial", ".crdownload")
NAMES_SHOWN = 50
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataFile:
    path: str
    #: The fields that the names of its folders give to each of its events.
    partition: Partition = field(default_factory=dict)


#: A file and its batches of messages.
Source = tuple[DataFile, Iterable[pa.Table]]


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


def find(paths: Sequence[str], options: ReadOptions) -> list[DataFile]:
    """The files that the paths stand for. A warning names what is skipped, and finding nothing is an error."""
    found = []
    for path in paths:
        wanted, skipped = scan(path, options)
        found += wanted
        if skipped:
            log.warning("%s", skipped_note(skipped))
        elif not wanted and len(paths) > 1:
            log.warning("There are no data files in %s.", path)
    if not found:
        raise UsageError(
            f"There are no CSV, TSV, JSON, Parquet, Avro or ORC files in {', '.join(paths)}. Check the path."
        )
    return found


def read_each(found: Iterable[DataFile], options: ReadOptions) -> Iterator[Source]:
    """A file is open until the next one is asked for."""
    for file in found:
        with open_file(file.path) as stream:
            yield file, read(stream, file.path, options, file.partition)


def expand(paths: Sequence[str]) -> list[str]:
    """Replace each folder or gs:// prefix by the data files under it, in order of name."""
    return [file.path for path in paths for file in scan(path, ReadOptions())[0]]


def scan(path: str, options: ReadOptions) -> tuple[list[DataFile], list[str]]:
    """The data files that one path stands for, in order of name, and the other paths under it that may hold data."""
    named = list(PurePosixPath(path).parts)
    listing = _list(path)
    if listing is None:
        return [DataFile(path, partition_of(named[:-1], []))], []
    wanted, skipped = [], []
    for name in sorted(listing):
        *folders, last = name.rstrip("/").split("/")
        full = f"{path.rstrip('/')}/{name}"
        hidden = any(part.startswith((".", "_", "~")) for part in (*filterfalse(is_partition, folders), last))
        readable = not name.endswith("/") and not is_unfinished(name)
        if not hidden and readable and (options.format or format_named(last)):
            wanted.append(DataFile(full, partition_of(named, folders)))
        elif not hidden or format_named(last):  # Markers such as _SUCCESS are not worth a word.
            skipped.append(full)
    return wanted, skipped


def is_unfinished(path: str) -> bool:
    return path.lower().endswith(UNFINISHED_SUFFIXES)


def skipped_note(paths: list[str]) -> str:
    more = f" and {len(paths) - NAMES_SHOWN:,} more" if len(paths) > NAMES_SHOWN else ""
    return (
        f"Skipped {', '.join(paths[:NAMES_SHOWN])}{more}. "
        "To read one, name it. With --format, files are read whatever their names end in."
    )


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


def _list(path: str) -> list[str] | None:
    """The names under a folder or prefix, or None if the path is neither. A folder that was not entered ends in `/`."""
    if path.startswith("gs://"):
        store, prefix = _bucket(path)
        names = [name.removeprefix(prefix).lstrip("/") for name in store.objects(prefix.rstrip("/"))]
        if not names and prefix and not prefix.endswith("/"):
            return None
        return [name for name in names if name and not name.endswith("/")]
    if path == "-" or not os.path.isdir(path):
        return None
    names = []
    for entry in Path(path).rglob("*"):
        name = entry.relative_to(path).as_posix()
        if os.path.isfile(entry):
            names.append(name)
        elif os.path.islink(entry) or not os.access(entry, os.R_OK | os.X_OK):
            names.append(f"{name}/")
    return names
