"""The record of each rebuild, in `<name>_runs`, and what it says of each day."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

from headrace.archive.sources import Listing, Sources
from headrace.identity import short_hash
from headrace.job import Job
from headrace.spec import Spec, zones
from headrace.tables import COUNTS, FORMAT_VERSION, Tables
from headrace.timed_names import timed_name

#: A day that was asked for but has no messages cannot be mended, so its hold is dropped after this long.
EMPTY_HOLD = timedelta(days=7)
#: A run of `replay --force` has a finding of this name: the operator has accepted the day as its archive then stood.
FORCED = "forced"

#: A `rebuild` makes the day from its archive, and `reports` redoes only its checks and reports. An `erasure` or an
#: `expiry` takes something out of what was published. No check judges those two, and a held day stays held.
Action = Literal["rebuild", "reports", "erasure", "expiry"]
#: The ids of the last two start with this, as none from `--run-id` can.
_AMENDED = "amended."


@dataclass(frozen=True)
class Finding:
    """The outcome of one check, with its figures."""

    name: str
    passed: bool
    finding: str
    #: Whether --force overrides it.
    forceable: bool = True
    #: Whether it was overridden when these same rows were published, and so holds nothing now.
    accepted: bool = False


@dataclass
class Run:
    run_id: str
    day: date
    started_at: datetime
    #: The plan that built the day: its fingerprint, its generation and its time rule. Format 1 has only the first.
    #: The fingerprint is empty once the day's rows have expired.
    plan: str
    generation: int | None = None
    time_rule: str | None = None
    #: The sources that the day was built from: their fingerprint, the number of objects, and each load's summary.
    archive_fingerprint: str = ""
    objects: int = 0
    loads: list[dict[str, str]] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNTS, 0))
    checks: list[Finding] = field(default_factory=list)
    action: Action = "rebuild"
    #: A name for the day's rows as this run left them, and one for the earlier days' rows that its reports read.
    rows_version: str = ""
    looked_back: str | None = None
    sealed: bool = False
    status: Literal["published", "held", "planned"] = "planned"
    finished_at: datetime | None = None
    # The rest is for the command's result, and is not stored.
    reasons: dict[str, int] = field(default_factory=dict)
    changes: dict[str, Any] | None = None
    candidate: str | None = None
    erased: int | None = None
    #: What `erasures_begun` gave before the day was staged. If it has changed since, the run cannot commit.
    erasures_seen: int | None = None

    @property
    def failed(self) -> list[Finding]:
        return [check for check in self.checks if not check.passed]

    def holds(self, force: bool) -> list[Finding]:
        """The failed checks that keep the day from publishing."""
        return [check for check in self.failed if not (check.accepted or (force and check.forceable))]

    def amended(self, action: Action, **changes: Any) -> "Run":
        """A run to follow this published one, and to stand for the same sources."""
        run_id = f"{_AMENDED}{timed_name()}_{self.day.isoformat().replace('-', '')}"
        return replace(self, run_id=run_id, action=action, erasures_seen=None, **changes)

    def insertion(self, tables: Tables) -> tuple[str, dict[str, Any]]:
        """The statement that stores this run, and its parameters."""
        values = {
            "run_id": self.run_id,
            "event_date": self.day,
            "status": self.status,
            "is_current": self.status == "published",
            "started_at": self.started_at,
            "finished_at": datetime.now(UTC),
            **self.counts,
            "checks": json.dumps([vars(check) for check in self.checks]),
            "loads": json.dumps(self.loads),
            "objects": self.objects,
            "archive_fingerprint": self.archive_fingerprint,
            "plan": self.plan,
            "epoch": tables.epoch,
            "format_version": FORMAT_VERSION,
            "generation": self.generation,
            "time_rule": self.time_rule,
            "action": self.action,
            "rows_version": self.rows_version,
            "looked_back": self.looked_back,
            "sealed": self.sealed,
        }
        names, parameters = ", ".join(values), ", ".join(f"@{name}" for name in values)
        return f"INSERT INTO {tables.warehouse.ref(tables.runs)} ({names}) VALUES ({parameters})", values


def rows_version(archive_fingerprint: str, plan: str) -> str:
    return short_hash([archive_fingerprint, plan])


def looked_back(day: date, reach: int, published: Mapping[date, Run]) -> str | None:
    """Names the rows of the `reach` days before this one, as these runs published them."""
    earlier = map(date.fromordinal, range(max(1, day.toordinal() - reach), day.toordinal()))
    versions = [(each, published[each].rows_version) for each in earlier if each in published]
    return f"{reach}d {short_hash(versions)}" if reach else None


def reports_are_behind(run: Run, published: Mapping[date, Run]) -> bool:
    """Whether a day that the run's reports looked back on has changed since."""
    return run.looked_back != looked_back(run.day, int((run.looked_back or "0").partition("d")[0]), published)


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
            loads=json.loads(row["loads"]),
            counts={name: row[name] for name in COUNTS},
            checks=[Finding(**check) for check in json.loads(row["checks"])],
            action=row.get("action") or "rebuild",
            rows_version=row.get("rows_version") or rows_version(row["archive_fingerprint"], row["plan"]),
            looked_back=row.get("looked_back"),
            sealed=bool(row.get("sealed")),
            status=row["status"],
        )
        for row in rows.to_pylist()
    ]


def published(tables: Tables) -> dict[date, Run]:
    """The run whose rows each day now holds."""
    return {run.day: run for run in _read(tables, "AND is_current", {})}


def held(tables: Tables) -> dict[date, Run]:
    """The days whose last run was held."""
    # Format 1 has no `action`, so the runs that judged nothing are told by their ids.
    last = f"AND NOT STARTS_WITH(run_id, '{_AMENDED}') "
    last += "QUALIFY ROW_NUMBER() OVER (PARTITION BY event_date ORDER BY finished_at DESC) = 1"
    recently = datetime.now(UTC) - EMPTY_HOLD
    return {
        run.day: run
        for run in _read(tables, last, {})
        if run.status == "held" and (run.objects or run.sealed or run.started_at > recently)
    }


def latest(tables: Tables, most: int) -> list[Run]:
    """The newest comes first."""
    return _read(tables, f"ORDER BY finished_at DESC LIMIT {int(most)}", {})


def of_day(tables: Tables, day: date) -> list[Run]:
    """The oldest comes first."""
    return _read(tables, "AND event_date = @day ORDER BY finished_at", {"day": day})


def erasures_begun(tables: Tables) -> int:
    found = tables.warehouse.query(f"SELECT MAX(erasures) AS n FROM {tables.warehouse.ref(tables.lock)}")
    return found["n"][0].as_py() or 0


def today(spec: Spec) -> date:
    return datetime.now(zones.zone(spec.timezone)).date()


def first_day_kept(spec: Spec) -> date:
    """Every earlier day is past `retention.tables`."""
    age = spec.retention.tables
    return (datetime.now(UTC) - age).astimezone(zones.zone(spec.timezone)).date() if age else date.min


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


def is_current(run: Run | None, sources: Sources, job: Job) -> bool:
    """Whether a published run was built from these sources and this job's plan. Any plan will do for a sealed day."""
    return bool(run and run.archive_fingerprint == sources.fingerprint and _has_plan_of(job, run))


def _has_plan_of(job: Job, run: Run) -> bool:
    return run.sealed or run.plan == job.fingerprint


def fingerprint_of(run: Run | None) -> str:
    """That of the sources which a day's published run read. A day that has none has read nothing."""
    return run.archive_fingerprint if run else Sources().fingerprint


@dataclass(frozen=True)
class Standing:
    """How every day stands. A day is held, else pending if it is stale or its reports are behind, else published."""

    published: dict[date, Run]
    held: dict[date, Run]
    #: A day that the listing does not cover is taken to be as its published run found it.
    listing: Listing
    altered: dict[date, int]
    #: The days whose archive is not what their published run read.
    changed: set[date]
    #: The days whose published rows are not what a rebuild would give, or that have never been published.
    stale: set[date]
    #: The days that are past `retention.tables`. They are never stale.
    past: set[date]
    #: The days that were held, never published, and have no messages any more, as after refiling. They are not held.
    emptied: set[date]

    @classmethod
    def read(cls, job: Job, listing: Listing | None = None) -> "Standing":
        """Without a `listing`, the whole archive is listed. A held day that it lacks is listed anew."""
        tables = job.tables
        runs, holds, by_hand = published(tables), held(tables), altered(tables)
        listing = listing or Listing(job.archive.days())
        listing = job.archive.relisted(listing, (day for day in holds if day not in listing.days))
        emptied = {day for day, run in holds.items() if run.objects} - runs.keys() - listing.days.keys()
        holds = {day: run for day, run in holds.items() if day not in emptied}
        every, first = listing.days.keys() | runs.keys(), first_day_kept(job.spec)
        past = {day for day in every if day < first}
        changed = {
            day
            for day in filter(listing.covers, every)
            if day not in runs or runs[day].archive_fingerprint != listing.days.get(day, Sources()).fingerprint
        }
        replanned = {day for day, run in runs.items() if not _has_plan_of(job, run)}
        stale = (changed | replanned | by_hand.keys()) - past
        return cls(runs, holds, listing, by_hand, changed, stale, past, emptied)

    @property
    def archived(self) -> dict[date, Sources]:
        return self.listing.days

    @property
    def pending(self) -> list[date]:
        behind = {day for day, run in self.published.items() if reports_are_behind(run, self.published)}
        return sorted((self.stale | behind) - self.held.keys() - self.past)

    @property
    def sealed(self) -> set[date]:
        return {day for day, run in self.published.items() if run.sealed}

    @property
    def settled(self) -> set[date]:
        """The published days whose rows need no rebuild."""
        return self.published.keys() - self.stale - self.held.keys() - self.past

    def to_rebuild(self, most: int | None = None, unfinished_from: date = date.max) -> list[date]:
        """The stale days, and the held ones that have messages, in order.

        With a limit, days whose archive has changed since their last run are chosen first, and then the newest. No day
        that may fail to publish can keep the others waiting: held days come later, and take turns, and the days from
        `unfinished_from` come last.
        """

        def urgency(day: date) -> tuple[bool, bool, bool, float]:
            hold = self.held.get(day)
            now = self.archived.get(day, Sources()).fingerprint
            changed = hold.archive_fingerprint != now if hold else day in self.changed
            turn = -(hold.finished_at or hold.started_at).timestamp() if hold else day.toordinal()
            return day < unfinished_from, changed, not hold, turn

        days = self.stale | (self.held.keys() & (self.archived.keys() | self.sealed))
        return sorted(sorted(days, key=urgency, reverse=True)[:most])
