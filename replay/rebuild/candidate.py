"""A candidate: one day's rows, rejections and reports, built in tables of their own before anything is published."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

import pyarrow as pa

from headrace import schema, stand_ins
from headrace.decode import reason_group
from headrace.errors import Conflict
from headrace.messages import RECORD_SUFFIX
from headrace.replay.runs import Run
from headrace.replay.stage.steps import Staged
from headrace.tables import DUPLICATES_SCHEMA, REJECTED_SCHEMA, SCRATCH, Tables, listed
from headrace.timed_names import timed_name
from headrace.warehouse import Parameters, Warehouse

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
def build(tables: Tables, day: date, staged: Staged, published: Run | None) -> Iterator["Candidate"]:
    with as_stored(tables, day, {}) as candidate:
        candidate.fill(staged, published if published and published.sealed else None)
        yield candidate


@contextmanager
def as_stored(tables: Tables, day: date, counts: dict[str, int]) -> Iterator["Candidate"]:
    """A candidate whose rows are those that the tables already have for the day."""
    candidate = Candidate(tables, day, counts)
    try:
        yield candidate
    finally:
        for name in reversed(candidate.made):
            tables.warehouse.drop(name)


class Candidate:
    def __init__(self, tables: Tables, day: date, counts: dict[str, int]) -> None:
        self.tables = tables
        self.day = day
        self.counts = counts
        self.made: list[str] = []
        self._warehouse = tables.warehouse
        self._prefix = tables.spec.name + SCRATCH + timed_name()
        #: For each published table, the table or subquery that replaces the day in it, and their columns.
        self._replacements: dict[str, tuple[str, list[str]]] = {}

    def _new(self, role: str) -> str:
        self.made.append(f"{self._prefix}_{role}")
        return self.made[-1]

    def _saved(self, role: str, sql: str, parameters: Parameters | None = None) -> str:
        name = self._new(role)
        self._warehouse.save(name, sql, parameters)
        return self._warehouse.ref(name)

    def _staged(self, role: str, columns: pa.Schema, uris: list[str]) -> str:
        name = self._new(role)
        self._warehouse.stage(name, columns, uris)
        return self._warehouse.ref(name)

    def fill(self, staged: Staged, sealed: Run | None) -> None:
        """Most events come once, so only the others are ranked. The whole day is not written until it publishes.

        If the day's published run has `sealed` it, its stored rows stand for the messages that have expired.
        """
        tables, names = self.tables, self.tables.row_schema.names
        copies = self._staged("copies", pa.schema(map(schema.unmarked, tables.row_schema)), staged.uris["rows"])
        away = self._staged("away", REJECTED_SCHEMA, staged.uris["turned_away"])
        unowned = staged.uris["elsewhere"] and self._staged("elsewhere", DUPLICATES_SCHEMA, staged.uris["elsewhere"])
        columns = ", ".join(
            f"{_with_json(schema.quoted(f.name), f)} AS {schema.quoted(f.name)}" for f in tables.row_schema
        )
        earlier_losers = None
        if sealed:
            with_json, columns = f"(SELECT {columns} FROM {copies} AS _copy)", listed(names)
            copies, away, earlier_losers = self._with_stored(with_json, away)
        rivals = self._saved(
            "rivals",
            f"SELECT * FROM {copies} AS _copy "
            f"WHERE _key IN (SELECT _key FROM {copies} AS _each GROUP BY _key HAVING COUNT(*) > 1)",
        )
        winners = self._saved("winners", tables.winners(rivals, names))
        #: Like `rejected` and `messages`, this is SQL that can follow FROM.
        self.rows = f"""(SELECT {columns} FROM (
            SELECT {listed(names)} FROM {copies} AS _copy
            WHERE NOT EXISTS (SELECT 1 FROM {winners} AS _winner WHERE _winner._key = _copy._key)
            UNION ALL SELECT {listed(names)} FROM {winners} AS _winner) AS _kept)"""
        # A redelivered message is in the archive twice, and counts once.
        self.rejected = self._saved(
            "rejected",
            f"SELECT * FROM {away} WHERE TRUE "
            "QUALIFY ROW_NUMBER() OVER (PARTITION BY message_id, publish_time ORDER BY outcome, reason) = 1",
        )
        #: The id and publish time of every message that the day's sources hold.
        self.messages = (
            f"(SELECT _message_id AS message_id, _publish_time AS publish_time FROM {copies} "
            f"UNION ALL SELECT message_id, publish_time FROM {away})"
        )
        losers = f"""(SELECT DISTINCT event_date, _message_id AS message_id, _publish_time AS publish_time,
            FALSE AS elsewhere FROM {rivals} AS _rival WHERE NOT EXISTS (SELECT 1 FROM {winners} AS _winner
              WHERE _winner._message_id = _rival._message_id AND _winner._publish_time = _rival._publish_time))"""

        def add_losers(source: str) -> str:
            nonlocal losers
            added = f"(SELECT DISTINCT * FROM {source} AS _record WHERE {absent_from(self.messages)})"
            losers = f"({losers} UNION ALL {added})"
            self.messages = f"({self.messages} UNION ALL (SELECT message_id, publish_time FROM {added} AS _added))"
            return added

        if earlier_losers:
            add_losers(earlier_losers)
        #: A subquery of the records in the day's messages that only other days own, if there are any.
        self._elsewhere = add_losers(unowned) if unowned else None
        if tables.spec.message.split:
            losers = f"({losers} UNION ALL {self._vanished_records()})"
        self._replacements[tables.duplicates] = losers, DUPLICATES_SCHEMA.names
        self._replacements[tables.daily] = self.rows, names
        self._replacements[tables.rejected] = self.rejected, REJECTED_SCHEMA.names

        [found] = self._warehouse.query(f"""SELECT
            (SELECT COUNT(*) FROM {copies}) - (SELECT COUNT(*) FROM {rivals}) AS alone,
            (SELECT COUNT(*) FROM (SELECT DISTINCT _key, _message_id, _publish_time FROM {rivals}) AS _copy) AS rivals,
            (SELECT COUNT(*) FROM {winners}) AS winners,
            (SELECT COUNT(*) FROM {self.rejected} WHERE outcome = 'rejected') AS rejected,
            (SELECT COUNT(*) FROM {self.rejected} WHERE outcome = 'filtered') AS filtered""").to_pylist()
        earlier = sealed.counts["duplicates"] if sealed else 0
        self.counts = {
            "raw": earlier + found["alone"] + found["rivals"] + found["rejected"] + found["filtered"],
            "kept": found["alone"] + found["winners"],
            "duplicates": earlier + found["rivals"] - found["winners"],
            "rejected": found["rejected"],
            "filtered": found["filtered"],
        }

    def _with_stored(self, copies: str, away: str) -> tuple[str, str, str]:
        """Tables of a sealed day's copies, of what it turned away and of its losers, with the staged ones added.

        What was kept or counted as a duplicate stands. What was turned away is judged again if it has come again.
        """
        tables, names = self.tables, listed(self.tables.row_schema.names)
        ids = "(SELECT _message_id AS message_id, _publish_time AS publish_time FROM {} AS _row)".format
        rows, turned_away = (
            f"(SELECT * FROM {self._warehouse.ref(table)} AS _record WHERE event_date = DATE '{self.day}')"
            for table in (tables.daily, tables.rejected)
        )
        losers = self._saved(
            "losers",
            f"SELECT {listed(DUPLICATES_SCHEMA.names)} FROM {self._warehouse.ref(tables.duplicates)} AS _loser "
            f"WHERE event_date = DATE '{self.day}'",
        )
        standing = (
            f"({ids(rows)} UNION ALL (SELECT message_id, publish_time FROM {losers} AS _loser WHERE NOT elsewhere))"
        )
        all_copies = self._saved(
            "all_copies",
            f"SELECT {names} FROM {copies} AS _record WHERE {absent_from(standing, prefix='_')} "
            f"UNION ALL SELECT {names} FROM {rows} AS _stored",
        )
        all_away = self._saved(
            "all_away",
            f"SELECT * FROM {away} AS _record WHERE {absent_from(standing)} UNION ALL "
            f"SELECT * FROM {turned_away} AS _record WHERE {absent_from(away)} AND {absent_from(ids(copies))}",
        )
        return all_copies, all_away, losers

    def leave_out(self, records: str) -> bool:
        """Make the stored day without the records in this table, and its counts. False if it has none of them."""
        tables, ref, counts = self.tables, self._warehouse.ref, dict(self.counts)
        kinds = {
            tables.daily: ("'kept'", tables.row_schema.names),
            tables.rejected: ("outcome", REJECTED_SCHEMA.names),
            tables.duplicates: ("IF(elsewhere, NULL, 'duplicates')", DUPLICATES_SCHEMA.names),
        }
        for table, (kind, columns) in kinds.items():
            day = f"FROM {ref(table)} AS _record WHERE event_date = DATE '{self.day}'"
            stays = absent_from(records, prefix="_" if table == tables.daily else "")
            gone = self._warehouse.query(f"SELECT {kind} AS kind, COUNT(*) AS n {day} AND NOT {stays} GROUP BY 1")
            if len(gone):
                kept = self._saved(f"kept{len(self._replacements)}", f"SELECT {listed(columns)} {day} AND {stays}")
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
            WHERE event_date = DATE '{self.day}' AND _epoch = '{self.tables.epoch}') AS _record
            WHERE {absent_from(self.messages)}
              AND NOT {absent_from(self.messages, by_message=True)})"""

    def lost_rows_to_other_days(self) -> bool:
        """Whether any row that readers see on this day has been refiled under another."""
        if not self._elsewhere:
            return False
        shown = self.tables.current(["event_date", "_message_id", "_publish_time"])
        sql = f"""SELECT 1 AS found FROM ({shown}) AS _row JOIN {self._elsewhere} AS _record
            ON _record.message_id = _row._message_id AND _record.publish_time = _row._publish_time
            WHERE _row.event_date = @day LIMIT 1"""
        return len(self._warehouse.query(sql, {"day": self.day})) > 0

    def reasons(self) -> dict[str, int]:
        return rejection_reasons(self._warehouse, self.rejected) if self.counts["rejected"] else {}

    def as_published(self, query: str) -> str:
        """A user's query as a subquery that sees the tables as they would be with this day in them. Needs @run_date."""
        ref, tables = self._warehouse.ref, self.tables
        merged = {table: ref(table) for table in (tables.daily, tables.rejected)} | {
            table: f"(SELECT {listed(columns)} FROM {ref(table)} AS _old WHERE event_date != @run_date "
            f"UNION ALL SELECT {listed(columns)} FROM {own} AS _new)"
            for table, (own, columns) in self._replacements.items()
        }
        readable = stand_ins.for_checked_rows(tables, merged[tables.daily], merged[tables.rejected])
        for name in tables.spec.reports:
            if tables.report(name) in merged:
                readable[name] = f"SELECT * FROM {merged[tables.report(name)]} AS _rows"
        return stand_ins.applied(tables, query, readable)

    def add_report(self, name: str) -> None:
        query = self.as_published(self.tables.spec.report_queries[name])
        given = self._warehouse.query(f"SELECT * FROM {query} AS _report LIMIT 0", {"run_date": self.day}).column_names
        columns = [column for column in given if column.lower() != "event_date"]
        selected = "".join(f"{schema.quoted(column)}, " for column in columns)
        sql = f"SELECT {selected}@run_date AS event_date FROM {query} AS _report"
        table = self._saved(f"report{len(self._replacements)}", sql, {"run_date": self.day})
        self._replacements[self.tables.report(name)] = table, [*columns, "event_date"]

    def replacing_statements(self) -> list[str]:
        """The DML that puts the candidate in place of the day, which it takes as @event_date."""
        ref = self._warehouse.ref
        return [
            statement
            for table, (own, columns) in self._replacements.items()
            for statement in (
                f"DELETE FROM {ref(table)} WHERE event_date = @event_date",
                f"INSERT INTO {ref(table)} ({listed(columns)}) SELECT {listed(columns)} FROM {own} AS _new",
            )
        ]

    def publish(self, run: Run, previous: Run | None) -> None:
        """The day's rows, rejections, reports and run record change together, or Conflict is raised."""
        commit(self.tables, run, previous, self.replacing_statements())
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
        self._warehouse.save(name, f"SELECT * FROM {self.rows} AS _row")
        self._warehouse.save(f"{name}_rejected", f"SELECT * FROM {self.rejected} AS _message")
        return name


def absent_from(source: str, by_message: bool = False, prefix: str = "") -> str:
    """A condition that `source` does not have `_record`. With `by_message`, any record of its message will do.

    `prefix` is `_` if `_record` is a row of events, whose `message_id` and `publish_time` are named with one.
    """
    theirs, ours = (
        f"REGEXP_REPLACE({column}, '{RECORD_SUFFIX}', '')" if by_message else column
        for column in ("_other.message_id", f"_record.{prefix}message_id")
    )
    return (
        f"NOT EXISTS (SELECT 1 FROM {source} AS _other "
        f"WHERE {theirs} = {ours} AND _other.publish_time = _record.{prefix}publish_time)"
    )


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


def _with_json(value: str, field: pa.Field, depth: int = 0) -> str:
    """SQL for a staged value with its JSON, which Parquet can only hold as text, as JSON again."""
    if schema.unmarked(field).equals(field, check_metadata=True):
        return value
    if pa.types.is_list(field.type):
        item = _with_json(f"_item{depth}", field.with_type(field.type.value_type), depth + 1)
        items = f"UNNEST({value}) AS _item{depth} WITH OFFSET AS _place{depth}"
        return f"ARRAY(SELECT {item} FROM {items} ORDER BY _place{depth})"
    if pa.types.is_struct(field.type):
        names = {schema.quoted(child.name): child for child in field.type}
        children = ", ".join(
            f"{_with_json(f'{value}.{name}', child, depth)} AS {name}" for name, child in names.items()
        )
        return f"IF({value} IS NULL, NULL, STRUCT({children}))"
    return f"PARSE_JSON({value}, wide_number_mode => 'round')"
