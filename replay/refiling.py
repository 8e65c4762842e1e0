"""Filing messages again under a spec that reads their time differently.

A copy always has a new name and is written before its source is deleted. So a kill, or a second process doing the same,
can leave a message twice, which counts once, but never not at all.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date

from headrace import clients
from headrace.archive import objects
from headrace.archive.catalog import Catalog
from headrace.archive.filing import Archive
from headrace.archive.objects import Archived
from headrace.job import Job
from headrace.replay.stage.runner import scratch_folder

GROUP_BYTES = 16_000_000
log = logging.getLogger(__name__)


def copy(job: Job, sources: list[Archived], into: Archive) -> Counter[date]:
    """Returns how many of each source day's messages have a readable time."""
    dated_by_day: Counter[date] = Counter()
    for group in _groups(sources):
        for batch in objects.read(clients.store(job.target), group):
            days, dated = job.decoder.days(batch, group[0].day)
            into.write(batch, days, dated, group[0].origin)
            dated_by_day[group[0].day] += int(dated.sum())
    return dated_by_day


def _groups(sources: list[Archived]) -> list[list[Archived]]:
    alike = defaultdict(list)
    for item in sources:
        alike[item.day, item.origin].append(item)
    return [group for items in alike.values() for group in objects.grouped(items, GROUP_BYTES)]


def strays(job: Job, catalog: Catalog) -> list[Archived]:
    """Messages that an earlier reading of the time left undated, and any written into a retired epoch."""
    earlier = {f"{job.epoch}/undated/{rule}" for rule in catalog.rules if rule != job.archive.rule}
    return [item for folder in (*earlier, *catalog.retired) for item in job.archive.counted(folder)]


def gather_strays(job: Job) -> None:
    found = strays(job, Catalog.read(clients.store(job.target)))
    if found:
        log.info("Refiling %s archive objects that were filed under an earlier spec.", f"{len(found):,}")
    for group in _groups(found):
        with suppress(FileNotFoundError):  # Another process has moved one, and moves the rest.
            copy(job, group, job.archive)
            for item in group:
                clients.store(job.target).delete(item.name)


@contextmanager
def previewed(job: Job, catalog: Catalog) -> Iterator[dict[date, list[Archived]]]:
    """The objects that gathering the strays would add to each day, made in a scratch folder."""
    with scratch_folder(clients.store(job.target)) as folder:
        scratch = replace(job.archive, epoch=folder)
        copy(job, strays(job, catalog), scratch)
        yield scratch.days()
