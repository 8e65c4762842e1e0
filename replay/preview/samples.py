"""A bounded number of messages from a file, the archive or the dead letters."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

import pyarrow as pa

from headrace import files, limits, messages
from headrace.archive.epoch import Archive
from headrace.archive.objects import Damaged
from headrace.errors import UsageError
from headrace.services.dead_letters.letter import Letter


@dataclass(frozen=True)
class Sample:
    #: Where it came from, in words.
    source: str = ""
    messages: pa.Table = field(default_factory=messages.SCHEMA.empty_table)
    #: Whether the source has no more than these.
    complete: bool = True
    #: The file or folder, if it came from one.
    path: str | None = None


def of_file(path: str, options: files.ReadOptions) -> Sample:
    def as_loaded() -> Iterator[pa.Table]:
        now, count = pa.scalar(datetime.now(UTC), messages.TIMESTAMP), 0
        for number, (_, batches) in enumerate(files.read_each(files.find([path], options), options)):
            for whole in batches:
                batch = whole[: limits.SAMPLE_MESSAGES + 1]
                # The decoder knows a loaded row by an id of this form.
                ids = pa.array([f"{number:016x}:{count + row + 1}" for row in range(len(batch))], pa.string())
                count += len(batch)
                yield batch.append_column("message_id", ids).append_column("publish_time", pa.repeat(now, len(batch)))

    return Sample(path, *_first(as_loaded(), path), path)


def of_archive(archive: Archive, day: date | None) -> Sample:
    """The latest days' messages, or one day's."""

    def newest() -> Iterator[pa.Table]:
        seen: set[tuple[str, datetime]] = set()
        for sources in [archive.sources(day)] if day else reversed(archive.days().values()):
            for item in reversed(sources.every_object):
                # Damage is for a rebuild to name; a missing object has just been merged.
                with suppress(Damaged, FileNotFoundError):
                    for batch in archive.read([item]):
                        yield _unseen(batch[: 2 * limits.SAMPLE_MESSAGES], seen)

    source = f"the archive of {day}" if day else "the archive"
    return Sample(source, *_first(newest(), source))


def of_letters(letters: list[Letter], complete: bool) -> Sample:
    found, all_taken = _first([as_messages(letters)], "the dead letters")
    return Sample("the dead letters", found, complete and all_taken)


def as_messages(letters: list[Letter]) -> pa.Table:
    rows = [
        (each.data, messages.attributes_text(each.attributes) if each.attributes else None, *each.identity)
        for each in letters
    ]
    return pa.Table.from_pylist([dict(zip(messages.SCHEMA.names, row, strict=True)) for row in rows], messages.SCHEMA)


def _unseen(batch: pa.Table, seen: set[tuple[str, datetime]]) -> pa.Table:
    """A message is archived again when it is redelivered, and under each day that it has records on."""
    new = []
    for identity in zip(batch["message_id"].to_pylist(), batch["publish_time"].to_pylist(), strict=True):
        new.append(identity not in seen)
        seen.add(identity)
    return batch.filter(pa.array(new, pa.bool_()))


def _first(batches: Iterable[pa.Table], source: str) -> tuple[pa.Table, bool]:
    """The first messages, and whether they are all."""
    found = messages.SCHEMA.empty_table()
    for batch in batches:
        found = pa.concat_tables([found, batch.select(messages.SCHEMA.names).cast(messages.SCHEMA)])
        if len(found) > limits.SAMPLE_MESSAGES or found.nbytes > limits.SAMPLE_BYTES:
            break
    if not len(found):
        raise UsageError(f"There is nothing in {source}. Choose another sample.")
    first = next(messages.split(found, messages.row_bytes(found), limits.SAMPLE_MESSAGES, limits.SAMPLE_BYTES))
    # Taking the rows copies them, which lets go of the rest of their batch.
    return first.take(list(range(len(first)))), len(first) == len(found) and found.nbytes <= limits.SAMPLE_BYTES
