"""Why messages were rejected, in groups of like reasons, commonest first."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from headrace.decode import reason_group
from headrace.services.warehouse import Warehouse

REASONS_READ = 1_000
_ORDER = "n DESC, LENGTH(reason), reason"


def rejection_reasons(warehouse: Warehouse, source: str) -> dict[str, int]:
    """`source` is a table or subquery with the columns of `_rejected`."""
    return _grouped(warehouse.query(f"{_counted(source, 'reason')} ORDER BY {_ORDER} LIMIT {REASONS_READ}").to_pylist())


def reasons_by_day(warehouse: Warehouse, source: str) -> dict[date, dict[str, int]]:
    found = warehouse.query(
        f"""SELECT * FROM ({_counted(source, "event_date, reason")}) AS _reason WHERE TRUE
            QUALIFY ROW_NUMBER() OVER (PARTITION BY event_date ORDER BY {_ORDER}) <= {REASONS_READ} ORDER BY {_ORDER}"""
    )
    days = defaultdict(list)
    for row in found.to_pylist():
        days[row["event_date"]].append(row)
    return {day: _grouped(rows) for day, rows in days.items()}


def _counted(source: str, columns: str) -> str:
    return f"SELECT {columns}, COUNT(*) AS n FROM {source} AS _message WHERE outcome = 'rejected' GROUP BY {columns}"


def _grouped(rows: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    firsts: dict[str, str] = {}
    for row in rows:  # A group is named by its first reason, which has a line number to look at.
        counts[firsts.setdefault(reason_group(row["reason"]), row["reason"])] += row["n"]
    return dict(counts.most_common())
