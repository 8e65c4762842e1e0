"""`moves_events`: a record with a readable time changes day only in `replay --all`."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date

import numpy as np
import pyarrow.compute as pc

from headrace.archive import filings
from headrace.archive.objects import Archived, Damaged
from headrace.decode.results import Decoded, Placed
from headrace.plan.job import Job
from headrace.replay.rebuild import refiling
from headrace.replay.runs import history
from headrace.replay.runs.record import Finding
from headrace.tables.migration import NeedsRebuild
from headrace.target import Target

MOVES_EVENTS = "moves_events"


def misfiled(day: date, owned: np.ndarray, records: Placed | Decoded) -> np.ndarray:
    """Which of the records that are filed under this day belong to another.

    One that has merely lost its time stays where it is, as a rejection. Otherwise a faulty transform could empty every
    day without failing a check.
    """
    return owned & records.settled & pc.not_equal(records.days, day).to_numpy(zero_copy_only=False)


def any_among(job: Job, items: Iterable[Archived]) -> bool:
    """Whether the plan puts any record of these objects on another day. Only the times are read."""
    for group in refiling.groups(items):
        with suppress(Damaged, FileNotFoundError):  # The rebuild of the day finds either.
            for batch, placed in refiling.placed(job, group):
                if misfiled(group[0].day, filings.owned(batch, placed.parents), placed).any():
                    return True
    return False


def refuse_any(job: Job) -> None:
    """Raises NeedsRebuild if the plan puts any archived record on another day.

    The archive is searched only if there is a reason to, and not on a day that has published as it is under this rule.
    """
    rule = job.plan.time_rule
    held = any(check.name == MOVES_EVENTS for run in history.held(job.tables).values() for check in run.failed)
    if held or set(job.rules) != {rule}:
        judged = {day: (run.time_rule, run.archive_fingerprint) for day, run in history.published(job.tables).items()}
        days = [each for day, each in job.archive.days().items() if held or judged.get(day) != (rule, each.fingerprint)]
        if any_among(job, (item for sources in days for item in sources.objects)):
            command = job.target.command("replay --all")
            raise NeedsRebuild(f"The spec now puts some events on other days. Undo that, or move them first: {command}")


def finding(target: Target) -> Finding:
    text = "the spec now puts some of this day's events on other days. Undo that change, or move them: "
    return Finding(MOVES_EVENTS, False, text + target.command("replay --all"), forceable=False)
