"""The one transaction in which days change and their runs are recorded."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any

import pyarrow as pa

from headrace.errors import Conflict
from headrace.replay.runs.record import AMENDED, BEHIND, Run
from headrace.services.warehouse import Parameters
from headrace.tables import view
from headrace.tables.definitions import FORMAT_VERSION, RUNS_SCHEMA, Tables, among, listed

#: What `_state` gives, in SQL. A run is copied when it is amended, so the one note that can be added to it counts too.
_STATE = "CONCAT(run_id, IF(loser_returns, '!', ''))"
#: Each run, with the day's published run that it is to follow.
Successions = Sequence[tuple[Run, Run | None]]


def commit(tables: Tables, run: Run, previous: Run | None, statements: list[str], only_if: str = "TRUE") -> None:
    """Store the run with these statements, if the day's published run is still `previous`. Else raise Conflict."""
    runs, values = tables.warehouse.ref(tables.runs), _values(tables, run)
    insertion = f"INSERT INTO {runs} ({', '.join(values)}) VALUES ({', '.join(f'@{name}' for name in values)})"
    current = f"SELECT COALESCE(MAX({_STATE}), '') FROM {runs} WHERE {_current([run.day])}"
    if run.status != "published":  # It leaves the current run as it is, so that does not show a commit sent twice.
        only_if += f" AND (SELECT COUNT(*) FROM {runs} WHERE run_id = @run_id) = 0"
    parameters = {**values, "previous": _state(previous)}
    _transact(tables, [(run, previous)], statements, insertion, parameters, f"({current}) = @previous AND {only_if}")


def as_table(tables: Tables, successions: Successions) -> pa.Table:
    """The runs in the form in which `commit_staged` wants them staged."""
    rows = [_values(tables, run) | {"previous": _state(previous)} for run, previous in successions]
    return pa.Table.from_pylist(rows, RUNS_SCHEMA.append(pa.field("previous", pa.string())))


def commit_staged(tables: Tables, successions: Successions, staged: str, statements: list[str], only_if: str) -> None:
    """The same as `commit`, for several runs that publish. Together they could be too long for a statement."""
    runs, names = tables.warehouse.ref(tables.runs), ", ".join(RUNS_SCHEMA.names)
    current = f"SELECT event_date, {_STATE} AS state FROM {runs} WHERE {_current(run.day for run, _ in successions)}"
    overtaken = f"""SELECT COUNT(*) FROM {staged} AS _new LEFT JOIN ({current}) AS _old
        ON _old.event_date = _new.event_date WHERE COALESCE(_old.state, '') != _new.previous"""
    insertion = f"INSERT INTO {runs} ({names}) SELECT {names} FROM {staged}"
    _transact(tables, successions, statements, insertion, {"epoch": tables.epoch}, f"({overtaken}) = 0 AND {only_if}")


def _transact(
    tables: Tables, successions: Successions, statements: list[str], insertion: str, values: Parameters, only_if: str
) -> None:
    runs, lock, first = tables.warehouse.ref(tables.runs), tables.warehouse.ref(tables.lock), successions[0][0]
    if first.status == "published":
        retiring = f"UPDATE {runs} SET is_current = FALSE WHERE {_current(run.day for run, _ in successions)}"
        statements = [retiring, *statements]
        replaces_rows = any(previous and run.action not in ("reports", "beaten") for run, previous in successions)
        if replaces_rows and tables.spans_days:
            statements.append(_noting_returns(tables))
    no_erasure = "" if first.erasures_seen is None else f" AND COALESCE(erasures, 0) = {first.erasures_seen}"
    try:
        tables.warehouse.transact(
            [f"UPDATE {lock} SET commits = commits + 1 WHERE TRUE", *statements, insertion],
            values,
            only_if=f"(SELECT COUNT(*) FROM {lock} WHERE epoch = @epoch{no_erasure}) > 0 AND {only_if}",
        )
    except Conflict:
        # A commit whose reply was lost is sent again, and then meets its own result.
        stored = f"SELECT 1 AS found FROM {runs} WHERE run_id = @run_id"
        if not len(tables.warehouse.query(stored, {"run_id": first.run_id})):
            raise


def _current(days: Iterable[date]) -> str:
    return f"epoch = @epoch AND is_current AND {among(days)}"


def _state(run: Run | None) -> str:
    return run.run_id + "!" * run.loser_returns if run else ""


def recording_beaten(tables: Tables, rows_lost: Mapping[date, int]) -> list[str]:
    """DML for `commit` that gives other days a run in which this many of their rows are duplicates."""
    runs, current = tables.warehouse.ref(tables.runs), _current(rows_lost)
    count = "CASE event_date " + "".join(f"WHEN DATE '{day}' THEN {n} " for day, n in rows_lost.items()) + "END"
    prefix = f"CONCAT('{AMENDED}', @run_id)"
    changes = {
        "run_id": f"CONCAT({prefix}, '.', CAST(event_date AS STRING))",
        "action": "'beaten'",
        "finished_at": "@finished_at",
        "kept": f"kept - {count}",
        "duplicates": f"duplicates + {count}",
        "rows_version": "@run_id",
        "looked_back": f"'{BEHIND}'" if tables.spec.reports else "looked_back",
    }
    values = ", ".join(changes.get(name, name) for name in RUNS_SCHEMA.names)
    return [
        f"INSERT INTO {runs} ({', '.join(RUNS_SCHEMA.names)}) SELECT {values} FROM {runs} WHERE {current}",
        f"UPDATE {runs} SET is_current = FALSE WHERE {current} AND NOT STARTS_WITH(run_id, {prefix})",
    ]


def _noting_returns(tables: Tables) -> str:
    """DML that makes a day pending if no published row beats one of its beaten rows any more."""
    ref, names = tables.warehouse.ref, listed(view.ranking_columns(tables))
    rivals = f"""(SELECT {names}, TRUE AS _headrace_beaten FROM {ref(tables.beaten)} AS _headrace_row
        UNION ALL SELECT {names}, FALSE FROM {ref(tables.daily)} AS _headrace_row
        WHERE _key IN (SELECT _key FROM {ref(tables.beaten)} AS _headrace_loser))"""
    best = view.winners(tables, rivals, ["event_date", "_headrace_beaten"], across_days=True)
    return (
        f"UPDATE {ref(tables.runs)} SET loser_returns = TRUE WHERE epoch = @epoch AND is_current "
        f"AND event_date IN (SELECT event_date FROM ({best}) AS _headrace_best WHERE _headrace_beaten)"
    )


def _values(tables: Tables, run: Run) -> dict[str, Any]:
    return {
        "run_id": run.run_id,
        "event_date": run.day,
        "status": run.status,
        "is_current": run.status == "published",
        "started_at": run.started_at,
        "finished_at": datetime.now(UTC),
        **run.counts,
        "checks": json.dumps([vars(check) for check in run.checks]),
        "loads": json.dumps(run.loads),
        "objects": run.objects,
        "manifest": run.manifest,
        "archive_fingerprint": run.archive_fingerprint,
        "plan": run.plan,
        "epoch": tables.epoch,
        "format_version": FORMAT_VERSION,
        "generation": run.generation,
        "time_rule": run.time_rule,
        "action": run.action,
        "rows_version": run.rows_version,
        "looked_back": run.looked_back,
        "sealed": run.sealed,
        "empty_values": run.empty_values,
        "unnamed_fields": run.unnamed_fields,
        "loser_returns": run.loser_returns,
    }
