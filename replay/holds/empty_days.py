"""The holds on a day that has no messages, or would have no rows."""

from collections.abc import Iterator
from datetime import date

from headrace.display import counted
from headrace.plan.job import Job
from headrace.replay.holds.losses import UNDO, Loss
from headrace.replay.rebuild.candidate import Candidate
from headrace.replay.runs.record import Finding
from headrace.tables.definitions import Tables


def visible_rows(tables: Tables, day: date) -> int:
    """The rows are counted in the view itself, since it may have been made from an earlier spec."""
    sql = f"SELECT COUNT(*) AS n FROM {tables.warehouse.ref(tables.view)} WHERE event_date = @day"
    return tables.warehouse.query(sql, {"day": day})["n"][0].as_py()


def empty_archive(job: Job, day: date, rows: int, loss: Loss | None, switching: bool = False) -> Finding:
    """`rows` is how many the day has all the same. `switching` says that the spec needs `replay --all`."""
    text = "the archive has no messages for this day"
    text += f", which has {counted(rows, 'row')}" if rows else ""
    text += f", since {loss.finding(job, None, switching=switching).finding}" if loss else ""
    if rows and loss:
        text += f" If they are gone for good, {UNDO * switching}seal the day, which keeps its rows without raw data: "
        text += job.target.command(f"replay --date {day} --force")
    elif rows and job.archive.sources(day).set_aside and not switching:
        drop, keep = (job.target.command(f"replay --date {day} --{flag}") for flag in ("force", "withdraw-replacement"))
        text += f", since the files that replace its loads have none. To drop the rows: {drop}. To keep them: {keep}"
    return Finding("empty_archive", False, text, forceable=False)


def all_rows_lost(rows: int, cause: str) -> Finding:
    return Finding("all_rows_lost", False, f"the day would lose all its {rows:,} rows: {cause}", forceable=False)


def of_an_empty_day(candidate: Candidate, loaded: bool) -> Iterator[Finding]:
    """The checks that need no setting, and that only a day with no rows can fail."""
    counts = candidate.counts
    if not (counts["kept"] or counts["duplicates"]):
        cause = (
            f"of {counts['raw']:,} messages, {counts['rejected']:,} are rejected and {counts['filtered']:,} filtered"
        )
        # In a new epoch the rows may have moved to another day, which is known only once every day has been built.
        if not candidate.tables.suffix and (rows := visible_rows(candidate.tables, candidate.day)):
            if not candidate.lost_rows_to_other_days():
                yield all_rows_lost(rows, cause)
        elif loaded and counts["rejected"]:
            yield Finding("nothing_kept", False, cause)
