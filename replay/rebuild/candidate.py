"""A candidate: one day's rows, rejections and reports, built in tables of their own before anything is published."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date

from headrace import schema
from headrace.errors import Conflict
from headrace.replay.rebuild import other_days, ranking
from headrace.replay.rebuild.other_days import Contest
from headrace.replay.rebuild.ranking import Ranked
from headrace.replay.rebuild.reasons import rejection_reasons
from headrace.replay.rebuild.sealed import beaten_rows, with_removed_columns, with_stored
from headrace.replay.rebuild.work_tables import WorkTables, absent_from
from headrace.replay.runs.committing import commit
from headrace.replay.runs.record import Run
from headrace.replay.stage.steps import Staged
from headrace.tables import stand_ins, view
from headrace.tables.definitions import DUPLICATES_SCHEMA, REJECTED_SCHEMA, Tables, among, listed


@contextmanager
def build(
    tables: Tables,
    day: date,
    staged: Staged,
    published: Run | None,
    ranked: Ranked | None = None,
    others: str = "",
    sealing: bool = False,
) -> Iterator["Candidate"]:
    """`ranked` is given if the day has been ranked together with others. `others` can stand in for `_daily`.

    With `sealing`, the day has no messages left, and is built from the rows that readers see.
    """
    with as_stored(tables, day, {}) as candidate:
        candidate.fill(staged, published, ranked, others, sealing)
        yield candidate


@contextmanager
def as_stored(tables: Tables, day: date, counts: dict[str, int]) -> Iterator["Candidate"]:
    """A candidate whose rows are those that the tables already have for the day."""
    with WorkTables(tables) as work:
        yield Candidate(work, day, counts)


def drop_held(tables: Tables, days: Sequence[date]) -> None:
    """Drop the candidates that were kept while these days were held, now that the days are published."""
    if tables.suffix:  # While `replay --all` builds, they belong to the tables that are still in use.
        return
    warehouse, names = tables.warehouse, set(map(tables.held, days))
    # To ask for one table is cheaper than to list them all.
    for name in filter(warehouse.schema, names) if len(names) == 1 else names.intersection(tables.held_tables()):
        warehouse.drop(f"{name}_rejected")
        warehouse.drop(name)


class Candidate:
    def __init__(self, work: WorkTables, day: date, counts: dict[str, int]) -> None:
        self.tables = work.tables
        self.day = day
        self.counts = counts
        self.work, self._warehouse = work, work.tables.warehouse
        #: For each published table, the table or subquery that replaces the day in it, and their columns.
        self.replacements: dict[str, tuple[str, list[str]]] = {}
        #: How its rows fare against other days', if the spec lets copies be on different days.
        self.contest: Contest | None = None
        self._report_columns: dict[str, list[str]] = {}

    def fill(self, staged: Staged, published: Run | None, ranked: Ranked | None, others: str, sealing: bool) -> None:
        tables, work, uris = self.tables, self.work, staged.uris["elsewhere"]
        unowned, earlier_losers = work.staged("elsewhere", DUPLICATES_SCHEMA, uris) if uris else None, None
        if ranked is None:
            copies, away = ranking.staged_sources(work, [staged])
            if sealing:
                copies = work.saved("shown", view.shown(tables, tables.row_schema.names, days=among([self.day])))
            if sealing or (published and published.sealed):
                copies, away, earlier_losers = with_stored(work, self.day, copies, away)
            ranked = ranking.rank(work, self.day, copies, away)
        #: Each of these is SQL that can follow FROM, as Ranked describes it.
        self.rows, self.rejected = ranked.rows, ranked.rejected
        self.ranked, self._messages = ranked, f"(SELECT message_id, publish_time FROM {ranked.messages} AS _message)"
        self._losers, self.counts, self._report_columns = ranked.losers, dict(ranked.counts), ranked.report_columns
        if published and earlier_losers:
            self._add_losers(earlier_losers)
            standing = published.counts["duplicates"] - beaten_rows(tables, self.day)
            for name in ("raw", "duplicates"):
                self.counts[name] += standing
        if published and published.counts["duplicates"]:
            self.replacements[tables.beaten] = (
                f"(SELECT * FROM {self._warehouse.ref(tables.daily)} LIMIT 0)",
                tables.row_schema.names,
            )
        if tables.spans_days:
            self._meet_other_days(others)
        #: A subquery of the records in the day's messages that only other days own, if there are any.
        self._elsewhere = self._add_losers(unowned) if unowned else None
        if tables.spec.message.split:
            self._losers = f"({self._losers} UNION ALL {self._vanished_records()})"
        self.replacements[tables.duplicates] = self._losers, DUPLICATES_SCHEMA.names
        self.replacements[tables.daily] = self.rows, tables.row_schema.names
        self.replacements[tables.rejected] = self.rejected, REJECTED_SCHEMA.names

    def _meet_other_days(self, others: str) -> None:
        """Count the rows that lose to another day's as duplicates."""
        self.contest = contest = other_days.contest(self.work, self.day, self.ranked, others)
        if lost := contest.lost.get(self.day):
            losers, names = contest.losers(among([self.day])), self.tables.row_schema.names
            self.rows = f"({view.without(self.rows, names, losers)})"
            self._losers = f"({self._losers} UNION ALL {other_days.as_duplicates(losers)})"
            self.replacements[self.tables.beaten] = losers, names
            self.counts["kept"] -= lost
            self.counts["duplicates"] += lost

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
            tables.beaten: ("CAST(NULL AS STRING)", tables.row_schema.names),
            tables.rejected: ("outcome", REJECTED_SCHEMA.names),
            tables.duplicates: ("IF(elsewhere, NULL, 'duplicates')", DUPLICATES_SCHEMA.names),
        }
        for table, (kind, columns) in kinds.items():
            day = f"FROM {ref(table)} AS _headrace_record WHERE event_date = DATE '{self.day}'"
            stays = absent_from(records, prefix="_" if "_key" in columns else "")
            gone = self._warehouse.query(f"SELECT {kind} AS kind, COUNT(*) AS n {day} AND NOT {stays} GROUP BY 1")
            if len(gone):
                kept = self.work.saved(f"kept{len(self.replacements)}", f"SELECT {listed(columns)} {day} AND {stays}")
                self.replacements[table] = kept, columns
            for row in (row for row in gone.to_pylist() if row["kind"]):
                counts[row["kind"]] -= row["n"]
                counts["raw"] -= row["n"]
        self.counts = counts
        return bool(self.replacements)

    def _vanished_records(self) -> str:
        """A subquery of the streamed rows whose message the day has, but which it no longer splits into that record."""
        live = self._warehouse.ref(self.tables.live)
        return f"""(SELECT DISTINCT *, TRUE AS elsewhere FROM (
            SELECT event_date, _message_id AS message_id, _publish_time AS publish_time FROM {live}
            WHERE event_date = DATE '{self.day}' AND _epoch = '{self.tables.epoch}') AS _headrace_record
            WHERE {absent_from(self._messages)}
              AND NOT {absent_from(self._messages, by_message=True)})"""

    def lost_rows_to_other_days(self) -> bool:
        """Whether any row that readers see on this day is one that version 0.2 has since moved to another."""
        if not self._elsewhere:
            return False
        shown = view.shown(self.tables, ["event_date", "_message_id", "_publish_time"])
        sql = f"""SELECT 1 AS found FROM ({shown}) AS _headrace_row JOIN {self._elsewhere} AS _headrace_record
            ON _headrace_record.message_id = _headrace_row._message_id
              AND _headrace_record.publish_time = _headrace_row._publish_time
            WHERE _headrace_row.event_date = @day LIMIT 1"""
        return len(self._warehouse.query(sql, {"day": self.day})) > 0

    def reasons(self) -> dict[str, int]:
        if self.ranked.reasons is not None:
            return self.ranked.reasons
        return rejection_reasons(self._warehouse, self.rejected) if self.counts["rejected"] else {}

    def as_published(self, query: str) -> str:
        """A user's query as a subquery that sees the tables as they would be with this day in them. Needs @run_date."""
        ref, tables = self._warehouse.ref, self.tables
        merged = {table: ref(table) for table in (tables.daily, tables.rejected)} | {
            table: f"(SELECT {listed(columns)} FROM {ref(table)} AS _headrace_old WHERE event_date != @run_date "
            f"UNION ALL SELECT {listed(columns)} FROM {own} AS _headrace_new)"
            for table, (own, columns) in self.replacements.items()
        }
        if self.contest and self.contest.days_beaten:
            unbeaten = view.without(merged[tables.daily], tables.row_schema.names, self.contest.losers("TRUE"))
            merged[tables.daily] = f"({unbeaten})"
        readable = stand_ins.for_checked_rows(tables, merged[tables.daily], merged[tables.rejected])
        for name in tables.spec.reports:
            if tables.report(name) in merged:
                readable[name] = f"SELECT * FROM {merged[tables.report(name)]} AS _headrace_rows"
        return stand_ins.applied(tables, query, readable)

    def add_report(self, name: str) -> None:
        query = self.as_published(self.tables.spec.report_queries[name])
        if name not in self._report_columns:
            empty = self._warehouse.query(f"SELECT * FROM {query} AS _headrace_report LIMIT 0", {"run_date": self.day})
            self._report_columns[name] = [column for column in empty.column_names if column.lower() != "event_date"]
        columns = self._report_columns[name]
        selected = "".join(f"{schema.quoted(column)}, " for column in columns)
        sql = f"SELECT {selected}@run_date AS event_date FROM {query} AS _headrace_report"
        table = self.work.saved(f"report{len(self.replacements)}", sql, {"run_date": self.day})
        self.replacements[self.tables.report(name)] = table, [*columns, "event_date"]

    def replacing_statements(self, sealed: bool = False) -> list[str]:
        """The DML that puts the candidate in place of the day, which it takes as @event_date."""
        ref, daily, replacements = self._warehouse.ref, self.tables.daily, dict(self.replacements)
        if sealed and daily in replacements:
            replacements[daily] = with_removed_columns(self.work, self.day, *replacements[daily])
        return [
            statement
            for table, (own, columns) in replacements.items()
            for statement in (
                f"DELETE FROM {ref(table)} WHERE event_date = @event_date",
                f"INSERT INTO {ref(table)} ({listed(columns)}) SELECT {listed(columns)} FROM {own} AS _headrace_new",
            )
        ] + (self.contest.statements() if self.contest else [])

    def publish(self, run: Run, previous: Run | None, undisturbed: str = "FALSE") -> None:
        """The day's rows, rejections, reports and run record change together, or Conflict is raised.

        `undisturbed` is a condition that no other command has published since before the candidate was built. While
        it holds, the other days need not be searched again for the candidate's keys.
        """
        run.status = "published"
        statements = self.replacing_statements(run.sealed)
        try:
            commit(self.tables, run, previous, statements, undisturbed if self.contest else "TRUE")
        except Conflict:
            if not self.contest:
                raise
            commit(self.tables, run, previous, statements, self.contest.still_stands())
        drop_held(self.tables, [self.day])

    def keep(self) -> str | None:
        """Keep the rows and rejections for inspection until the day publishes, and return the table's name."""
        if self.tables.in_dry_run:
            return None
        name = self.tables.held(self.day)
        self._warehouse.save(name, f"SELECT * FROM {self.rows} AS _headrace_row")
        self._warehouse.save(f"{name}_rejected", f"SELECT * FROM {self.rejected} AS _message")
        return name
