"""Ranking a day's winners against the copies of the same events on other days.

`_daily` and `__beaten` together hold the winners of each day, and `_daily` holds the best of those for each key. Each
transaction keeps that true, so the result does not depend on the order in which days publish.
"""

from dataclasses import dataclass, field
from datetime import date

from headrace.replay.rebuild.ranking import Ranked
from headrace.replay.rebuild.work_tables import WorkTables
from headrace.replay.runs.committing import recording_beaten
from headrace.tables import view
from headrace.tables.definitions import DUPLICATES_SCHEMA, Tables, among, listed


@dataclass(frozen=True)
class Contest:
    tables: Tables
    day: date
    #: A subquery of the other days' rows that have one of this day's keys, as they are whenever it runs.
    rivals: str
    #: A table of those rows as they were found, with this day's rows for the same keys. None if there were none.
    copies: str | None = None
    #: How many of those each day has, and how many of them lose.
    shared: dict[date, int] = field(default_factory=dict)
    lost: dict[date, int] = field(default_factory=dict)

    def losers(self, condition: str) -> str:
        """A subquery of the losing rows that meet this condition."""
        every = view.beaten(self.tables, str(self.copies), self.tables.row_schema.names)
        return f"(SELECT * FROM ({every}) AS _headrace_loser WHERE {condition})"

    @property
    def days_beaten(self) -> dict[date, int]:
        return {day: count for day, count in self.lost.items() if day != self.day}

    def still_stands(self) -> str:
        """A condition that the other days have exactly the rivals that were found."""
        count = sum(self.shared.values()) - self.shared.get(self.day, 0)
        counting = f"(SELECT COUNT(*) FROM {self.rivals} AS _headrace_rival) = {count}"
        if not self.copies:
            return counting
        names = listed(view.ranking_columns(self.tables))
        new = f"SELECT {names} FROM {self.rivals} AS _headrace_rival EXCEPT DISTINCT SELECT {names} FROM {self.copies}"
        return f"{counting} AND (SELECT COUNT(*) FROM ({new}) AS _headrace_new) = 0"

    def statements(self) -> list[str]:
        """The DML by which the other days' rows that lose become duplicates there."""
        if not self.days_beaten:
            return []
        tables, ref, days = self.tables, self.tables.warehouse.ref, among(self.days_beaten)
        losers, names = self.losers(days), listed(tables.row_schema.names)
        duplicates = as_duplicates(losers)
        return [
            f"INSERT INTO {ref(tables.beaten)} ({names}) SELECT {names} FROM {losers} AS _headrace_row",
            f"INSERT INTO {ref(tables.duplicates)} ({listed(DUPLICATES_SCHEMA.names)}) {duplicates}",
            f"DELETE FROM {ref(tables.daily)} AS _headrace_row WHERE {days} AND {view.is_among(losers)}",
            *recording_beaten(tables, self.days_beaten),
        ]


class Foreseen:
    """The rows that a dry run would have published so far, which its later days have to meet."""

    def __init__(self, work: WorkTables) -> None:
        self._work, self._names = work, listed(work.tables.row_schema.names)
        self._days: list[date] = []
        self._table = ""

    def add(self, day: date, rows: str) -> None:
        selected = f"SELECT {self._names} FROM {rows} AS _headrace_row"
        if self._table:
            self._work.tables.warehouse.query(f"INSERT INTO {self._table} ({self._names}) {selected}")
        else:
            self._table = self._work.saved("foreseen", selected)
        self._days.append(day)

    @property
    def daily(self) -> str:
        """A subquery that stands in for `_daily`, or nothing until a day has been added."""
        stored = self._work.tables.warehouse.ref(self._work.tables.daily)
        others = f"SELECT {self._names} FROM {stored} AS _headrace_row WHERE NOT {among(self._days)}"
        return self._table and f"({others} UNION ALL SELECT {self._names} FROM {self._table} AS _headrace_row)"


def as_duplicates(rows: str) -> str:
    return f"""SELECT event_date, _message_id AS message_id, _publish_time AS publish_time, FALSE AS elsewhere
        FROM {rows} AS _headrace_row"""


def contest(work: WorkTables, day: date, ranked: Ranked, stand_in: str = "") -> Contest:
    """`stand_in` is a subquery to search in place of `_daily`. Nothing is known beforehand of the keys in it."""
    tables, names = work.tables, listed(work.tables.row_schema.names)
    others = stand_in or tables.warehouse.ref(tables.daily)
    keys = f"SELECT _key FROM {ranked.copies} AS _headrace_copy"
    rivals = f"(SELECT * FROM {others} AS _headrace_row WHERE event_date != DATE '{day}' AND _key IN ({keys}))"
    # Nearly always there are none, and finding that out reads only the keys.
    shared = _count_by_day(tables, rivals) if stand_in or ranked.may_share_keys else {}
    if not shared:
        return Contest(tables, day, rivals)
    theirs = work.saved("theirs", f"SELECT {names} FROM {rivals} AS _headrace_row WHERE {among(shared)}")
    copies = work.saved(
        "shared",
        f"SELECT {names} FROM {theirs} AS _headrace_row UNION ALL SELECT {names} FROM {ranked.rows} AS _headrace_row "
        f"WHERE _key IN (SELECT _key FROM {theirs} AS _headrace_rival)",
    )
    lost = _count_by_day(tables, f"({view.beaten(tables, copies, ['event_date'])})")
    return Contest(tables, day, rivals, copies, _count_by_day(tables, copies), lost)


def _count_by_day(tables: Tables, rows: str) -> dict[date, int]:
    found = tables.warehouse.query(f"SELECT event_date, COUNT(*) AS n FROM {rows} AS _headrace_row GROUP BY event_date")
    return {row["event_date"]: row["n"] for row in found.to_pylist()}
