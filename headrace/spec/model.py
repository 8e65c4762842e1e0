"""The keys of a spec, with their types and defaults."""

import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    WrapValidator,
    model_validator,
)

from headrace import limits
from headrace.spec import zones
from headrace.spec.base import Lower, Section, Text, Texts, listed
from headrace.spec.columns import Column, ColumnName, Take
from headrace.spec.message import Message

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONG_SECONDS = SECONDS | {"w": 7 * 86400, "y": 365.25 * 86400}


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,199}", value) or "__" in value:
        raise ValueError(f"expected up to 200 letters, digits and single underscores, a letter first; got {value!r}")
    return value


def _duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    found = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) *(ms|s|m|h|d)", str(value).strip().lower())
    length = timedelta(seconds=float(found[1]) * SECONDS[found[2]]) if found else timedelta()
    if not timedelta(milliseconds=1) <= length <= timedelta(days=31):
        raise ValueError(f"expected a duration from 1ms to 31d, such as 500ms, 10s, 5m or 1h; got {value!r}")
    return length


def _zone(value: str) -> str:
    if value.lower() not in zones.names():
        raise ValueError(f"expected a time zone name such as UTC or America/New_York; got {value!r}")
    return zones.names()[value.lower()]


Name = Annotated[str, AfterValidator(_name)]
Duration = Annotated[
    timedelta, BeforeValidator(_duration), PlainSerializer(lambda length: f"{length.total_seconds():f}s")
]
TopicName = Annotated[str, Field(pattern=r"^(projects/[^/]+/topics/)?[A-Za-z][A-Za-z0-9_.~+%-]{2,254}$")]


class Lookup(Section):
    file: Text | None = None
    """The file to look in, relative to the spec."""
    sheet: Text | None = None
    """The sheet to look in, if the file is a workbook in which several have data."""
    table: Annotated[str, Field(pattern=r"^[\w-]+(\.[\w-]+){0,2}$")] | None = None
    """In place of `file`: the warehouse's table to look in."""
    match: dict[str, Text] = Field(min_length=1)
    """Which row is an event's, as `our column: their field`."""
    take: dict[ColumnName, Take] = {}
    """The columns to add, as `new column: their field`."""
    missing: Literal["reject", "keep"] = "reject"
    """Whether an event with no match is rejected, or kept with nulls."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.table is None):
            raise ValueError("expected exactly one of `file` and `table`")
        return self


class Keep(Section):
    """Which copy of an event wins: the first that was published, the last, or the latest by a column."""

    short_form = Annotated[Literal["first", "last"], Lower]

    latest: str | None = None
    """The copy with the highest value in this column wins. A null loses."""

    #: `first` or `last`, if the spec says one of them.
    _word: str | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _first_or_last(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(value, str):
            return validate(value)
        if value.lower() not in ("first", "last"):
            raise ValueError(f"expected first, last or {{latest: column}}; got {value!r}")
        keep = validate({})
        keep._word = value.lower()
        return keep

    @property
    def last(self) -> bool:
        return self._word == "last"

    @property
    def stated(self) -> str | dict[str, str] | None:
        """As the spec has it."""
        return {"latest": self.latest} if self.latest else self._word


def _transform(value: str) -> str:
    if not re.fullmatch(r".+\.py:[^\W\d]\w*", value):
        raise ValueError(f"expected a file and a function, such as clean.py:clean; got {value!r}")
    return value


class Checks(Section):
    max_rejected: Annotated[float, Field(ge=0, le=1)] | None = None
    """Hold a day if more than this share of its messages is rejected; from 0 to 1."""
    volume_band: Annotated[float, Field(ge=0)] | None = None
    """Hold a day whose rows differ by more than this share, either way, from the day or else the week before."""
    max_growth: Annotated[float, Field(ge=0)] | None = None
    """How far a day's rows may rise, where that is more than they may fall. With 3, four times as many still pass."""
    sql: dict[Text, Text] = {}
    """Checks of your own, as `name: query`. Each is given @run_date, and holds the day if it returns a row."""

    @model_validator(mode="after")
    def _growth_of_a_band(self) -> Self:
        if self.max_growth is not None and self.volume_band is None:
            raise ValueError("max_growth is the upper end of volume_band; set that too")
        return self


def _whole_days(value: Any) -> str:
    found = re.fullmatch(r"(\d{1,9}) *(d|days?)", str(value).strip().lower())
    if not (found and int(found[1]) <= limits.DAYS_PER_REPLAY):
        raise ValueError(f"expected whole days from 0d to {limits.DAYS_PER_REPLAY}d, such as 6d; got {value!r}")
    return f"{int(found[1])}d"


class Report(Section):
    """A report that says how many other days it reads. Any other is just its query."""

    sql: Text
    """The query. It is given @run_date, and its rows replace that day's in the report's table."""
    lookback: Annotated[str, BeforeValidator(_whole_days)] | None = None
    """The most days before @run_date that the query reads, such as 6d. It only saves work."""
    lookahead: Annotated[str, BeforeValidator(_whole_days)] | None = None
    """The most days after @run_date that the query reads, such as 1d. It only saves work."""

    @property
    def stated_days(self) -> tuple[int | None, int | None]:
        back, ahead = (int(days[:-1]) if days else None for days in (self.lookback, self.lookahead))
        return back, ahead


def _report(value: Any, _: Any) -> "str | Report":
    """Choosing here keeps the names of a union's members out of the errors."""
    if isinstance(value, str) and value:
        return value
    report = Report.model_validate(value)
    return report if report.lookback or report.lookahead else report.sql


class Current(Section):
    """The view `<name>_current`: the last change of each row of a table that the events describe."""

    by: Texts = Field(min_length=1)
    """The columns that identify a row of the source table."""
    latest: Texts = Field(min_length=1)
    """The columns that order a row's changes. A null loses."""
    deleted: Text | None = None
    """A condition for a change that deletes the row."""


class Stream(Section):
    window: Duration | None = None
    """How long messages are gathered before they are written: 1s by default, and 10s on Dataflow."""
    dedupe_for: Duration = timedelta(hours=1)
    """How long the stream remembers a key. Readers never see a later copy either."""


def _age(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    found = re.fullmatch(r"(\d{1,10}(?:\.\d+)?) *([smhdwy])", str(value).strip())
    seconds = float(found[1]) * _LONG_SECONDS[found[2]] if found else 0
    if not 1 <= seconds <= 100 * _LONG_SECONDS["y"]:
        # Letter case counts here, since whoever writes 6M may mean months.
        raise ValueError(
            f"expected a duration from 1s to 100y, in s, m (minutes), h, d, w or y, as in 90d; got {value!r}"
        )
    return timedelta(seconds=seconds)


Age = Annotated[timedelta, BeforeValidator(_age), PlainSerializer(lambda age: f"{age.total_seconds():f}s")]


class Retention(Section):
    """How long `tidy` lets data stay. None is for ever."""

    archive: Age | None = None
    """How long raw messages stay after their arrival, such as 90d."""
    tables: Age | None = None
    """How long rows stay after the end of their day, such as 2y."""


class Gcp(Section):
    project: Annotated[str, Field(pattern=r"^([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]$")]
    """The project's id."""
    region: Annotated[str, Field(pattern=r"^[a-z]+-[a-z]+\d+$")]
    """Where the jobs run, such as europe-west1."""
    bucket: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]$")]
    """The bucket that holds the archive."""
    dataset: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")] | None = None
    """BigQuery's dataset; by default the spec's `name`."""
    location: Text | None = None
    """BigQuery's location; by default the `region`."""
    topic: TopicName | None = None
    """An existing topic to subscribe to, by its short or full name."""
    image: Text | None = None
    """The container image of Dataflow's workers and the Cloud Run jobs."""
    workers: Annotated[int, Field(ge=1)] | None = None
    """How many workers Dataflow starts with."""
    max_workers: Annotated[int, Field(ge=1)] | None = None
    """The most workers that Dataflow may use."""
    machine_type: Text | None = None
    """The workers' machine type."""
    disk_gb: Annotated[int, Field(ge=10)] | None = None
    """The size of each worker's disk."""
    network: Text | None = None
    """The network of the workers and the Cloud Run jobs."""
    subnetwork: Text | None = None
    """The subnetwork of the workers and the Cloud Run jobs."""
    public_ips: bool = True
    """If false, workers have no public addresses, and the subnetwork needs Private Google Access."""
    service_account: Text | None = None
    """The workers' account, in place of the one that Terraform makes."""
    kms_key: Text | None = None
    """A Cloud KMS key that encrypts the pipeline's data."""
    shards: Annotated[int, Field(ge=1, le=10_000)] = 8
    """How widely the stream's work is spread."""
    options: dict[Text, str | list[str]] = {}
    """Further Beam options, by name."""


class Environment(Section):
    """What `--env` lays over the spec. Each value is checked as part of the spec that results."""

    gcp: Any = None
    """Keys that replace those of the spec's `gcp`."""
    topic: Any = None
    """The topic, in place of the spec's."""
    stream: Any = None
    """Keys that replace those of the spec's `stream`."""
    retention: Any = None
    """Keys that replace those of the spec's `retention`."""


class Spec(Section):
    name: Name
    """Names the topic, the tables and the view."""
    columns: dict[ColumnName, Column] = Field(min_length=1)
    """The table's columns, as `name: TYPE` or with further keys."""
    topic: TopicName | None = None
    """A topic that other pipelines may read too. By default the pipeline has one of its own."""
    message: Message = Message()
    """How a message is opened, if it is not one JSON object."""
    transform: Annotated[str, AfterValidator(_transform)] | None = None
    """A Python function that changes or filters each event, as file.py:function."""
    key: Texts = []
    """The columns that identify an event. Records with the same key are copies, of which one is kept.

    With `all`, records with the same bytes are copies, wherever they stand.
    """
    unique: Annotated[Literal["always", "per_day"], Lower] | None = None
    """Whether a key names one event, or one on each day. The default is always, except under `current`."""
    time: str | None = None
    """The TIMESTAMP, DATETIME or DATE column that chooses an event's day. By default that is the day it arrives."""
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    """Where days begin, and how times with no offset are read, such as America/New_York."""
    keep: Keep = Keep()
    """Which copy of an event wins."""
    nulls: Annotated[list[str], BeforeValidator(listed, json_schema_input_type=str | list[str | bool | None])] = []
    """Texts that mean null, such as N/A."""
    # It changes only what is shown, so it is no part of a plan.
    ignore: Texts = Field(default=[], exclude=True)
    """Fields that are known and unwanted, and so are not reported as new. `*` stands for any characters."""
    rules: dict[Text, Text] = {}
    """`reason: condition`. A row is rejected unless each condition is true."""
    where: Text | None = None
    """A condition. Other rows are counted as filtered, and stay in the archive."""
    lookups: dict[Name, Lookup] = {}
    """Files or tables that add columns to each event."""
    checks: Checks = Checks()
    """What a day must pass before it is published."""
    reports: dict[Name, Annotated[Text | Report, WrapValidator(_report)]] = {}
    """Tables that are published with each day, as `table: query`."""
    views: dict[Name, Text] = {}
    """Views over the events, as `view: query`."""
    current: Current | None = None
    """Adds the view <name>_current, with the latest state of each row of a change feed."""
    subject: str | None = None
    """The column that says whose event it is, for `headrace erase`."""
    retention: Retention = Retention()
    """How long data stays. By default that is for ever."""
    stream: Stream = Stream()
    """Settings of the streaming job."""
    gcp: Gcp | None = None
    """Settings for --target gcp."""
    environments: dict[Text, Annotated[Environment, BeforeValidator(lambda value: value or {})]] = {}
    """Named sets of settings, of which --env lays one over the spec."""

    _folder: Path = Path()
    _environment: str | None = None
    _key_is_all: bool = False

    @model_validator(mode="wrap")
    @classmethod
    def _all_as_key(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        """`key: all` names no column, unless the spec has one that is called so."""
        key, columns = (value.get("key"), value.get("columns")) if isinstance(value, dict) else (None, None)
        if not (isinstance(key, str) and key.lower() == "all") or (isinstance(columns, dict) and key in columns):
            return validate(value)
        spec = validate(value | {"key": []})
        spec._key_is_all = True
        return spec

    @property
    def keeps_repeats(self) -> bool:
        """Whether identical records of one file or message are events of their own."""
        return not (self.key or self._key_is_all)

    @property
    def rules_for_copies(self) -> dict[str, object]:
        """The keys that say what a copy is and which one wins, as they were written."""
        stated = {"key": "all" if self._key_is_all else self.key, "unique": self.unique, "keep": self.keep.stated}
        return {name: value for name, value in stated.items() if value}

    @property
    def unstored(self) -> list[str]:
        return [name for name, column in self.columns.items() if not column.store]

    @property
    def report_queries(self) -> dict[str, str]:
        return {name: each if isinstance(each, str) else each.sql for name, each in self.reports.items()}

    @property
    def queries(self) -> dict[str, str]:
        """The SQL of each report, check and view, under its key in the spec."""
        sections = {"reports": self.report_queries, "checks.sql": self.checks.sql, "views": self.views}
        return {f"{section}.{name}": sql for section, queries in sections.items() for name, sql in queries.items()}

    @property
    def view_names(self) -> list[str]:
        """The views over the pipeline's own view, in an order in which each reads only earlier ones."""
        return [f"{self.name}_current"] * bool(self.current) + list(self.views)

    @property
    def environment(self) -> str | None:
        """The one of `environments` that has been laid over the spec."""
        return self._environment

    @property
    def opens_messages(self) -> bool:
        """Whether a message is anything other than one JSON object that the columns read as it is."""
        return self.message != Message() or self.transform is not None

    @property
    def folder(self) -> Path:
        """Where the spec's file is. Its paths are relative to this."""
        return self._folder
