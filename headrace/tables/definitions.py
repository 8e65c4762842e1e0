"""The names and columns of a pipeline's tables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property

import pyarrow as pa

from headrace import timed_names
from headrace.decode import sameness
from headrace.decode.decoder import ADDED_FIELDS
from headrace.messages import TIMESTAMP
from headrace.schema import in_order_of, quoted, type_name
from headrace.services.warehouse import Table, Warehouse
from headrace.spec import Spec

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
        "action": pa.string(),  # What the run did: see `replay.runs.record.Action`. Null in a run of format 1.
        "rows_version": pa.string(),  # Changes when the day's rows do, and not when only its reports are rebuilt.
        "looked_back": pa.string(),  # Names the versions of the other days that the reports read.
        "sealed": pa.bool_(),  # Whether some of the day's raw data has expired, so that its rows stand for it.
        "manifest": pa.string(),  # The archive's list of the objects that the run read. Null before format 3.
        "empty_values": pa.string(),  # JSON: {column: [null or empty, in all]}. Null before format 3.
        "unnamed_fields": pa.string(),  # JSON: {path: count}. Null before format 3, and after an erasure on the day.
        "loser_returns": pa.bool_(),  # Set on a current run once the copy that beat one of its day's rows has gone.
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
FORMAT_VERSION = 3
#: The suffix of a dry run's tables holds this, as do the names of a candidate's tables.
SCRATCH = "__scratch_"


def among(days: Iterable[date]) -> str:
    """A condition for these days. It has only constants, so that BigQuery reads only their partitions."""
    ordered = sorted(set(days))
    if len(ordered) > 2 and (ordered[-1] - ordered[0]).days < len(ordered):
        return f"(event_date BETWEEN DATE '{ordered[0]}' AND DATE '{ordered[-1]}')"
    constants = ", ".join(f"DATE '{day}'" for day in ordered)
    return f"event_date IN ({constants})" if constants else "FALSE"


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
    #: Whether a query costs what it reads, so that the view must be able to leave out most days.
    is_billed: bool = False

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
    def beaten(self) -> str:
        """The rows that won on their own day, and lost to a copy on another. One returns if that copy goes."""
        return f"{self.spec.name}__beaten{self.suffix}"

    @cached_property
    def spans_days(self) -> bool:
        return sameness.spans_days(self.spec)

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

    def report(self, name: str) -> str:
        return name + self.suffix

    @cached_property
    def row_schema(self) -> pa.Schema:
        """The columns of `_daily`. The fields of a record keep the order in which `_live` gained them."""
        has_records = any(type_name(field) == "RECORD" for field in self.columns)
        live = self.warehouse.schema(f"{self.spec.name}_live") if has_records else None
        stored = {field.name.lower(): field for field in live or []}
        columns = (in_order_of(stored.get(field.name.lower(), field), field) for field in self.columns)
        return pa.schema([*columns, *ADDED_FIELDS])

    @property
    def visible(self) -> list[str]:
        """The view's columns."""
        return [*self.columns.names, "event_date"]

    def definitions(self) -> list[Table]:
        """All tables but the reports, whose columns come from their queries."""
        return [
            Table(self.live, pa.schema([*self.row_schema, *LIVE_FIELDS]), "_arrived_at", ("event_date",)),
            Table(self.daily, self.row_schema, "event_date"),
            Table(self.beaten, self.row_schema, "event_date"),
            Table(self.rejected, REJECTED_SCHEMA, "event_date"),
            Table(self.duplicates, DUPLICATES_SCHEMA, "event_date"),
            Table(self.runs, RUNS_SCHEMA),
            Table(self.lock, LOCK_SCHEMA),
        ]

    def bookkeeping(self) -> list[Table]:
        """The same tables, without any column that comes from the spec."""
        return replace(self, columns=pa.schema([])).definitions()
