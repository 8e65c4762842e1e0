"""`load --replace` only asks for loads to be set aside. Until a run publishes without them, that can be withdrawn."""

from collections.abc import Iterable
from datetime import date

from headrace.archive.epoch import Archive
from headrace.archive.loads import LoadRecord, Loads
from headrace.archive.sources import Sources
from headrace.replay.runs.record import Run


def dropped_loads(loads: Loads, sources: Sources, published: Run | None) -> dict[str, LoadRecord]:
    """The loads that the published run counted and that have since been set aside."""
    if not (published and published.loads):
        return {}
    records = {load_id: loads.record(load_id) for load_id in sorted(sources.set_aside)}
    return {load_id: record for load_id, record in records.items() if record.summary in published.loads}


def withdraw(archive: Archive, day: date, published: Run | None) -> list[LoadRecord] | None:
    """Undo the day's requests that its published run has not seen. Returns the loads that they had brought in.

    Returns None if there is no such request.
    """
    loads, sources = archive.loads, archive.sources(day)
    dropped = dropped_loads(loads, sources, published)
    if not (published and dropped):
        return None

    def unpublished(load_ids: Iterable[str]) -> set[str]:
        return {each for each in load_ids if loads.finished(each) and loads.record(each).summary not in published.loads}

    leaving: set[str] = set()
    set_aside_before: frozenset[str] = frozenset()
    for request in reversed(archive.replacements(day)):
        if unpublished(request.replaced) == request.replaced:
            set_aside_before = request.replaced
            break
        # A request of version 1 does not say which loads it brought in.
        leaving |= unpublished(request.replacing if request.version > 1 else sources.loads)
    archive.swap_loads(day, leaving, sources.set_aside - set_aside_before - leaving)
    return loads.records(leaving)
