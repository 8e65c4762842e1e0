"""Checking a day's sources against the records of its runs.

A rebuild and a comparison that start from the same wrong sources agree with each other. So this asks, without using
the rebuild's own checks, whether the sources are what the earlier runs and the operator's requests lead to.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from headrace.archive.catalog import Catalog
from headrace.archive.sources import Sources
from headrace.job import Job
from headrace.replay import runs
from headrace.replay.rebuild.losses import HELD_REPLACEMENT
from headrace.replay.runs import FORCED, Run

Summary = dict[str, str]


def problems(job: Job, day: date, sources: Sources, raw: int) -> Iterator[str]:
    """`raw` is the number of messages that the sources hold."""
    loads = job.archive.loads
    counted = [record.summary for record in loads.records(sources.loads)]
    set_aside = [record.summary for record in loads.records(sources.set_aside)]
    history = runs.of_day(job.tables, day)
    # Whatever came before a forced run has been accepted.
    forced = [place for place, run in enumerate(history) if run.status == "published" and _was_forced(run)]
    accept = f"To accept the day as it is: {job.target.command(f'replay --date {day} --force')}"
    if not sources.objects:
        accept = "--force does not publish a day whose archive is empty."
    yield from _read_twice(job, sources)
    since = history[max(forced, default=0) :]
    # An erasure or an expiry rightly leaves the archive with less than the runs before it saw.
    last_removal = max((place for place, run in enumerate(since) if run.action in ("erasure", "expiry")), default=0)
    counting = [] if any(run.sealed for run in history) else since[last_removal:]
    for problem in {*_shrunk(job, counting, counted, set_aside, raw), *_slipped_through(since, set_aside)}:
        yield f"{problem} {accept}"
    if not forced:
        yield from (f"{problem} {accept}" for problem in _came_back(job, day, sources))


def _was_forced(run: Run) -> bool:
    """Format 1 shows a forced run only by its having published with a failed check."""
    return any(check.name == FORCED for check in run.checks) or (run.generation is None and bool(run.failed))


def _read_twice(job: Job, sources: Sources) -> Iterator[str]:
    readings = Counter(load_id.partition("_r")[0] for load_id in sources.loads)
    for file_id in (file_id for file_id, count in readings.items() if count > 1):
        file = job.archive.loads.record(file_id).file
        yield f"{file} counts twice, read in two ways. Load it again with the right options."


def _shrunk(job: Job, history: list[Run], counted: list[Summary], set_aside: list[Summary], raw: int) -> Iterator[str]:
    for run in history:
        # Under another time rule, messages that had no time may have moved to their own days.
        other_rule = run.time_rule != job.plan.time_rule and run.plan != job.fingerprint
        if run.status != "published" or other_rule or (run.generation or 0) < job.rule_since:
            continue
        for load in (load for load in run.loads if load not in counted + set_aside):
            yield f"The archive has lost the rows of {load['file']}. Load it again with --replace."
        if run.counts["raw"] > raw and all(load in counted for load in run.loads):
            yield f"The archive has shrunk to {raw:,} messages, fewer than were published. Restore it from a backup."


def _slipped_through(history: list[Run], set_aside: list[Summary]) -> Iterator[str]:
    """A replacement that was held must not publish later on the strength of rows that came from elsewhere."""
    published = held = None
    for run in history:
        if run.status == "held":
            held = held or (run if published and any(load not in run.loads for load in published.loads) else None)
            continue
        judged_again = any(check.name == HELD_REPLACEMENT for check in run.checks)
        if published and held and not judged_again and all(load in run.loads for load in held.loads):
            gone = [load["file"] for load in published.loads if load not in run.loads and load in set_aside]
            if gone and run.counts["raw"] > held.counts["raw"]:
                yield (
                    f"A held replacement of {', '.join(gone)} was published along with other rows. "
                    "Load the right files with --replace."
                )
        published, held = run, None


def _came_back(job: Job, day: date, sources: Sources) -> Iterator[str]:
    """A load that was replaced in the last epoch must not count in this one, unless it was asked for again."""
    for epoch in Catalog.read(job.archive.store).retired[-1:]:
        returned = sources.loads & replace(job.archive, epoch=epoch).sources(day).set_aside
        requests = job.archive.replacements(day) if returned else []
        for load_id in returned:
            record, earlier = job.archive.loads.record(load_id), runs.published(replace(job.tables, epoch=epoch))
            # Its rows of another day may have moved here.
            elsewhere = any(record.summary in run.loads for run in earlier.values())
            if not (elsewhere or any(load_id in each.replacing or each.version == 1 for each in requests)):
                yield f"{record.file} was replaced, and counts again. Load the right files with --replace."
