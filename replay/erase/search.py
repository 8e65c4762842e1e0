"""Reading the whole archive for `erase`, as a batch job that leaves a checkpoint after each bundle.

The job only rules out the objects and delivered files that have no record of the subjects, of any time. That stays true
when an erasure is run again later. `removal.py` looks at the few that are left, and changes them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import msgspec

from headrace.archive import erasures, objects, searches
from headrace.archive.loads import LoadRecord
from headrace.archive.objects import Archived
from headrace.archive.scratch import Scratch, scratch_folder
from headrace.decode.erasing import Eraser
from headrace.decode.subjects import Erasure
from headrace.plan.identity import short_hash
from headrace.plan.job import Job
from headrace.replay.erase import removal
from headrace.replay.erase.delivered_files import holds_erased
from headrace.replay.stage import steps
from headrace.replay.stage.runner import Runner

GRAPH = "headrace.replay.erase.search:search"


@dataclass(frozen=True)
class _Task:
    #: As JSON. A dry run has not recorded it.
    erasure: str
    checkpoints: str
    #: The ids of each delivered file's loads.
    files: dict[str, list[str]]


def ruled_out(
    job: Job,
    erasure: Erasure,
    items: Sequence[Archived],
    files: Mapping[str, Mapping[str, LoadRecord]],
    runner: Runner,
    dry_run: bool,
    on_share: Callable[[float], object],
) -> set[str]:
    """The names of those objects and files that need no further look."""
    store = job.archive.store
    hashes = erasures.in_force(store, erasure).hashes
    sought = sorted((column, digest.hex()) for (column, _), digests in hashes.items() for digest in digests)
    kept = searches.folder_of(short_hash([job.fingerprint, job.spec.subject, sought]))
    known = searches.clean(store, kept)
    delivered = [Archived(name, size) for name, size in searches.file_sizes(store).items() if name in files]
    left = [item for item in (*items, *delivered) if item.name not in known]
    groups = objects.grouped(left, steps.BUNDLE_BYTES)
    if len(groups) < 2 and runner.is_plain:  # One bundle leaves nothing to share out.
        return known
    bundles = [steps.Bundle(number, tuple(group)) for number, group in enumerate(groups)]
    with scratch_folder(store) as scratch:
        folder = scratch.path("checkpoints") if dry_run else kept
        task = _Task(erasure.model_dump_json(), folder, {name: [*loads] for name, loads in files.items()})
        scratch.write("task.json", msgspec.json.encode(task))
        earlier = searches.count(store, folder)
        runner.run(
            "erase",
            GRAPH,
            job,
            bundles,
            scratch,
            lambda: on_share((searches.count(store, folder) - earlier) / len(groups)),
        )
        return known | searches.clean(store, folder)


def search(bundle: steps.Bundle, job: Job, folder: str) -> None:
    task, eraser = _prepared(job, folder)
    found = removal.find(job, eraser, [item for item in bundle.objects if item.name not in task.files])
    clean = [item.name for item in found.clean]
    for name in (item.name for item in bundle.objects if item.name in task.files):
        if not any(holds_erased(job, eraser, record) for record in job.archive.loads.records(task.files[name])):
            clean.append(name)
    searches.note_clean(job.archive.store, task.checkpoints, clean)


@lru_cache(maxsize=1)
def _prepared(job: Job, folder: str) -> tuple[_Task, Eraser]:
    task = msgspec.json.decode(Scratch(job.archive.store, folder).read("task.json"), type=_Task)
    subjects = erasures.in_force(job.archive.store, Erasure.model_validate_json(task.erasure))
    return task, replace(job.eraser(), subjects=subjects, of_any_time=True)
