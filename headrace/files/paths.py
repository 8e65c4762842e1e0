"""Finding and opening files: local, in a bucket, or standard input."""

import io
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import pyarrow as pa

from headrace.errors import UsageError
from headrace.files.formats import ReadOptions, format_named, read
from headrace.files.in_memory import InMemory
from headrace.files.partitions import Partition, is_partition, partition_of
from headrace.files.skipped import SAMPLE_BYTES, is_named_as_other, looks_like_data
from headrace.services.storage import Store, open_store

PATIENCE_SECONDS = 60
UNFINISHED_SUFFIXES = (".tmp", ".part", ".partial", ".crdownload")
NAMES_SHOWN = 50
_HIDING = (".", "_", "~")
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
    """The files that the paths stand for. Skipping what may be data is an error, and so is finding nothing."""
    found = []
    for path in paths:
        wanted, skipped = scan(path, options)
        found += wanted
        if missed := [other for other in skipped if _may_hold_data(other, path)]:
            raise UsageError(
                f"Nothing was read from {path}, since {', '.join(missed[:NAMES_SHOWN])} would be skipped, but may hold "
                "data. Name the files that you want, or move the others away. With --format, files are read whatever "
                "their names end in."
            )
        if skipped:
            log.warning("%s", skipped_note(skipped))
        elif not wanted and len(paths) > 1:
            log.warning("There are no data files in %s.", path)
    if not found:
        raise UsageError(
            f"There are no CSV, TSV, JSON, .xlsx, Parquet, Avro or ORC files in {', '.join(paths)}. Check the path."
        )
    return found


def read_each(found: Iterable[DataFile], options: ReadOptions) -> Iterator[Source]:
    """A file is open until the next one is asked for."""
    for file in found:
        with open_file(file.path) as stream:
            yield replace(file, path=str(file.path)), read(stream, file.path, options, file.partition)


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
        hidden = any(part.startswith(_HIDING) for part in (*filterfalse(is_partition, folders), last))
        readable = not name.endswith("/") and not is_unfinished(name)
        if not hidden and readable and (options.format or format_named(last)):
            wanted.append(DataFile(full, partition_of(named, folders)))
        elif not hidden or format_named(last):  # Markers such as _SUCCESS are not worth a word.
            skipped.append(full)
    return wanted, skipped


def _may_hold_data(path: str, folder: str) -> bool:
    """Whether a skipped file would be missed. Work in progress, and what programs hide, is meant to be passed over."""
    *folders, last = path.removeprefix(folder.rstrip("/")).strip("/").split("/")
    if is_unfinished(path) or is_named_as_other(last) or last.startswith((".", "~")):
        return False
    if any(part.startswith(_HIDING) for part in filterfalse(is_partition, folders)):
        return False
    if last.startswith("_"):
        return format_named(last) not in (None, "json")  # Exports describe themselves in files such as _manifest.json.
    if path.endswith("/"):
        return not (os.path.islink(path[:-1]) and Path(path).resolve().is_relative_to(Path(folder).resolve()))
    with open_file(path) as stream:
        return looks_like_data(stream.read(SAMPLE_BYTES))


def is_unfinished(path: str) -> bool:
    return path.lower().endswith(UNFINISHED_SUFFIXES)


def skipped_note(paths: list[str]) -> str:
    more = f" and {len(paths) - NAMES_SHOWN:,} more" if len(paths) > NAMES_SHOWN else ""
    return (
        f"Skipped {', '.join(paths[:NAMES_SHOWN])}{more}. "
        "To read one, name it. With --format, files are read whatever their names end in."
    )


def _open(path: str) -> BinaryIO:
    if isinstance(path, InMemory):
        return io.BytesIO(path.content)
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
    if path == "-" or isinstance(path, InMemory) or not os.path.isdir(path):
        return None
    names = []
    for entry in Path(path).rglob("*"):
        name = entry.relative_to(path).as_posix()
        if os.path.isfile(entry):
            names.append(name)
        elif os.path.islink(entry) or not os.access(entry, os.R_OK | os.X_OK):
            names.append(f"{name}/")
    return names
