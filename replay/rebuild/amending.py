"""Publishing a day again as it is stored, with its reports rebuilt, after rows have been taken out of it.

No check judges this, since the rows must go from the reports whatever else is wrong with the day.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

from headrace.errors import Conflict, QueryError
from headrace.plan.identity import short_hash
from headrace.plan.job import Job
from headrace.replay.planning.stamps import Span, Stamps
from headrace.replay.rebuild.candidate import as_stored
from headrace.replay.runs import history
from headrace.replay.runs.committing import commit
from headrace.replay.runs.record import BEHIND, Action, Run

log = logging.getLogger(__name__)


def amend(job: Job, day: date, action: Action, gone: str | None = None, former_reports: Sequence[str] = ()) -> bool:
    """`gone` is a table of records to take out first. The day's rows in `former_reports` go. False after a conflict."""
    tables, published = job.tables, history.published(job.tables)
    previous, emptied = published[day], list(former_reports)
    with suppress(Conflict), as_stored(tables, day, previous.counts) as candidate:
        run: Run = previous.amended(action)
        if gone and candidate.leave_out(gone):
            run = replace(run, counts=candidate.counts, rows_version=short_hash([run.rows_version, run.run_id]))
        if run.plan != job.fingerprint:  # The day now has parts of two plans, and so is pending under either.
            run.plan = f"{run.plan.partition('+')[0]}+"
        run.looked_back = Stamps(published).of(day, Span.of(job.spec))
        for name in job.spec.reports:
            try:
                candidate.add_report(name)
            except QueryError:
                log.warning(
                    "The report %s fails on %s, so its rows of that day are dropped. The day is pending.", name, day
                )
                emptied.append(tables.report(name))
                run.looked_back = BEHIND
        drops = [f"DELETE FROM {tables.warehouse.ref(name)} WHERE event_date = @event_date" for name in emptied]
        commit(tables, run, previous, [*candidate.replacing_statements(run.sealed), *drops])
        return True
    return False
