"""What the methods of `Pipeline` return. Each field has the name that it has in the command's JSON."""

import datetime
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from headrace.errors import UsageError

if TYPE_CHECKING:
    from headrace.consumer.redrive import Redriven as Redriven
    from headrace.files.export import Exported as Exported
    from headrace.producer.infer.preview import Checked as Checked
    from headrace.replay.audit.rows import Audit as Audit
    from headrace.replay.audit.trace import Traced as Traced
    from headrace.replay.erase.erasure import Erased as Erased
    from headrace.replay.status.facts import Status as Status
    from headrace.replay.status.health import Health as Health
    from headrace.replay.tidy.tidying import Tidied as Tidied
    from headrace.services.dead_letters.purging import Purged as Purged

#: These results are defined beside the work that makes them. They are imported on first use, to keep `--help` quick.
_DEFINED_IN = {
    "Audit": "headrace.replay.audit.rows",
    "Checked": "headrace.producer.infer.preview",
    "Erased": "headrace.replay.erase.erasure",
    "Exported": "headrace.files.export",
    "Health": "headrace.replay.status.health",
    "Purged": "headrace.services.dead_letters.purging",
    "Redriven": "headrace.consumer.redrive",
    "Status": "headrace.replay.status.facts",
    "Tidied": "headrace.replay.tidy.tidying",
    "Traced": "headrace.replay.audit.trace",
}

if not TYPE_CHECKING:  # A type checker that saw this function would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _DEFINED_IN:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_DEFINED_IN[name]), name)


@dataclass(frozen=True)
class DayResult:
    """One day of a `replay` or a `load`."""

    date: datetime.date
    run_id: str
    raw: int
    kept: int
    duplicates: int
    rejected: int
    filtered: int
    status: Literal["published", "held", "planned"]
    failed_checks: list[str]
    #: The figures of each failed check.
    findings: dict[str, str]
    #: How many messages were rejected for each reason.
    reasons: dict[str, int]
    #: The table in which a held day's rows are kept.
    candidate: str | None
    #: Whether `force` would override every failed check.
    forceable: bool
    #: Only a dry run fills in the next four.
    added: int | None = None
    removed: int | None = None
    changed: int | None = None
    examples: dict[str, list[dict[str, Any]]] | None = None
    #: The erased subjects' rows that a load left out, which are not among `raw`. None with no `subject`.
    erased: int | None = None


class LoadError(UsageError):
    """Some files could not be loaded. `days` has the days that the others rebuilt."""

    def __init__(self, message: str, days: list[DayResult]) -> None:
        super().__init__(message)
        self.days = days


@dataclass(frozen=True)
class Initialized:
    spec_path: Path
    summary: str
    #: What was guessed, and what could not be.
    notes: list[str]


@dataclass(frozen=True)
class Published:
    published: int


@dataclass(frozen=True)
class Consumed:
    received: int
    written: int
    duplicates: int
    rejected: int
    filtered: int
    retries: int
    #: None unless the spec has a `subject`, or some were erased.
    erased: int | None = None


@dataclass(frozen=True)
class DeadLetter:
    message_id: str
    reason: str
    #: None if the message was too large for a dead letter and is not in the archive either.
    data: bytes | None
    #: These are the message's own, not those of its letter.
    attributes: dict[str, str]
    publish_time: datetime.datetime


@dataclass(frozen=True)
class Described:
    """A table or a view."""

    name: str
    #: The type of each column, in GoogleSQL.
    columns: dict[str, str]


@dataclass(frozen=True)
class Deployed:
    name: str
    #: `replace` means that the running job was drained, and a new one started.
    action: Literal["start", "update", "replace"]
    dry_run: bool
    job_id: str | None
    previous_job_id: str | None
    #: The job's page in the console, and the state that the previous job was found in.
    url: str | None
    previous_state: str | None
    #: After a job that did not drain, the time from which the subscription delivers its messages again.
    seek_time: datetime.datetime | None = None
    #: Whether that time is before all that Pub/Sub retains, because it is not known how far the job had got.
    seeks_everything: bool = False
