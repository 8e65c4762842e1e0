"""Filing messages again: those whose time the spec has learnt to read, and all of them for a new epoch.

A copy is always written before its source is deleted. So a kill, or a second process doing the same, can leave a
message in the archive twice, which counts once, but never not at all.
"""

import logging
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from itertools import starmap

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.archive import filings, objects
from headrace.archive.catalog import Catalog
from headrace.archive.epoch import Archive
from headrace.archive.objects import STREAM, Archived, Damaged
from headrace.archive.scratch import scratch_folder
from headrace.archive.sources import Sources
from headrace.decode.results import Placed
from headrace.plan.job import Job

GROUP_BYTES = 16_000_000

log = logging.getLogger(__name__)


def groups(items: Iterable[Archived]) -> list[list[Archived]]:
    """Objects that can be copied together: they have one day and one origin, and are all dated or all undated."""
    alike = defaultdict(list)
    for item in items:
        alike[item.day, item.origin, item.dated].append(item)
    return [group for each in alike.values() for group in objects.grouped(each, GROUP_BYTES)]


def copy(
    job: Job, group: list[Archived], into: Archive, left_out: Container[tuple[str, object]] = ()
) -> Iterator[tuple[pa.Table, list[Archived]]]:
    """File a group's records as the job's plan would file them now. Gives each batch, with the objects that it made.

    `left_out` has the id and publish time of each record that is not to be copied.
    """
    for batch, found in placed(job, group):
        owned = filings.owned(batch, found.parents)
        if left_out:
            owned &= ~_among(job, batch, left_out)
        filed = filings.of_records(found.parents, found.days, found.dated, owned)
        yield batch, into.write(batch, *filed, origin=group[0].origin)


def copy_to_sealed(job: Job, group: list[Archived], records: Container[tuple[str, object]]) -> None:
    """Keep these of a group's records with the other messages that their sealed day's rows stand for."""
    for batch, found in placed(job, group):
        chosen = filings.owned(batch, found.parents) & _among(job, batch, records)
        filed = filings.of_records(found.parents, pa.repeat(group[0].day, len(chosen)), np.ones_like(chosen), chosen)
        job.archive.sealed.write(batch, *filed, origin=group[0].origin)


def _among(job: Job, batch: pa.Table, records: Container[tuple[str, object]]) -> np.ndarray:
    found = job.decoder.decode(batch).records
    identities = zip(found["message_id"].to_pylist(), found["publish_time"].to_pylist(), strict=True)
    return np.array([identity in records for identity in identities], bool)


def placed(job: Job, group: list[Archived]) -> Iterator[tuple[pa.Table, Placed]]:
    """An event with no time of its own goes where it would have gone on arrival, not where it was last filed."""
    origin = group[0].origin
    otherwise = None if origin == STREAM else job.archive.loads.record(origin).day
    return ((batch, job.decoder.place(batch, otherwise)) for batch in job.archive.read(group))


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


def _refile(job: Job, item: Archived, into: Archive) -> list[Archived]:
    """An object that need not change is copied as it is, and so is a damaged one, which its day's rebuild reports."""

    def changes(batch: pa.Table, found: Placed) -> bool:
        moved = found.dated | pc.not_equal(found.days, item.day).to_numpy(zero_copy_only=False)
        return bool(moved[filings.owned(batch, found.parents)].any())

    with suppress(Damaged):
        if item.dated or any(starmap(changes, placed(job, [item]))):
            return [each for _, written in copy(job, [item], into) for each in written]
    return [into.adopt(item)]


def refile_waiting(job: Job) -> None:
    """Move into place whatever was filed under an earlier time rule or epoch."""
    if waiting := _waiting(job):
        log.info("Refiling %s archive objects that were filed under an earlier spec.", f"{len(waiting):,}")
    for item in waiting:
        with suppress(FileNotFoundError):  # Another process has moved this one.
            job.archive.remove([item], _refile(job, item, job.archive))


def in_place(job: Job, day: date) -> Sources:
    """What a rebuild reads. Whatever still waits to be refiled is left for a later run, and keeps the day pending."""
    return replace(job.archive.sources(day), to_refile=())


class Preview:
    """The archive as it would be after refiling. The copies are made in a scratch folder, so it does not change."""

    def __init__(self, job: Job, folder: str) -> None:
        self._job, self._copies = job, replace(job.archive, epoch=folder)
        for item in _waiting(job):
            with suppress(FileNotFoundError):
                _refile(job, item, self._copies)
        #: What refiling would put under each day.
        self.added = self._copies.days()

    def sources(self, day: date) -> Sources:
        found = self._job.archive.sources(day)
        added = (item for item in self.added.get(day, Sources()).objects if item.origin not in found.set_aside)
        return replace(found, objects=(*found.objects, *added), to_refile=())


@contextmanager
def previewed(job: Job) -> Iterator[Preview]:
    with scratch_folder(job.archive.store) as scratch:
        yield Preview(job, scratch.folder)
