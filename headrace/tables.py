"""A pipeline's tables, and the SQL of the view, which shows each event once."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property

import pyarrow as pa

from headrace import timed_names
from headrace.decode.decoder import ADDED_FIELDS
from headrace.messages import TIMESTAMP
from headrace.schema import quoted
from headrace.spec import Spec
from headrace.warehouse import Table, Warehouse

COUNTS = ("raw", "kept", "duplicates", "rejected", "filtered")

REJECTED_SCHEMA = pa.schema(
    {
        "event_date": pa.date32(),
        "message_id": pa.string(),
        "publish_time": TIMESTAMP,
        "outcome": pa.string(),  # rejected or filtered
        "reason": pa.string(),
        "preview": pa.string(),  # The start of a rejected message, as text.
    }
)
RUNS_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "event_date": pa.date32(),
        "status": pa.string(),  # published or held
        "is_current": pa.bool_(),  # True for the one run whose rows the day now holds.
        "started_at": TIMESTAMP,
        "finished_at": TIMESTAMP,
        **dict.fromkeys(COUNTS, pa.int64()),
        "checks": pa.string(),  # JSON: [{name, passed, finding}]
        "loads": pa.string(),  # JSON: [{file, sha256, archived_as, loaded_by}]
        "objects": pa.int64(),
        "archive_fingerprint": pa.string(),
        "plan": pa.string(),  # The spec and lookups, kept in the archive as plans/<plan>.json.
        "epoch": pa.string(),
        "format_version": pa.int64(),
        "generation": pa.int64(),  # Of the plan; null in a run of format 1.
        "time_rule": pa.string(),  # Names how the plan read times; null in a run of format 1.
        "action": pa.string(),  # What the run did: see `replay.runs.Action`. Null in a run of format 1.
        "rows_version": pa.string(),  # Changes when the day's rows do, and not when only its reports are rebuilt.
        "looked_back": pa.string(),  # Names the versions of the earlier days that the reports read.
        "sealed": pa.bool_(),  # Whether some of the day's raw data has expired, so that its rows stand for it.
    }
)
#: The records that lost to another copy of their event in each day's published run. Those marked `elsewhere` are in
#: one of the day's messages, but did not belong to the day.
DUPLICATES_SCHEMA = pa.schema(
    {"event_date": pa.date32(), "message_id": pa.string(), "publish_time": TIMESTAMP, "elsewhere": pa.bool_()}
)
#: The stream adds these to each row: when it was written, and the epoch and generation of the plan that made it.
GENERATION = "_headrace_generation"
LIVE_FIELDS = (pa.field("_arrived_at", TIMESTAMP), pa.field("_epoch", pa.string()), pa.field(GENERATION, pa.int64()))
#: One row. Every commit changes it, so that two cannot both succeed from the same snapshot.
#: `erasures` counts the runs of `erase`, so that a rebuild which began before one cannot commit after it.
LOCK_SCHEMA = pa.schema({"epoch": pa.string(), **dict.fromkeys(("commits", "format_version", "erasures"), pa.int64())})
FORMAT_VERSION = 2
#: The suffix of a dry run's tables holds this, as do the names of a candidate's tables.
SCRATCH = "__scratch_"


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


@dataclass(frozen=True)
class Tables:
    spec: Spec
    #: The spec's columns, then the lookups'.
    columns: pa.Schema
    epoch: str
    warehouse: Warehouse
    #: The ways in which a user's SQL can name the dataset that holds these tables.
    datasets: frozenset[str]
    #: Added to each name while `replay --all` builds beside the tables in use.
    suffix: str = ""

    @property
    def view(self) -> str:
        return self.spec.name

    @property
    def live(self) -> str:
        return f"{self.spec.name}_live{self.suffix}"

    @property
    def daily(self) -> str:
        return f"{self.spec.name}_daily{self.suffix}"

    @property
    def rejected(self) -> str:
        return f"{self.spec.name}_rejected{self.suffix}"

    @property
    def lock(self) -> str:
        return f"{self.spec.name}_lock{self.suffix}"

    @property
    def duplicates(self) -> str:
        return f"{self.spec.name}__duplicates{self.suffix}"

    @property
    def in_dry_run(self) -> bool:
        """Whether these tables are built only to be compared, and then dropped."""
        return SCRATCH in self.suffix

    @property
    def runs(self) -> str:
        """Every epoch records its runs in one table, except that a dry run has its own."""
        return f"{self.spec.name}_runs{self.suffix if self.in_dry_run else ''}"

    def held(self, day: date) -> str:
        """A held day's candidate. Its rejections are in the table of this name with `_rejected` added."""
        return f"{self.spec.name}__held_{day.isoformat().replace('-', '')}"

    def held_tables(self) -> list[str]:
        """The tables of all held candidates that exist, of rows and of rejections."""
        pattern = re.compile(rf"{self.spec.name}__held_\d{{8}}(_rejected)?")
        return [name for name in self.warehouse.tables() if pattern.fullmatch(name)]

    def scratch_tables(self, before: datetime) -> list[str]:
        """The tables of the candidates and dry runs that began before this moment."""
        pattern = re.compile(rf"(?:\w+__)?{self.spec.name}{SCRATCH}({timed_names.PATTERN})(?:_\w+)?")
        found = filter(None, map(pattern.fullmatch, self.warehouse.tables()))
        return [each[0] for each in found if timed_names.made_before(each[1], before)]

    def unquoting_rejections(self, condition: str) -> str:
        """DML that takes all that is quoted from messages out of these rows of `_rejected`."""
        return (
            f"UPDATE {self.warehouse.ref(self.rejected)} SET preview = NULL, "
            rf"reason = REGEXP_REPLACE(reason, r'^(the transform raised \w+ \(line \d+):.*', r'\1)') "
            f"WHERE outcome = 'rejected' AND {condition}"
        )

    def unquoting_findings(self, condition: str) -> str:
        """DML that takes the example rows and the warehouse's own words out of the findings of these runs."""
        quoting = (
            r'("finding": "(?:its query (?:returned [\d,]+ rows|failed)|the \w+ could not \w+))[:, ](?:[^"\\]|\\.)*'
        )
        return (
            f"UPDATE {self.warehouse.ref(self.runs)} SET checks = REGEXP_REPLACE(checks, r'{quoting}', r'\\1') "
            f"WHERE REGEXP_CONTAINS(checks, r'{quoting}') AND {condition}"
        )

    def report(self, name: str) -> str:
        return name + self.suffix

    @cached_property
    def row_schema(self) -> pa.Schema:
        return pa.schema([*self.columns, *ADDED_FIELDS])

    @property
    def visible(self) -> list[str]:
        """The view's columns."""
        return [*self.columns.names, "event_date"]

    def definitions(self) -> list[Table]:
        """All tables but the reports, whose columns come from their queries."""
        return [
            Table(self.live, pa.schema([*self.row_schema, *LIVE_FIELDS]), "_arrived_at", ("event_date",)),
            Table(self.daily, self.row_schema, "event_date"),
            Table(self.rejected, REJECTED_SCHEMA, "event_date"),
            Table(self.duplicates, DUPLICATES_SCHEMA, "event_date"),
            Table(self.runs, RUNS_SCHEMA),
            Table(self.lock, LOCK_SCHEMA),
        ]

    def bookkeeping(self) -> list[Table]:
        """The same tables, without any column that comes from the spec."""
        return replace(self, columns=pa.schema([])).definitions()

    def winners(self, source: str, columns: Iterable[str]) -> str:
        """One row for each event in `source`. event_date is in the partition, so that a filter on it can prune."""
        latest = [f"{quoted(self.spec.keep.latest)} DESC NULLS LAST"] if self.spec.keep.latest else []
        # Ids are compared by length first, so that numbers sort as numbers.
        order = [*latest, "_publish_time", "LENGTH(_message_id)", "_message_id"]
        return (
            f"SELECT {listed(columns)} FROM {source} AS _headrace_copy WHERE TRUE\n"
            f"QUALIFY ROW_NUMBER() OVER (PARTITION BY event_date, _key ORDER BY {', '.join(order)}) = 1"
        )

    def latest_changes(self, source: str) -> str:
        """The SQL of `<name>_current`. `source` has the view's rows, with each one's message id and publish time."""
        current = self.spec.current
        assert current is not None
        order = [f"{quoted(name)} DESC NULLS LAST" for name in current.latest]
        order += ["_publish_time DESC", "LENGTH(_message_id) DESC", "_message_id DESC"]
        last = (
            f"SELECT {listed(self.visible)} FROM {source} AS _headrace_change WHERE TRUE\n"
            f"QUALIFY ROW_NUMBER() OVER (PARTITION BY {listed(current.by)} ORDER BY {', '.join(order)}) = 1"
        )
        return f"SELECT * FROM ({last}) AS _headrace_last WHERE (\n{current.deleted or 'FALSE'}\n) IS NOT TRUE"

    def current(self, columns: Iterable[str], computed: Mapping[str, str] | None = None, days: str = "TRUE") -> str:
        """What readers see. A day with no rows in `_live` is its published rows. Only the other days are ranked.

        `computed` names further columns, each with SQL over a stored row, which are worked out before the ranking.
        `days` is a condition on `event_date`, which is put on every table that is read.
        """
        ref, columns, computed = self.warehouse.ref, list(columns), computed or {}
        row = listed(self.row_schema.names) + "".join(f", {sql} AS {quoted(name)}" for name, sql in computed.items())
        live = f"{ref(self.live)} AS _headrace_live WHERE _epoch = '{self.epoch}' AND {days}"
        streamed = f"event_date IN (SELECT event_date FROM {live})"
        published = f"(SELECT {row} FROM {ref(self.daily)} AS _headrace_daily WHERE {days} AND NOT {streamed})"
        standing = self._standing(row, list(computed), live, days, streamed)
        ranked = self.winners(standing, columns)
        return f"SELECT {listed(columns)} FROM {published} AS _headrace_published\nUNION ALL\n{ranked}"

    def _standing(self, row: str, computed: list[str], live: str, days: str, streamed: str) -> str:
        """A subquery of the rows that are left once each message of the streamed days has one verdict.

        A message can be judged several times, by the stream and by the day's published run, under different plans. It
        is recognised by its id and publish time, which no plan changes. The verdict with the highest standing holds:

        - What the run kept, or counted as a duplicate, stands.
        - What the run rejected, filtered or left to another day stands, unless the stream has accepted it under a
          later plan.
        - Among the stream's own rows, the one from the latest plan stands.
        """
        ref, every = self.warehouse.ref, listed([*self.row_schema.names, *computed])
        no_row = "NULL, " * len(self.columns) + "_message.event_date, NULL, message_id, publish_time"
        no_row += ", NULL" * len(computed)
        final, record, wanted = 2**62, "event_date, message_id, publish_time", f"WHERE {days} AND {streamed}"
        verdicts = f"""(
  SELECT {row}, {final} AS _headrace_standing FROM {ref(self.daily)} AS _headrace_daily {wanted}
  UNION ALL
  SELECT {row}, 2 * COALESCE({GENERATION}, 0) FROM {live}
  UNION ALL
  SELECT {no_row}, IF(provisional, 2 * COALESCE(_run.generation, 0) + 1, {final}) FROM (
    SELECT {record}, TRUE AS provisional FROM {ref(self.rejected)} AS _rejected {wanted}
    UNION ALL SELECT {record}, elsewhere FROM {ref(self.duplicates)} AS _duplicate {wanted}
  ) AS _message
  LEFT JOIN (
    SELECT event_date, generation FROM {ref(self.runs)} WHERE {days} AND is_current AND epoch = '{self.epoch}'
  ) AS _run ON _run.event_date = _message.event_date
)"""
        best = (
            f"SELECT {every} FROM {verdicts} AS _headrace_verdict WHERE TRUE QUALIFY ROW_NUMBER() OVER "
            "(PARTITION BY event_date, _message_id, _publish_time ORDER BY _headrace_standing DESC) = 1"
        )
        return f"(SELECT {every} FROM ({best}) AS _headrace_best WHERE _key IS NOT NULL)"

    def define_view(self) -> None:
        """Create or replace the view, and the function that gives a range of its days."""
        self.warehouse.ensure_view(self.view, self.current(self.visible))
        first, last = bounds = ("_headrace_first_day", "_headrace_last_day")
        days = self.current(self.visible, days=f"event_date BETWEEN {first} AND {last}")
        self.warehouse.ensure_table_function(f"{self.spec.name}__days", bounds, days)
