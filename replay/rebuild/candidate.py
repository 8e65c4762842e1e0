"""A candidate: one day's rows, rejections and reports, built in tables of their own before anything is published."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from headrace import schema, stand_ins
from headrace.decode import reason_group
from headrace.errors import Conflict
from headrace.replay.rebuild import ranking
from headrace.replay.rebuild.losses import Found
from headrace.replay.rebuild.ranking import Ranked
from headrace.replay.rebuild.sealed import with_removed_columns, with_stored
from headrace.replay.rebuild.work_tables import WorkTables, absent_from
from headrace.replay.runs import Run
from headrace.replay.stage.steps import ELSEWHERE_SCHEMA, Staged
from headrace.tables import DUPLICATES_SCHEMA, REJECTED_SCHEMA, Tables, listed
from headrace.warehouse import Warehouse

REASONS_READ = 1_000


def rejection_reasons(warehouse: Warehouse, source: str) -> dict[str, int]:
    """Why the messages in a table or subquery were rejected, commonest first."""
    rows = warehouse.query(
        f"SELECT reason, COUNT(*) AS n FROM {source} AS _message WHERE outcome = 'rejected' "
        f"GROUP BY reason ORDER BY n DESC, LENGTH(reason), reason LIMIT {REASONS_READ}"
    )
    counts: Counter[str] = Counter()
    firsts: dict[str, str] = {}
    for row in rows.to_pylist():  # A group is named by its first reason, which has a line number to look at.
        counts[firsts.setdefault(reason_group(row["reason"]), row["reason"])] += row["n"]
    return dict(counts.most_common())


@contextmanager
def build(
    tables: Tables, day: date, staged: Staged, published: Run | None, ranked: Ranked | None = None
) -> Iterator["Candidate"]:
    """`ranked` is given if the day has been ranked together with others."""
    with as_stored(tables, day, {}) as candidate:
        candidate.fill(staged, published if published and published.sealed else None, ranked)
        yield candidate


@contextmanager
def as_stored(tables: Tables, day: date, counts: dict[str, int]) -> Iterator["Candidate"]:
    """A candidate whose rows are those that the tables already have for the day."""
    with WorkTables(tables) as work:
        yield Candidate(work, day, counts)


class Candidate:
    def __init__(self, work: WorkTables, day: date, counts: dict[str, int]) -> None:
        self.tables = work.tables
        self.day = day
        self.counts = counts
        self._work, self._warehouse = work, work.tables.warehouse
        #: For each published table, the table or subquery that replaces the day in it, and their columns.
        self._replacements: dict[str, tuple[str, list[str]]] = {}

    def fill(self, staged: Staged, sealed: Run | None, ranked: Ranked | None) -> None:
        """`sealed` is the day's published run, if that has sealed it."""
        tables, work, uris = self.tables, self._work, staged.uris["elsewhere"]
        unowned, earlier_losers = work.staged("elsewhere", ELSEWHERE_SCHEMA, uris) if uris else None, None
        if ranked is None:
            copies, away = ranking.staged_sources(work, [staged])
            if sealed:
                copies, away, earlier_losers = with_stored(work, self.day, copies, away)
            ranked = ranking.rank(work, self.day, copies, away)
        #: Each of these is SQL that can follow FROM, as Ranked describes it.
        self.rows, self.rejected, self._messages = ranked.rows, ranked.rejected, ranked.messages
        self._losers, self.counts = ranked.losers, dict(ranked.counts)
        if sealed and earlier_losers:
            self._add_losers(earlier_losers)
            for name in ("raw", "duplicates"):
                self.counts[name] += sealed.counts["duplicates"]
        #: A subquery of the records in the day's messages that only other days own, if there are any.
        self._elsewhere = self._add_losers(unowned) if unowned else None
        unclaimed = None
        if self._elsewhere and tables.spec.message.split:
            moved_away = f"(SELECT * FROM {unowned} AS _unowned WHERE moved_away)"
            unclaimed = f"(SELECT * FROM {self._elsewhere} AS _headrace_record WHERE {absent_from(moved_away)})"
        self.found = Found(self._messages, unclaimed, by_message=bool(tables.spec.message.split))
        if tables.spec.message.split:
            self._losers = f"({self._losers} UNION ALL {self._vanished_records()})"
        self._replacements[tables.duplicates] = self._losers, DUPLICATES_SCHEMA.names
        self._replacements[tables.daily] = self.rows, tables.row_schema.names
        self._replacements[tables.rejected] = self.rejected, REJECTED_SCHEMA.names

    def _add_losers(self, source: str) -> str:
        """Add those of these rows for `__duplicates` whose records the day does not have otherwise, and return them."""
        columns = listed(DUPLICATES_SCHEMA.names)
        added = f"(SELECT DISTINCT {columns} FROM {source} AS _headrace_record WHERE {absent_from(self._messages)})"
        self._losers = f"({self._losers} UNION ALL {added})"
        self._messages = f"({self._messages} UNION ALL (SELECT message_id, publish_time FROM {added} AS _added))"
        return added

    def leave_out(self, records: str) -> bool:
        """Make the stored day without the records in this table, and its counts. False if it has none of them."""
        tables, ref, counts = self.tables, self._warehouse.ref, dict(self.counts)
        kinds = {
            tables.daily: ("'kept'", tables.row_schema.names),
            tables.rejected: ("outcome", REJECTED_SCHEMA.names),
            tables.duplicates: ("IF(elsewhere, NULL, 'duplicates')", DUPLICATES_SCHEMA.names),
        }
        for table, (kind, columns) in kinds.items():
            day = f"FROM {ref(table)} AS _headrace_record WHERE event_date = DATE '{self.day}'"
            stays = absent_from(records, prefix="_" if table == tables.daily else "")
            gone = self._warehouse.query(f"SELECT {kind} AS kind, COUNT(*) AS n {day} AND NOT {stays} GROUP BY 1")
            if len(gone):
                kept = self._work.saved(f"kept{len(self._replacements)}", f"SELECT {listed(columns)} {day} AND {stays}")
                self._replacements[table] = kept, columns
            for row in (row for row in gone.to_pylist() if row["kind"]):
                counts[row["kind"]] -= row["n"]
                counts["raw"] -= row["n"]
        self.counts = counts
        return bool(self._replacements)

    def _vanished_records(self) -> str:
        """A subquery of the streamed rows whose message the day has, but which it no longer splits into that record."""
        live = self._warehouse.ref(self.tables.live)
        return f"""(SELECT DISTINCT *, TRUE AS elsewhere FROM (
            SELECT event_date, _message_id AS message_id, _publish_time AS publish_time FROM {live}
            WHERE event_date = DATE '{self.day}' AND _epoch = '{self.tables.epoch}') AS _headrace_record
            WHERE {absent_from(self._messages)}
              AND NOT {absent_from(self._messages, by_message=True)})"""

    def lost_rows_to_other_days(self) -> bool:
        """Whether any row that readers see on this day has been refiled under another."""
        if not self._elsewhere:
            return False
        shown = self.tables.current(["event_date", "_message_id", "_publish_time"])
        sql = f"""SELECT 1 AS found FROM ({shown}) AS _headrace_row JOIN {self._elsewhere} AS _headrace_record
            ON _headrace_record.message_id = _headrace_row._message_id
              AND _headrace_record.publish_time = _headrace_row._publish_time
            WHERE _headrace_row.event_date = @day LIMIT 1"""
        return len(self._warehouse.query(sql, {"day": self.day})) > 0

    def reasons(self) -> dict[str, int]:
        return rejection_reasons(self._warehouse, self.rejected) if self.counts["rejected"] else {}

    def as_published(self, query: str) -> str:
        """A user's query as a subquery that sees the tables as they would be with this day in them. Needs @run_date."""
        ref, tables = self._warehouse.ref, self.tables
        merged = {table: ref(table) for table in (tables.daily, tables.rejected)} | {
            table: f"(SELECT {listed(columns)} FROM {ref(table)} AS _headrace_old WHERE event_date != @run_date "
            f"UNION ALL SELECT {listed(columns)} FROM {own} AS _headrace_new)"
            for table, (own, columns) in self._replacements.items()
        }
        readable = stand_ins.for_checked_rows(tables, merged[tables.daily], merged[tables.rejected])
        for name in tables.spec.reports:
            if tables.report(name) in merged:
                readable[name] = f"SELECT * FROM {merged[tables.report(name)]} AS _headrace_rows"
        return stand_ins.applied(tables, query, readable)

    def add_report(self, name: str) -> None:
        query = self.as_published(self.tables.spec.report_queries[name])
        given = self._warehouse.query(
            f"SELECT * FROM {query} AS _headrace_report LIMIT 0", {"run_date": self.day}
        ).column_names
        columns = [column for column in given if column.lower() != "event_date"]
        selected = "".join(f"{schema.quoted(column)}, " for column in columns)
        sql = f"SELECT {selected}@run_date AS event_date FROM {query} AS _headrace_report"
        table = self._work.saved(f"report{len(self._replacements)}", sql, {"run_date": self.day})
        self._replacements[self.tables.report(name)] = table, [*columns, "event_date"]

    def replacing_statements(self, sealed: bool = False) -> list[str]:
        """The DML that puts the candidate in place of the day, which it takes as @event_date."""
        ref, daily, replacements = self._warehouse.ref, self.tables.daily, dict(self._replacements)
        if sealed and daily in replacements:
            replacements[daily] = with_removed_columns(self._work, self.day, *replacements[daily])
        return [
            statement
            for table, (own, columns) in replacements.items()
            for statement in (
                f"DELETE FROM {ref(table)} WHERE event_date = @event_date",
                f"INSERT INTO {ref(table)} ({listed(columns)}) SELECT {listed(columns)} FROM {own} AS _headrace_new",
            )
        ]

    def publish(self, run: Run, previous: Run | None) -> None:
        """The day's rows, rejections, reports and run record change together, or Conflict is raised."""
        commit(self.tables, run, previous, self.replacing_statements(run.sealed))
        # While `replay --all` builds, a candidate that was held belongs to the tables that are still in use.
        held = self.tables.held(self.day)
        if not self.tables.suffix and self._warehouse.schema(held) is not None:
            self._warehouse.drop(f"{held}_rejected")
            self._warehouse.drop(held)

    def keep(self) -> str | None:
        """Keep the rows and rejections for inspection until the day publishes, and return the table's name."""
        if self.tables.in_dry_run:
            return None
        name = self.tables.held(self.day)
        self._warehouse.save(name, f"SELECT * FROM {self.rows} AS _headrace_row")
        self._warehouse.save(f"{name}_rejected", f"SELECT * FROM {self.rejected} AS _message")
        return name


_CURRENT_RUN = "event_date = @event_date AND epoch = @epoch AND is_current"


def commit(tables: Tables, run: Run, previous: Run | None, statements: list[str]) -> None:
    """Store the run with these statements, if the day's published run is still `previous`. Else raise Conflict."""
    runs, lock = tables.warehouse.ref(tables.runs), tables.warehouse.ref(tables.lock)
    insertion, parameters = run.insertion(tables)
    if run.status == "published":
        statements = [f"UPDATE {runs} SET is_current = FALSE WHERE {_CURRENT_RUN}", *statements]
    no_erasure = "" if run.erasures_seen is None else f" AND COALESCE(erasures, 0) = {run.erasures_seen}"
    try:
        tables.warehouse.transact(
            [f"UPDATE {lock} SET commits = commits + 1 WHERE TRUE", *statements, insertion],
            {**parameters, "previous": previous.run_id if previous else ""},
            only_if=f"(SELECT COALESCE(MAX(run_id), '') FROM {runs} WHERE {_CURRENT_RUN}) = @previous "
            f"AND (SELECT COUNT(*) FROM {lock} WHERE epoch = @epoch{no_erasure}) > 0",
        )
    except Conflict:
        # A commit whose reply was lost is sent again, and then meets its own result.
        if not len(
            tables.warehouse.query(f"SELECT 1 AS found FROM {runs} WHERE run_id = @run_id", {"run_id": run.run_id})
        ):
            raise
