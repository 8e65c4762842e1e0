"""Keeping the days that an earlier release published from becoming pending, unless their rows would now differ."""

from datetime import date

from headrace.decode import sameness
from headrace.messages import LOADED_ID, RECORD_SUFFIX
from headrace.plan.job import Job
from headrace.tables import view
from headrace.tables.definitions import FORMAT_VERSION, Tables, among, listed


def recognise_earlier_runs(job: Job) -> None:
    """Give the plan's fingerprint to the runs that an earlier release made with this very plan."""
    former = job.plan.former_fingerprint(job.epoch, job.target.is_local)
    if former in (None, job.fingerprint):
        return
    warehouse = job.tables.warehouse
    runs, earlier = warehouse.ref(job.tables.runs), f"plan = @former AND format_version < {FORMAT_VERSION}"
    if len(
        warehouse.query(f"SELECT 1 AS found FROM {runs} WHERE {earlier} AND is_current LIMIT 1", {"former": former})
    ):
        update = f"UPDATE {runs} SET plan = @plan WHERE {earlier} AND NOT {among(_days_that_differ(job.tables))}"
        warehouse.transact([update], {"former": former, "plan": job.fingerprint}, "TRUE")


def _days_that_differ(tables: Tables) -> list[date]:
    """Those with a row that loses to another day's, or with a duplicate that may be a repeat and so an event."""
    ref = tables.warehouse.ref
    if tables.spans_days:
        doubled = f"""(SELECT {listed(view.ranking_columns(tables))} FROM {ref(tables.daily)} AS _headrace_row
            WHERE _key IN (SELECT _key FROM {ref(tables.daily)} AS _headrace_each GROUP BY _key HAVING COUNT(*) > 1))"""
        days = view.beaten(tables, doubled, ["event_date"])
    elif tables.spec.keeps_repeats:
        repeat = f"REGEXP_CONTAINS(message_id, '^{LOADED_ID}|{RECORD_SUFFIX}')"
        condition = repeat if sameness.has_own_time(tables.spec) else "TRUE"
        days = f"SELECT event_date FROM {ref(tables.duplicates)} WHERE elsewhere IS NOT TRUE AND {condition}"
        # Format 1 only counted its duplicates.
        loaded = "loads != '[]'" if sameness.has_own_time(tables.spec) else "TRUE"
        counted = f"is_current AND format_version = 1 AND duplicates > 0 AND {loaded}"
        days += f" UNION ALL SELECT event_date FROM {ref(tables.runs)} WHERE {counted}"
    else:
        return []
    found = tables.warehouse.query(f"SELECT DISTINCT event_date FROM ({days}) AS _headrace_day")
    return list(found["event_date"].to_pylist())
