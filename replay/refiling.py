"""Filing messages again under a spec that reads their time differently.

A copy is always written before its source is deleted. So a kill, or a second process doing the same, can leave a
message in the archive twice, which counts once, but never not at all.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date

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
from headrace.job import Job

GROUP_BYTES = 16_000_000

log = logging.getLogger(__name__)


def groups(items: Iterable[Archived]) -> list[list[Archived]]:
    """Objects that can be copied together, because they have one day and one origin."""
    alike = defaultdict(list)
    for item in items:
        alike[item.day, item.origin].append(item)
    return [group for each in alike.values() for group in objects.grouped(each, GROUP_BYTES)]


def copy(job: Job, group: list[Archived], into: Archive, left_out: Container[tuple[str, object]] = ()) -> set[bool]:
    """File a group's records as the job's plan would file them now. Returns, of each, whether it has a readable time.

    `left_out` has the id and publish time of each record that is not to be copied.
    """
    dated: set[bool] = set()
    for batch, placed in _placed(job, group):
        owned = filings.owned(batch, placed.parents)
        if left_out:
            owned &= ~_among(job, batch, left_out)
        into.write(batch, *filings.of_records(placed.parents, placed.days, placed.dated, owned), origin=group[0].origin)
        dated.update(np.unique(placed.dated[owned]).tolist())
    return dated


def copy_to_sealed(job: Job, group: list[Archived], records: Container[tuple[str, object]]) -> None:
    """Keep these of a group's records with the other messages that their sealed day's rows stand for."""
    for batch, placed in _placed(job, group):
        chosen = filings.owned(batch, placed.parents) & _among(job, batch, records)
        filed = filings.of_records(placed.parents, pa.repeat(group[0].day, len(chosen)), np.ones_like(chosen), chosen)
        job.archive.sealed.write(batch, *filed, origin=group[0].origin)


def _among(job: Job, batch: pa.Table, records: Container[tuple[str, object]]) -> np.ndarray:
    found = job.decoder.decode(batch).records
    identities = zip(found["message_id"].to_pylist(), found["publish_time"].to_pylist(), strict=True)
    return np.array([identity in records for identity in identities], bool)


def _placed(job: Job, group: list[Archived]) -> Iterator[tuple[pa.Table, Placed]]:
    """An event with no time of its own goes where it would have gone on arrival, not where it was last filed."""
    origin = group[0].origin
    otherwise = None if origin == STREAM else job.archive.loads.record(origin).day
    return ((batch, job.decoder.place(batch, otherwise)) for batch in job.archive.read(group))


def _leaving(item: Archived, owned: np.ndarray, placed: Placed) -> np.ndarray:
    """Which of an object's records belong to other days now.

    A record that has merely lost its time stays where it is, as a rejection. Otherwise a faulty transform could empty
    every day without failing a check.
    """
    return owned & placed.settled & pc.not_equal(placed.days, item.day).to_numpy(zero_copy_only=False)


def bound_for_replaced(job: Job, items: Iterable[Archived]) -> set[tuple[str, date]]:
    """Each load among these objects that has records for a day on which it does not count, with that day."""
    bound = set()
    for item in (item for item in items if item.origin != STREAM):
        with suppress(FileNotFoundError, Damaged):  # The next attempt at the day finds either.
            for batch, placed in _placed(job, [item]):
                moving = _leaving(item, filings.owned(batch, placed.parents), placed)
                bound |= {(item.origin, day) for day in placed.days.filter(moving).unique().to_pylist()}
    return {(load_id, day) for load_id, day in bound if load_id in job.archive.sources(day).set_aside}


def _move_records(job: Job, item: Archived, into: Archive) -> set[date]:
    """Write an object anew if some of its records belong to other days now, and return those days."""
    parts, elsewhere = [], set()
    for batch, placed in _placed(job, [item]):
        claims = filings.claims(batch, placed.parents)
        owned = claims == filings.HERE
        moving = _leaving(item, owned, placed)
        days, dated = pc.if_else(moving, placed.days, item.day), moving | item.dated
        left = (item.day, moving | (claims == filings.MOVED_AWAY)) if item.dated else None
        parts.append((batch, filings.of_records(placed.parents, days, dated, owned, left)))
        elsewhere |= set(days.filter(moving).unique().to_pylist())
    for batch, filed in parts if elsewhere else []:
        into.write(batch, *filed, origin=item.origin)
    return elsewhere


@dataclass(frozen=True)
class InPlace:
    """The archive as a rebuild reads and mends it. Preview has the same methods, for a dry run or an audit."""

    job: Job

    def sources(self, day: date) -> Sources:
        """What still waits to be refiled is left for a later run, and keeps the day pending."""
        return replace(self.job.archive.sources(day), to_refile=())

    def refile_misfiled(self, items: Iterable[Archived]) -> set[date]:
        """Move the records that the plan puts on another day than their filing's. Returns the days that gain some."""
        return _move_each(self.job, items, self.job.archive, lambda item: self.job.archive.remove([item]))


def _move_each(job: Job, items: Iterable[Archived], into: Archive, retire: Callable[[Archived], None]) -> set[date]:
    days: set[date] = set()
    for item in items:
        with suppress(FileNotFoundError, Damaged):  # The next attempt at the day finds either.
            if elsewhere := _move_records(job, item, into):
                retire(item)
                days |= elsewhere
    return days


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
        placed = (
            (each.dated | pc.not_equal(each.days, item.day).to_numpy(zero_copy_only=False))[
                filings.owned(batch, each.parents)
            ]
            for batch, each in _placed(job, [item])
        )
        if item.dated or any(moves.any() for moves in placed):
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


class Preview:
    """The archive as it would be after refiling. The copies are made in a scratch folder, so it does not change."""

    def __init__(self, job: Job, folder: str) -> None:
        self._job, self._copies = job, replace(job.archive, epoch=folder)
        self._rewritten: set[Archived] = set()
        for item in _waiting(job):
            with suppress(FileNotFoundError):
                _refile(job, item, self._copies)
        #: What refiling would put under each day.
        self.added = self._copies.days()

    def sources(self, day: date) -> Sources:
        found = self._job.archive.sources(day)
        added = (item for item in self.added.get(day, Sources()).objects if item.origin not in found.set_aside)
        objects = tuple(item for item in (*found.objects, *added) if item not in self._rewritten)
        return replace(found, objects=objects, to_refile=())

    def refile_misfiled(self, items: Iterable[Archived]) -> set[date]:
        days = _move_each(self._job, items, self._copies, self._rewritten.add)
        self.added = self._copies.days()
        return days


@contextmanager
def previewed(job: Job) -> Iterator[Preview]:
    with scratch_folder(job.archive.store) as scratch:
        yield Preview(job, scratch.folder)
