"""Merging days' small archive objects, several groups at a time. No day becomes pending by it.

A merged object is stored before its sources are deleted. A kill in between leaves their messages in the archive twice,
so the day is pending, and its rebuild counts them once.
"""

from collections.abc import Iterable

from headrace.archive import erasures
from headrace.archive.sources import Sources
from headrace.plan.job import Job
from headrace.replay.erase import removal
from headrace.services.storage import concurrently

MERGES_AT_ONCE = 4


def merge_small_objects(job: Job, days: Iterable[Sources]) -> int:
    """Returns how many objects went into larger ones."""
    archive, count = job.archive, 0
    if not (groups := [group for sources in days for group in archive.to_merge(sources)]):
        return 0
    earlier, erasing = erasures.recorded(archive.store), erasures.unfinished_since(archive.store)
    with concurrently.under_way(archive.merge, groups, MERGES_AT_ONCE) as results:
        for group, merged in zip(groups, results, strict=True):
            if merged is None:
                continue
            count += len(group)
            # An erasure may have searched the archive between the merge's reading and its writing.
            overlapped = erasing or erasures.recorded(archive.store) != earlier
            if overlapped and (found := removal.find(job, job.eraser(), [merged])).objects:
                removal.remove(job, found)
    return count
