"""Loading a file again gives the archive back what it has lost of that file, and changes nothing else."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from headrace.archive.epoch import Archive
from headrace.archive.objects import Archived
from headrace.archive.sources import Sources
from headrace.plan.job import Job
from headrace.replay.runs import history
from headrace.replay.runs.record import Run


class Published:
    """The published runs as they were when the command began."""

    def __init__(self, runs: Mapping[date, Run]) -> None:
        self.sealed = {day: run for day, run in runs.items() if run.sealed}
        #: By a file's SHA-256, the runs that need its objects.
        self.by_file: dict[str, list[Run]] = defaultdict(list)
        for run in (run for run in runs.values() if not run.sealed):
            for load in run.loads:
                self.by_file[load["sha256"]].append(run)


def days_that_lost(archive: Archive, load_id: str, published: Published) -> frozenset[date]:
    """The days that have lost objects of this load, or may have, if their run is too old to have a manifest."""
    record = archive.loads.record(load_id)
    runs = {run.day: run for run in published.by_file[record.sha256] if record.summary in run.loads}
    return frozenset(
        day
        for day, sources in archive.sources_of(runs).items()
        if sources.fingerprint != runs[day].archive_fingerprint and load_id not in sources.set_aside
        if not runs[day].manifest or _lost(archive, load_id, day, sources, runs[day])
    )


def make_up_for_lost(job: Job, load_id: str, written: list[Archived]) -> None:
    """A load that is written again takes the place of its objects that were lost, whatever their names were."""
    archive, published = job.archive, history.published(job.tables) if written else {}
    days = archive.sources_of({item.day for item in written})
    lost = (item for day, sources in days.items() for item in _lost(archive, load_id, day, sources, published.get(day)))
    archive.ledger.leave_receipts(lost, written)


def _lost(archive: Archive, load_id: str, day: date, sources: Sources, run: Run | None) -> list[Archived]:
    manifest = archive.ledger.manifest(run.manifest) if run and run.manifest else None
    lost = archive.lost(day, manifest or set(), replace(sources, set_aside=frozenset()))
    return [item for item in lost if item.origin == load_id]
