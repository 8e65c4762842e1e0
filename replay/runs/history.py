"""Reading `<name>_runs`."""

import json
from collections.abc import Collection
from datetime import date
from typing import Any

from headrace.replay.runs.record import AMENDED, Finding, Run, rows_version
from headrace.tables.definitions import COUNTS, Tables, among


def _read(tables: Tables, rest: str, parameters: dict[str, Any]) -> list[Run]:
    rows = tables.warehouse.query(
        f"SELECT * FROM {tables.warehouse.ref(tables.runs)} WHERE epoch = @epoch {rest}",
        {"epoch": tables.epoch, **parameters},
    )
    return [
        Run(
            run_id=row["run_id"],
            day=row["event_date"],
            started_at=row["started_at"],
            finished_at=row["finished_at"],
            plan=row["plan"],
            generation=row.get("generation"),
            time_rule=row.get("time_rule"),
            archive_fingerprint=row["archive_fingerprint"],
            objects=row["objects"],
            manifest=row.get("manifest"),
            loads=json.loads(row["loads"]),
            counts={name: row[name] for name in COUNTS},
            checks=[Finding(**check) for check in json.loads(row["checks"])],
            action=row.get("action") or "rebuild",
            rows_version=row.get("rows_version") or rows_version(row["archive_fingerprint"], row["plan"]),
            looked_back=row.get("looked_back"),
            sealed=bool(row.get("sealed")),
            loser_returns=bool(row.get("loser_returns")),
            empty_values=row.get("empty_values"),
            unnamed_fields=row.get("unnamed_fields"),
            status=row["status"],
        )
        for row in rows.to_pylist()
    ]


def published(tables: Tables, days: Collection[date] | None = None) -> dict[date, Run]:
    """The run whose rows each day, or each of these, now holds."""
    chosen = "TRUE" if days is None else among(days)
    return {run.day: run for run in _read(tables, f"AND is_current AND {chosen}", {})}


def held(tables: Tables) -> dict[date, Run]:
    """The days whose last run was held."""
    # Format 1 has no `action`, so the runs that judged nothing are told by their ids.
    last = f"AND NOT STARTS_WITH(run_id, '{AMENDED}') "
    last += "QUALIFY ROW_NUMBER() OVER (PARTITION BY event_date ORDER BY finished_at DESC) = 1 AND status = 'held'"
    return {run.day: run for run in _read(tables, last, {})}


def latest(tables: Tables, most: int) -> list[Run]:
    """The newest comes first."""
    return _read(tables, f"ORDER BY finished_at DESC LIMIT {int(most)}", {})


def undisturbed(tables: Tables, command: str) -> str:
    """A condition that holds until a command other than this one publishes. Its runs have `command` in their ids."""
    count = (
        f"SELECT COUNT(*) FROM {tables.warehouse.ref(tables.runs)} "
        f"WHERE epoch = '{tables.epoch}' AND status = 'published' AND STRPOS(run_id, '{command}') = 0"
    )
    return f"({count}) = {tables.warehouse.query(count).column(0)[0].as_py()}"


def erasures_begun(tables: Tables) -> int:
    found = tables.warehouse.query(f"SELECT MAX(erasures) AS n FROM {tables.warehouse.ref(tables.lock)}")
    return found["n"][0].as_py() or 0


def altered(tables: Tables) -> dict[date, int]:
    """The published days in which `_daily` does not have as many rows as their run wrote, and how many it has."""
    ref = tables.warehouse.ref
    found = tables.warehouse.query(
        f"""SELECT _run.event_date, COALESCE(_day.n, 0) AS n FROM {ref(tables.runs)} AS _run
            LEFT JOIN (SELECT event_date, COUNT(*) AS n FROM {ref(tables.daily)} GROUP BY event_date) AS _day
              ON _day.event_date = _run.event_date
            WHERE _run.epoch = @epoch AND _run.is_current AND _run.kept != COALESCE(_day.n, 0)""",
        {"epoch": tables.epoch},
    )
    return {row["event_date"]: row["n"] for row in found.to_pylist()}


def streamed(tables: Tables) -> set[date]:
    """The days that have rows in `_live`."""
    sql = f"SELECT DISTINCT event_date FROM {tables.warehouse.ref(tables.live)} WHERE _epoch = @epoch"
    return set(tables.warehouse.query(sql, {"epoch": tables.epoch})["event_date"].to_pylist())
