"""The record of one rebuild of one day, as `<name>_runs` keeps it."""

from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, Literal

from headrace.plan.identity import short_hash
from headrace.tables.definitions import COUNTS
from headrace.timed_names import timed_name

#: A `rebuild` makes the day from its archive, and `reports` redoes only its checks and reports. An `erasure` or an
#: `expiry` takes something out of what was published, and so does `beaten`, when another day has a better copy of an
#: event. No check judges those three, and a held day stays held.
Action = Literal["rebuild", "reports", "erasure", "expiry", "beaten"]
#: The ids of the last three start with this, as none from `--run-id` can.
AMENDED = "amended."
#: The `looked_back` of a day whose reports are known to be behind.
BEHIND = ""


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
    #: The name of the list of those objects. A held run has none, nor has one of a sealed day or of an earlier format.
    manifest: str | None = None
    loads: list[dict[str, str]] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNTS, 0))
    checks: list[Finding] = field(default_factory=list)
    action: Action = "rebuild"
    #: A name for the day's rows as this run left them, and one for the other days' rows that its reports read.
    rows_version: str = ""
    looked_back: str | None = None
    sealed: bool = False
    #: The shape of the day's records, as the JSON that `drift.profile` writes and reads.
    empty_values: str | None = None
    unnamed_fields: str | None = None
    #: Whether the copy that beat one of the day's rows has gone since.
    loser_returns: bool = False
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
    def ended_at(self) -> datetime:
        return self.finished_at or self.started_at

    @property
    def failed(self) -> list[Finding]:
        return [check for check in self.checks if not check.passed]

    def holds(self, force: bool) -> list[Finding]:
        """The failed checks that keep the day from publishing."""
        return [check for check in self.failed if not (check.accepted or (force and check.forceable))]

    def amended(self, action: Action, **changes: Any) -> "Run":
        """A run to follow this published one, and to stand for the same sources."""
        run_id = f"{AMENDED}{timed_name()}_{self.day.isoformat().replace('-', '')}"
        return replace(self, run_id=run_id, action=action, erasures_seen=None, **changes)


def rows_version(archive_fingerprint: str, plan: str) -> str:
    return short_hash([archive_fingerprint, plan])
