"""The events that `init` learns from, and where each of them came from."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from headrace import files
from headrace.decode import fields
from headrace.decode.screening import screen

SAMPLE_EVENTS = 100_000
SAMPLE_BYTES = 50_000_000


@dataclass
class Sample:
    objects: list[bytes] = field(default_factory=list)
    #: The fields in the header or schema of each file.
    declared: list[pa.Field] = field(default_factory=list)
    #: The names of the fields that come from partition folders.
    partition: set[str] = field(default_factory=set)
    #: How many rows are not JSON objects, and whether reading stopped before the end.
    unreadable: int = 0
    partial: bool = False
    #: Each object's row in its file, and the index of the first object of each file with that file's path.
    rows: list[int] = field(default_factory=list)
    starts: list[tuple[int, str]] = field(default_factory=list)

    def place(self, index: int) -> str:
        """Where an object is, as `check` counts rows."""
        _, path = self.starts[bisect_right(self.starts, index, key=lambda start: start[0]) - 1]
        return f"row {self.rows[index]:,}" + (f" of {path}" if len(self.starts) > 1 else "")


def take_sample(sources: Iterable[files.Source]) -> Sample:
    found, size = Sample(), 0
    for file, batches in sources:
        found.starts.append((len(found.objects), file.path))
        found.partition |= set(file.partition)
        rows_before = 0
        for batch in batches:
            if len(found.objects) >= SAMPLE_EVENTS or size >= SAMPLE_BYTES:
                found.partial = True
                return found
            if not rows_before:
                found.declared += files.declared_fields(batch)
            objects, unfit = screen(batch)
            unfit |= fields.pick(objects, ["any"]).problems
            fit = [index for index in range(len(batch)) if index not in unfit]
            found.objects += [objects[index] for index in fit]
            found.rows += [rows_before + index + 1 for index in fit]
            found.unreadable += len(unfit)
            size, rows_before = size + batch.nbytes, rows_before + len(batch)
    return found
