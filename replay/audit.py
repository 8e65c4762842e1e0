"""`audit`: build a day from the archive, publish nothing, and compare it with what readers see."""

from datetime import date
from typing import Any

from headrace.archive.catalog import Catalog
from headrace.errors import HeadraceError
from headrace.job import Job
from headrace.replay import refiling, runs
from headrace.replay.rebuild import candidate as candidates
from headrace.replay.rebuild import compare
from headrace.replay.stage.runner import Runner

KINDS = ("missing", "extra", "different")


def audit(job: Job, catalog: Catalog, day: date, runner: Runner) -> dict[str, Any]:
    tables, objects = job.tables, job.archive.day(day)
    with refiling.previewed(job, catalog) as added, runner.staged(job, {day: objects + added.get(day, [])}) as staged:
        if staged[day].moved:
            return audit(job, catalog, day, runner)
        if staged[day].damage:
            raise DoesNotAddUp("\n".join(staged[day].damage))
        with candidates.build(tables, day, staged[day]) as candidate:
            stored = [f"({tables.current(tables.row_schema.names)})"]
            # A fresh copy in `_live` hides a row that is gone from `_daily`, but only until `_live` is tidied.
            if runs.is_current(runs.published(tables).get(day), objects, job):
                stored.append(tables.warehouse.ref(tables.daily))
            result = {"date": day, **candidate.counts, **compare.differences(candidate, stored, KINDS)}
    return result | {"still_arriving": job.archive.day(day) != objects}


class DoesNotAddUp(HeadraceError):
    exit_status = 3
