"""The keys of a spec, with their types and defaults."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WrapValidator,
    model_validator,
)

from headrace import limits
from headrace.spec import patterns, zones

Type = Literal[
    "STRING", "INT64", "FLOAT64", "NUMERIC", "BOOL", "TIMESTAMP", "DATETIME", "DATE", "TIME", "BYTES", "JSON", "RECORD"
]
#: The types that have a date, and so can choose an event's day.
TIME_TYPES = ("TIMESTAMP", "DATETIME", "DATE")
NUMBER_TYPES = ("INT64", "FLOAT64", "NUMERIC")
#: The microseconds in the unit that each format counts.
EPOCH_FORMATS = {
    "epoch_s": 1_000_000,
    "epoch_ms": 1_000,
    "epoch_us": 1,
    "epoch_ns": 0.001,
    "epoch_days": 86_400_000_000,
}
JSON_TEXT = "json_text"
_META_TYPES = {"publish_time": ("TIMESTAMP",), "message_id": ("STRING",), "attributes": ("JSON", "RECORD")}
NUMBER_FORMATS = ("decimal_point", "decimal_comma")
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONG_SECONDS = SECONDS | {"w": 7 * 86400, "y": 365.25 * 86400}


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,199}", value) or "__" in value:
        raise ValueError(f"expected up to 200 letters, digits and single underscores, a letter first; got {value!r}")
    return value


def _column_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,299}", value):
        raise ValueError(
            f"{value!r} cannot name a BigQuery column: use up to 300 letters, digits and underscores, no digit first, "
            "and give the field's own name as `from`"
        )
    if re.match(r"_(TABLE_|FILE_|PARTITION|ROW_TIMESTAMP|_ROOT__|COLIDENTIFIER|CHANGE_)", value.upper()):
        raise ValueError(f"BigQuery reserves names like {value!r}: choose another, and give this one as `from`")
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


def _type_name(value: Any) -> Any:
    name = value.upper() if isinstance(value, str) else value
    if name in ("BIGNUMERIC", "BIGDECIMAL"):
        raise ValueError(
            f"{name} is not supported. Use STRING, which keeps every digit, and cast it in BigQuery; "
            "or NUMERIC, for up to 29 digits and 9 decimals"
        )
    return name


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Name = Annotated[str, AfterValidator(_name)]
ColumnName = Annotated[str, AfterValidator(_column_name)]
Duration = Annotated[
    timedelta, BeforeValidator(_duration), PlainSerializer(lambda length: f"{length.total_seconds():f}s")
]
Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(_listed)]
TopicName = Annotated[str, Field(pattern=r"^(projects/[^/]+/topics/)?[A-Za-z][A-Za-z0-9_.~+%-]{2,254}$")]
TypeName = Annotated[Type, BeforeValidator(_type_name)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Column(Section):
    type: TypeName
    sources: Texts = Field(default=[], alias="from")
    required: bool = False
    repeated: bool = False
    format: Text | None = None
    fields: dict[ColumnName, "Column"] = {}
    expr: Text | None = None
    #: Each of these stands in place of `from`, and reads something other than the record itself.
    attribute: Texts = []
    meta: Literal["publish_time", "message_id", "attributes"] | None = None
    envelope: Texts = []
    #: If false, the value is read for expressions, `where`, lookups and rules, and kept in no table.
    store: bool = True

    @model_validator(mode="before")
    @classmethod
    def _bare_type(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.type == "RECORD") != bool(self.fields):
            raise ValueError("a RECORD needs `fields`, and no other type takes them")
        if self.expr and (self.sources or self.format or self.repeated or self.type in ("RECORD", "JSON")):
            raise ValueError(
                "`expr` computes one plain value: it cannot go with from, format, repeated, RECORD or JSON"
            )
        if any(field.expr for field in self.fields.values()):
            raise ValueError("`expr` belongs on a top-level column, not on a field of a RECORD")
        if sum(map(bool, (self.sources or self.expr, self.attribute, self.meta, self.envelope))) > 1:
            raise ValueError("a column has one source: choose among from, expr, attribute, meta and envelope")
        if not all(field.reads_record for field in self.fields.values()):
            raise ValueError("attribute, meta and envelope belong on a top-level column, not on a field of a RECORD")
        if not all(field.store for field in self.fields.values()):
            raise ValueError("`store` belongs on a top-level column; leave the field out, and read it by its path")
        if self.meta and (self.type not in _META_TYPES[self.meta] or self.repeated or self.format):
            raise ValueError(f"{self.meta} is one {' or '.join(_META_TYPES[self.meta])}, and takes no format")
        if self.format:
            _check_format(self.type, self.format)
        return self

    @property
    def reads_record(self) -> bool:
        """Whether its value comes from the record's own fields."""
        return not (self.expr or self.attribute or self.meta or self.envelope)

    @property
    def scalar(self) -> bool:
        return not self.repeated and self.type not in ("RECORD", "JSON")


def _check_format(kind: Type, pattern: str) -> None:
    if kind in NUMBER_TYPES:
        if pattern not in NUMBER_FORMATS:
            raise ValueError(f"the format of a number is decimal_point or decimal_comma; got {pattern!r}")
    elif kind in ("RECORD", "JSON"):
        if pattern != JSON_TEXT:
            raise ValueError(f"the only format of a {kind} is {JSON_TEXT}; got {pattern!r}")
    elif kind == "TIME":
        units = [unit for unit in EPOCH_FORMATS if unit != "epoch_days"]
        letters = patterns.directives(pattern)
        if pattern not in units and not (letters & set("HI") and letters <= set("HIpMSf")):
            raise ValueError(
                "expected a strptime pattern with an hour and no date or zone, such as '%H.%M', "
                f"or a count from midnight: {', '.join(units)}; got {pattern!r}"
            )
    elif kind not in TIME_TYPES:
        raise ValueError(f"a {kind} takes no format")
    elif pattern not in EPOCH_FORMATS and not _has_year(patterns.directives(pattern)):
        raise ValueError(
            f"expected the format {', '.join(EPOCH_FORMATS)}, or a strptime pattern with a year, "
            f"such as '%d/%m/%Y %H:%M'; got {pattern!r}"
        )


def _has_year(letters: set[str]) -> bool:
    """ISO 8601's year of weeks, %G, counts only together with its week and a weekday."""
    if letters & set("GV"):
        return letters >= set("GV") and bool(letters & set("aAuw"))
    return bool(letters & set("Yy"))


class Take(Section):
    """A column that a lookup adds. With no type it is a STRING from a file, and keeps its own type from a table."""

    source: Text = Field(alias="from")
    type: TypeName | None = None
    format: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: Any) -> Any:
        return {"from": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _plain(self) -> Self:
        if self.type == "RECORD":
            raise ValueError("a lookup cannot take a RECORD: take its fields, or take it as JSON")
        if self.format:
            _check_format(self.type or "STRING", self.format)
        return self


class Lookup(Section):
    file: Text | None = None
    table: Annotated[str, Field(pattern=r"^[\w-]+(\.[\w-]+){0,2}$")] | None = None
    match: dict[str, Text] = Field(min_length=1)
    take: dict[ColumnName, Take] = {}
    missing: Literal["reject", "keep"] = "reject"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.table is None):
            raise ValueError("expected exactly one of `file` and `table`")
        return self


class Keep(Section):
    """Which copy of an event wins. `keep: first` leaves `latest` unset."""

    latest: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _first(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() != "first":
            raise ValueError(f"expected first or {{latest: column}}; got {value!r}")
        return {} if isinstance(value, str) else value


def _split(value: Any) -> Any:
    return {"true": True, "false": False}.get(value.lower(), value) if isinstance(value, str) else value


def _transform(value: str) -> str:
    if not re.fullmatch(r".+\.py:[^\W\d]\w*", value):
        raise ValueError(f"expected a file and a function, such as clean.py:clean; got {value!r}")
    return value


Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Message(Section):
    """How a message is opened into records."""

    format: Annotated[Literal["json", "avro", "protobuf"], Lower] = "json"
    #: One file, or a file for each of Pub/Sub's revision ids.
    schemas: Text | dict[Text, Text] | None = Field(default=None, alias="schema")
    #: The full name of a Protobuf message.
    type: Text | None = None
    compression: Annotated[Literal["gzip", "zstd"], Lower] | None = None
    #: True for a JSON list or JSON Lines, or the path of a list.
    split: Annotated[Text | bool, BeforeValidator(_split)] = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.format != "json") != bool(self.schemas):
            raise ValueError("the formats avro and protobuf need a `schema`, and json takes none")
        if (self.format == "protobuf") != bool(self.type):
            raise ValueError("the format protobuf needs a `type`, the message's full name, and no other takes one")
        return self

    @property
    def schema_files(self) -> list[str]:
        return [self.schemas] if isinstance(self.schemas, str) else list((self.schemas or {}).values())


class Checks(Section):
    max_rejected: Annotated[float, Field(ge=0, le=1)] | None = None
    volume_band: Annotated[float, Field(ge=0)] | None = None
    sql: dict[Text, Text] = {}


def _days_back(value: Any) -> str:
    found = re.fullmatch(r"(\d{1,9}) *(d|days?)", str(value).strip().lower())
    if not (found and 0 < int(found[1]) <= limits.DAYS_PER_REPLAY):
        raise ValueError(f"expected whole days from 1d to {limits.DAYS_PER_REPLAY}d, such as 6d; got {value!r}")
    return f"{int(found[1])}d"


class Report(Section):
    """A report that reads earlier days too. One that reads only its own day is just its query."""

    sql: Text
    lookback: Annotated[str, BeforeValidator(_days_back)] | None = None


def _report(value: Any, _: Any) -> "str | Report":
    """Choosing here keeps the names of a union's members out of the errors."""
    if isinstance(value, str) and value:
        return value
    report = Report.model_validate(value)
    return report if report.lookback else report.sql


class Current(Section):
    """The view `<name>_current`: the last change of each row of a table that the events describe."""

    by: Texts = Field(min_length=1)
    latest: Texts = Field(min_length=1)
    deleted: Text | None = None


class Stream(Section):
    #: None leaves it to the runner: 1 s in a process of its own, 10 s on Dataflow.
    window: Duration | None = None
    dedupe_for: Duration = timedelta(hours=1)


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

    #: This counts from a message's arrival.
    archive: Age | None = None
    #: This counts from the end of an event's day.
    tables: Age | None = None


class Gcp(Section):
    project: Annotated[str, Field(pattern=r"^([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]$")]
    region: Annotated[str, Field(pattern=r"^[a-z]+-[a-z]+\d+$")]
    bucket: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]$")]
    dataset: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")] | None = None
    location: Text | None = None
    topic: TopicName | None = None
    image: Text | None = None
    workers: Annotated[int, Field(ge=1)] | None = None
    max_workers: Annotated[int, Field(ge=1)] | None = None
    machine_type: Text | None = None
    disk_gb: Annotated[int, Field(ge=10)] | None = None
    network: Text | None = None
    subnetwork: Text | None = None
    public_ips: bool = True
    service_account: Text | None = None
    kms_key: Text | None = None
    shards: Annotated[int, Field(ge=1, le=10_000)] = 8
    options: dict[Text, str | list[str]] = {}


class Environment(Section):
    """What `--env` lays over the spec. Each value is checked as part of the spec that results."""

    gcp: Any = None
    topic: Any = None
    stream: Any = None
    retention: Any = None


class Spec(Section):
    name: Name
    columns: dict[ColumnName, Column] = Field(min_length=1)
    topic: TopicName | None = None
    message: Message = Message()
    transform: Annotated[str, AfterValidator(_transform)] | None = None
    key: Texts = []
    time: str | None = None
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    keep: Keep = Keep()
    nulls: Annotated[list[str], BeforeValidator(_listed)] = []
    rules: dict[Text, Text] = {}
    where: Text | None = None
    lookups: dict[Name, Lookup] = {}
    checks: Checks = Checks()
    reports: dict[Name, Annotated[Text | Report, WrapValidator(_report)]] = {}
    views: dict[Name, Text] = {}
    current: Current | None = None
    subject: str | None = None
    retention: Retention = Retention()
    stream: Stream = Stream()
    gcp: Gcp | None = None
    environments: dict[Text, Annotated[Environment, BeforeValidator(lambda value: value or {})]] = {}

    _folder: Path = Path()
    _environment: str | None = None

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
    def lookbacks(self) -> dict[str, int]:
        """How many earlier days each report says that it reads, for those that do."""
        return {name: int(str(each.lookback)[:-1]) for name, each in self.reports.items() if isinstance(each, Report)}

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
