"""Finding erased subjects' records in archive objects, and removing them from the tables and then from the objects.

The tables go first, because only the objects say which records those are. So a kill leaves nothing that a second look
at the objects does not find.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa

from headrace.archive import objects
from headrace.archive.objects import Archived, Damaged
from headrace.decode.erasing import ERASED_SCHEMA, Eraser
from headrace.plan.job import Job
from headrace.progress import unwatched
from headrace.replay.erase import rows

#: Small objects are first looked at together, since each call of the decoder has a fixed cost.
GROUP_BYTES = 1_000_000


@dataclass
class Found:
    eraser: Eraser
    #: The objects that hold erased records, and those records. One may be listed more than once.
    objects: list[Archived] = field(default_factory=list)
    records: list[pa.Table] = field(default_factory=lambda: [ERASED_SCHEMA.empty_table()])
    #: Why each object that cannot be read cannot be.
    damage: list[str] = field(default_factory=list)
    #: Whether an object was merged or refiled after it had been listed.
    moved: bool = False
    #: The objects that were read whole, and hold none.
    clean: list[Archived] = field(default_factory=list)


def find(job: Job, eraser: Eraser, items: Iterable[Archived], on_share: Callable[[float], object] = unwatched) -> Found:
    found, groups = Found(eraser), objects.grouped(items, GROUP_BYTES)
    for place, group in enumerate(groups):
        on_share(place / len(groups))
        with suppress(Damaged, FileNotFoundError):
            if len(group) > 1 and not any(len(erased) for _, erased in _cleaned(job, eraser, group)):
                found.clean += group
                continue
        for item in group:
            try:
                if records := [erased for _, erased in _cleaned(job, eraser, [item]) if len(erased)]:
                    found.objects.append(item)
                    found.records += records
                else:
                    found.clean.append(item)
            except Damaged as damage:
                found.damage.append(str(damage))
            except FileNotFoundError:
                found.moved = True
    return found


def remove(job: Job, found: Found, on_share: Callable[[float], object] = unwatched) -> rows.Removed:
    removed = rows.remove(job, found.eraser, pa.concat_tables(found.records), on_share)
    for item in found.objects:
        try:
            job.archive.rewrite(item, [kept for kept, _ in _cleaned(job, found.eraser, [item])])
        except FileNotFoundError:
            found.moved = True
    return removed


def _cleaned(job: Job, eraser: Eraser, items: list[Archived]) -> Iterator[tuple[pa.Table, pa.Table]]:
    return (eraser.clean(part) for batch in job.archive.read(items) for part in job.decoder.batches(batch))
