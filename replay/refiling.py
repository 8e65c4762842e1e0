"""Filing messages again under a spec that reads their time differently.

A copy is always written before its source is deleted. So a kill, or a second process doing the same, can leave a
message in the archive twice, which counts once, but never not at all.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa

from headrace.archive import objects
from headrace.archive.catalog import Catalog
from headrace.archive.epoch import Archive
from headrace.archive.objects import STREAM, Archived, Damaged
from headrace.archive.scratch import scratch_folder
from headrace.archive.sources import Sources
from headrace.job import Job

GROUP_BYTES = 16_000_000

log = logging.getLogger(__name__)


def groups(items: Iterable[Archived]) -> list[list[Archived]]:
    """Objects that can be copied together, because they have one day and one origin."""
    alike = defaultdict(list)
    for item in items:
        alike[item.day, item.origin].append(item)
    return [group for each in alike.values() for group in objects.grouped(each, GROUP_BYTES)]


def copy(job: Job, group: list[Archived], into: Archive) -> int:
    """File a group's messages as the job's plan would file them now. Returns how many have a readable time."""
    count = 0
    for batch, days, dated in _placed(job, group):
        into.write(batch, days, dated, group[0].origin)
        count += int(dated.sum())
    return count


def _placed(job: Job, group: list[Archived]) -> Iterator[tuple[pa.Table, pa.Array, np.ndarray]]:
    """An event with no time of its own goes where it would have gone on arrival, not where it was last filed."""
    origin = group[0].origin
    otherwise = None if origin == STREAM else job.archive.loads.record(origin).day
    return ((batch, *job.decoder.days(batch, otherwise)) for batch in job.archive.read(group))


def left_in_retired_epochs(job: Job, catalog: Catalog) -> list[Archived]:
    """What a consumer or a load wrote to an earlier epoch after `replay --all` had listed it.

    A load that replaces others is never among these. Either `replay --all` copied it, or it came too late and its
    command failed. Taken now, it would join the loads that it was meant to replace.
    """
    return [
        item
        for epoch in catalog.retired
        for sources in replace(job.archive, epoch=epoch).days().values()
        for item in sources.every_object
        if item.origin not in sources.replacing
    ]


def _waiting(job: Job) -> list[Archived]:
    return job.archive.to_refile() + left_in_retired_epochs(job, Catalog.read(job.archive.store))


def _refile(job: Job, item: Archived, into: Archive) -> None:
    """An object that need not change is copied as it is, and so is a damaged one, which its day's rebuild reports."""
    with suppress(Damaged):
        placed = [(set(days.unique().to_pylist()), dated.any()) for _, days, dated in _placed(job, [item])]
        if item.dated or any(dated or days != {item.day} for days, dated in placed):
            copy(job, [item], into)
            return
    into.adopt(item)


def refile_waiting(job: Job) -> None:
    """Move into place whatever was filed under an earlier time rule or epoch."""
    if waiting := _waiting(job):
        log.info("Refiling %s archive objects that were filed under an earlier spec.", f"{len(waiting):,}")
    for item in waiting:
        with suppress(FileNotFoundError):  # Another process has moved this one.
            _refile(job, item, job.archive)
            job.archive.remove([item])


@dataclass(frozen=True)
class Preview:
    """The archive as it would be after `refile_waiting`."""

    archive: Archive
    #: What refiling would put under each day.
    added: dict[date, Sources]

    def sources(self, day: date) -> Sources:
        found = self.archive.sources(day)
        added = (item for item in self.added.get(day, Sources()).objects if item.origin not in found.set_aside)
        return replace(found, objects=(*found.objects, *added), to_refile=())


@contextmanager
def previewed(job: Job) -> Iterator[Preview]:
    """The copies are made in a scratch folder, so the archive does not change."""
    with scratch_folder(job.archive.store) as scratch:
        copies = replace(job.archive, epoch=scratch.folder)
        for item in _waiting(job):
            with suppress(FileNotFoundError):
                _refile(job, item, copies)
        yield Preview(job.archive, copies.days())
