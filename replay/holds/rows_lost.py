"""`rows_lost`: published rows go only where the user's request plainly covers them.

A row can go because its load is replaced, or because its message is now turned away. `losses.py` covers a message that
is no longer there at all, for which the way on is another.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date

from headrace.archive.loads import LoadRecord
from headrace.decode import reason_group
from headrace.display import counted
from headrace.plan import edits
from headrace.plan.job import Job
from headrace.replay.rebuild.candidate import Candidate
from headrace.replay.rebuild.ranking import IS_LOADED
from headrace.replay.runs.record import Finding, Run
from headrace.tables.definitions import Tables, among
from headrace.target import Target

ROWS_LOST = "rows_lost"
#: A later attempt at a replacement reads the held run's finding. It starts so if the replacement was asked for, and
#: ends so if the user named its day.
_ASKED_FOR = ("replaces ", "replacing ")
_ON_A_NAMED_DAY = ", however few rows that leaves"
_REASONS_READ = 1_000
_REASONS_SHOWN = 3


@dataclass(frozen=True)
class Consent:
    """What the operator has allowed, by the command and its flags."""

    #: Publish even if the spec's checks fail.
    force: bool = False
    #: Whether `force` also accepts the loss of published rows. That of `replay` does; that of `load` does not.
    covers_losses: bool = True
    #: For each day, the loads that this very command has asked to set aside.
    replacing: Mapping[date, frozenset[str]] = field(default_factory=dict)
    #: The days on which it may leave under half of the loaded rows: one that --date names, or whose file is read anew.
    named: Collection[date] = ()
    #: The days that may publish though the archive has nothing for them: those that `replay --force` names, and those
    #: that had only the spoilt last row of a cut file.
    may_be_empty: Collection[date] = ()

    @property
    def accepts_losses(self) -> bool:
        return self.force and self.covers_losses


def by_replacement(
    job: Job,
    run: Run,
    held: Run | None,
    dropped: Mapping[str, LoadRecord],
    consent: Consent,
    candidate: Candidate | None,
    days: str,
) -> Finding:
    """Whether the run may publish without these loads. `days` are the flags with which `replay` would choose it."""
    files = ", ".join(record.file for record in dropped.values())
    target, earlier = job.target, _asked_before(run, held)
    if not _has_rows_of(job.tables, run.day, dropped.values()):
        return Finding(ROWS_LOST, True, f"drops no row of {files}")
    if not (earlier or dropped.keys() <= consent.replacing.get(run.day, set())):
        problem = f"a replacement of {files} has not been published, and this run would drop those rows"
    elif run.day in consent.named or (earlier and earlier.finding.endswith(_ON_A_NAMED_DAY)):
        return Finding(ROWS_LOST, True, f"replaces {files}{_ON_A_NAMED_DAY}")
    elif candidate and (counts := _loaded_rows(candidate))[1] * 2 < counts[0]:
        problem = f"replacing {files} would leave {counts[1]:,} of the day's {counts[0]:,} loaded rows"
    else:
        return Finding(ROWS_LOST, True, f"replaces {files}")
    ways = (
        f"To accept it, run its `load --replace` again with --date {run.day}, or: "
        f"{target.command(f'replay {days} --force')}. To keep the rows: "
        + target.command(f"replay {days} --withdraw-replacement")
    )
    return Finding(ROWS_LOST, False, f"{problem}. {ways}", consent.covers_losses)


def by_sealed_replacement(target: Target, day: date) -> Finding:
    return Finding(
        ROWS_LOST,
        False,
        "the day was sealed before this replacement was published, so its loads can no longer be told apart. Withdraw "
        f"it: {target.command(f'replay --date {day} --withdraw-replacement')}",
        forceable=False,
    )


def by_rejection(
    job: Job, stored: Tables, published: Run, rejected: str, consent: Consent, days: str
) -> Iterator[Finding]:
    """The day's rows in `stored` whose messages are in `rejected`, for a reason that no edit of the spec explains."""
    asked = edits.since(job, published.plan.partition("+")[0])
    if asked.any_reason or not published.counts["kept"]:
        return
    found = stored.warehouse.query(
        f"""SELECT reason, COUNT(*) AS n FROM {rejected} AS _message WHERE EXISTS (
              SELECT 1 FROM {stored.warehouse.ref(stored.daily)} AS _headrace_row
              WHERE _headrace_row.event_date = DATE '{published.day}'
                AND _headrace_row._message_id = _message.message_id
                AND _headrace_row._publish_time = _message.publish_time)
            GROUP BY reason ORDER BY n DESC, reason LIMIT {_REASONS_READ}"""
    )
    reasons: Counter[str] = Counter()
    for row in (row for row in found.to_pylist() if not asked.explain(row["reason"])):
        reasons[reason_group(row["reason"])] += row["n"]
    if not reasons:
        return
    why = "; ".join(reason for reason, _ in reasons.most_common(_REASONS_SHOWN))
    yield Finding(
        ROWS_LOST,
        False,
        f"{counted(reasons.total(), 'published row')} would go ({why}), and no edit of the spec asks for that. If a "
        "lookup has lost entries, put them back, or give it `missing: keep`. To drop the rows: "
        + job.target.command(f"replay {days} --force"),
        consent.covers_losses,
    )


def as_one(findings: list[Finding]) -> list[Finding]:
    """A run's findings go by their names, so those of this name are joined if they fail."""
    failed = [finding for finding in findings if not finding.passed]
    forceable = all(finding.forceable for finding in failed)
    return (
        [Finding(ROWS_LOST, False, " Also, ".join(each.finding for each in failed), forceable)] if failed else findings
    )


def _asked_before(run: Run, held: Run | None) -> Finding | None:
    """The finding of the day's held run that says that it was asked for, if this run has no further messages.

    With more messages it does not count as asked for, since they could make up the volume of a half-empty file.
    """
    if held is None:
        return None
    # Refiling changes the fingerprint, though not the messages.
    alike = held.loads == run.loads and held.counts["raw"] >= run.counts["raw"] > 0
    asked = (check for check in held.checks if check.finding.startswith(_ASKED_FOR))
    return next(asked, None) if alike or held.archive_fingerprint == run.archive_fingerprint else None


def _has_rows_of(tables: Tables, day: date, loads: Iterable[LoadRecord]) -> bool:
    """All messages of a load have one publish time."""
    times = ", ".join(f"TIMESTAMP '{load.loaded_at.isoformat(' ')}'" for load in loads)
    rows = f"FROM {tables.warehouse.ref(tables.daily)} WHERE {among([day])} AND _publish_time IN ({times})"
    return len(tables.warehouse.query(f"SELECT 1 AS found {rows} LIMIT 1")) > 0


def _loaded_rows(candidate: Candidate) -> tuple[int, int]:
    """How many events from files the day has, and how many the candidate has."""
    warehouse = candidate.tables.warehouse
    before, after = (
        f"(SELECT COUNT(DISTINCT _key) FROM {rows} AS _headrace_row WHERE {among([candidate.day])} AND {IS_LOADED})"
        for rows in (warehouse.ref(candidate.tables.daily), candidate.ranked.copies)
    )
    [found] = warehouse.query(f"SELECT {before} AS was, {after} AS would_be").to_pylist()
    return found["was"], found["would_be"]
