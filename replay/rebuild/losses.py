"""The checks that keep published messages from vanishing. None needs a setting.

A run may leave out a message that the day's published run had only if the message's load was replaced, and only if
that replacement is being judged as it was asked for. Anything else takes `replay --force`.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, datetime

from headrace.archive.epoch import Archive
from headrace.archive.loads import LoadRecord, Loads
from headrace.archive.sources import Sources
from headrace.replay.rebuild.work_tables import absent_from
from headrace.replay.runs import Finding, Run
from headrace.tables import Tables
from headrace.target import Target

HELD_REPLACEMENT = "held_replacement"
ARCHIVE_SHRANK = "archive_shrank"
MOVES_TO_REPLACED = "moves_to_replaced_day"
RESTORE = "Restore its objects from a backup or, if they came from files, load those again with --replace."


def dropped_loads(loads: Loads, sources: Sources, published: Run | None) -> dict[str, LoadRecord]:
    """The loads that the published run counted and that have since been set aside."""
    if not (published and published.loads):
        return {}
    records = {load_id: loads.record(load_id) for load_id in sorted(sources.set_aside)}
    return {load_id: record for load_id, record in records.items() if record.summary in published.loads}


def is_retried(run: Run, held: Run | None) -> bool:
    """Whether the run has the same sources as the day's held run, which in turn had those that were asked for.

    Then only a mended spec or a changed neighbour can make the checks pass, and not rows that came from elsewhere.
    """
    if held is None or any(check.name == HELD_REPLACEMENT for check in held.failed):
        return False
    # Refiling changes the fingerprint, though not the messages.
    alike = held.loads == run.loads and held.counts["raw"] == run.counts["raw"] > 0
    return alike or held.archive_fingerprint == run.archive_fingerprint


def replacement(target: Target, days: str, dropped: Iterable[LoadRecord], as_asked: bool, forceable: bool) -> Finding:
    """`days` are the flags with which `replay` would choose the day again."""
    files = ", ".join(record.file for record in dropped)
    if as_asked:
        return Finding(HELD_REPLACEMENT, True, f"replaces {files}")
    return Finding(
        HELD_REPLACEMENT,
        False,
        f"a replacement of {files} has not been published, and this run would drop those rows. To accept it, run its "
        f"`load --replace` again, or: {target.command(f'replay {days} --force')}. To withdraw it: "
        + target.command(f"replay {days} --withdraw-replacement"),
        forceable,
    )


def replacement_when_sealed(target: Target, day: date) -> Finding:
    return Finding(
        HELD_REPLACEMENT,
        False,
        "the day was sealed before this replacement was published, so its loads can no longer be told apart. Withdraw "
        f"it: {target.command(f'replay --date {day} --withdraw-replacement')}",
        forceable=False,
    )


def deleted_rows(tables: Tables, sealed: Run) -> int:
    """How many rows have gone from a sealed day's `_daily`, which is their only copy."""
    sql = f"SELECT COUNT(*) AS n FROM {tables.warehouse.ref(tables.daily)} WHERE event_date = @day"
    return max(0, sealed.counts["kept"] - tables.warehouse.query(sql, {"day": sealed.day})["n"][0].as_py())


def moves_to_replaced(target: Target, loads: Loads, day: date, bound: Iterable[tuple[str, date]]) -> Finding:
    """`bound` has each load whose records would leave the day for one where it was replaced, with that day."""
    moves = ", ".join(sorted(f"{loads.record(load_id).file} to {other}" for load_id, other in bound))
    return Finding(
        MOVES_TO_REPLACED,
        False,
        f"the transform moves rows of {moves}, where that file was replaced, so they would count on no day. To keep "
        "them, load all the files that should count there, with --replace and --date. To drop them: "
        + target.command(f"replay --date {day} --force"),
        forceable=False,
    )


def withdraw(archive: Archive, day: date, published: Run | None) -> list[LoadRecord] | None:
    """Undo the day's requests that its published run has not seen. Returns the loads that they had brought in.

    Returns None if there is no such request.
    """
    loads, sources = archive.loads, archive.sources(day)
    dropped = dropped_loads(loads, sources, published)
    if not (published and dropped):
        return None

    def unpublished(load_ids: Iterable[str]) -> set[str]:
        return {each for each in load_ids if loads.finished(each) and loads.record(each).summary not in published.loads}

    leaving: set[str] = set()
    set_aside_before: frozenset[str] = frozenset()
    for request in reversed(archive.replacements(day)):
        if unpublished(request.replaced) == request.replaced:
            set_aside_before = request.replaced
            break
        # A request of version 1 does not say which loads it brought in.
        leaving |= unpublished(request.replacing if request.version > 1 else sources.loads)
    archive.swap_loads(day, leaving, sources.set_aside - set_aside_before - leaving)
    return loads.records(leaving)


@dataclass(frozen=True)
class Missing:
    """How many of a day's messages are in the tables but not in the archive."""

    published: int
    #: These were streamed, and no run has published them.
    streamed: int


@dataclass(frozen=True)
class Found:
    """What an archive holds. Each text is a subquery with `message_id` and `publish_time`."""

    #: Every record of its messages.
    records: str
    #: Those among them that are there only because their batch is, and that no day is known to own.
    unclaimed: str | None
    #: Whether a message may be split otherwise than it was, so that any record of it shows that it is there.
    by_message: bool = True

    def lacks(self, was_owned: str = "TRUE", prefix: str = "") -> str:
        """A condition that `_headrace_record` is lost. `was_owned` is SQL for whether it counted on its day."""
        gone = absent_from(self.records, self.by_message, prefix)
        if not self.unclaimed:
            return gone
        return f"({gone} OR ({was_owned} AND NOT {absent_from(self.unclaimed, prefix=prefix)}))"


def recorded_messages(tables: Tables, only_kept: bool = False, replaced: Collection[LoadRecord] = ()) -> str:
    """A subquery of the records that the published runs saw, with the columns of `__duplicates`.

    A record of a `replaced` load is left out of the day that it moved away from, since its new day may have dropped it.
    """
    ref = tables.warehouse.ref
    kept = (
        "SELECT event_date, _message_id AS message_id, _publish_time AS publish_time, FALSE AS elsewhere "
        f"FROM {ref(tables.daily)}"
    )
    duplicates = f"elsewhere IS TRUE FROM {ref(tables.duplicates)}"
    if replaced:
        duplicates += f" WHERE elsewhere IS NOT TRUE OR ({' AND '.join(map(_not_from, replaced))})"
    others = [] if only_kept else [duplicates, f"FALSE FROM {ref(tables.rejected)}"]
    rest = "".join(f" UNION ALL SELECT event_date, message_id, publish_time, {source}" for source in others)
    return f"({kept}{rest})"


def _timed_messages(tables: Tables) -> str:
    """Those of `recorded_messages` that are known to have had a time: the rows, and the copies that lost to them."""
    return f"""(SELECT * FROM {recorded_messages(tables, only_kept=True)} AS _kept
        UNION ALL SELECT event_date, message_id, publish_time, FALSE
        FROM {tables.warehouse.ref(tables.duplicates)} WHERE elsewhere IS NOT TRUE)"""


def days_in_tables(tables: Tables, days: Collection[date]) -> set[date]:
    """Those of the days, and perhaps of the days between them, of which the tables know any message."""
    found = tables.warehouse.query(
        f"""SELECT DISTINCT event_date FROM (
              SELECT event_date FROM {recorded_messages(tables)} AS _recorded
              UNION ALL SELECT event_date FROM {tables.warehouse.ref(tables.live)}
            ) AS _headrace_record WHERE event_date BETWEEN @first AND @last""",
        {"first": min(days), "last": max(days)},
    )
    return set(found["event_date"].to_pylist())


def _not_from(load: LoadRecord) -> str:
    """All messages of a load have one publish time."""
    return f"publish_time != TIMESTAMP '{load.loaded_at.isoformat(' ')}'"


def missing_messages(
    tables: Tables,
    archived: Found,
    dropped: Collection[LoadRecord],
    day: date | None = None,
    streamed_since: datetime | None = None,
    only_timed: bool = False,
    replaced: Collection[LoadRecord] = (),
) -> dict[date, Missing]:
    """Look for each message that the tables know of in the archive.

    The messages of the `dropped` loads are not looked for. `replaced` is that of `recorded_messages`.
    """
    conditions = [f"event_date = DATE '{day}'"] if day else []
    conditions += map(_not_from, dropped)
    recorded = _timed_messages(tables) if only_timed else recorded_messages(tables, replaced=replaced)
    recently = f" AND _arrived_at > TIMESTAMP '{streamed_since.isoformat(' ')}'" if streamed_since else ""
    found = tables.warehouse.query(
        f"""SELECT event_date, COUNTIF(published) AS published, COUNTIF(NOT published) AS streamed FROM (
              SELECT event_date, LOGICAL_OR(in_a_run) AS published FROM (
                SELECT *, TRUE AS in_a_run FROM {recorded} AS _recorded
                UNION ALL SELECT event_date, _message_id, _publish_time, FALSE, FALSE
                FROM {tables.warehouse.ref(tables.live)} WHERE _epoch = @epoch{recently}
              ) AS _headrace_record
              WHERE {" AND ".join([*conditions, archived.lacks("NOT elsewhere")])}
              GROUP BY event_date, message_id, publish_time
            ) AS _missing GROUP BY event_date""",
        {"epoch": tables.epoch},
    )
    return {row["event_date"]: Missing(row["published"], row["streamed"]) for row in found.to_pylist()}


def drop_streamed_rows(tables: Tables, archived: Found, run: Run) -> None:
    """Once a run has accepted a loss, the view must not go on showing the lost messages from `_live`.

    A row is archived before it is streamed, so one that came before the run began and is not in `archived` is lost.
    """
    tables.warehouse.query(
        f"""DELETE FROM {tables.warehouse.ref(tables.live)} AS _headrace_record
            WHERE event_date = @day AND _arrived_at < @began AND {archived.lacks(prefix="_")}""",
        {"day": run.day, "began": run.started_at},
    )


def shrank(count: int, accept: str | None, forceable: bool) -> Finding:
    """`accept` is the command that would accept the loss, unless that is the one being run."""
    return Finding(
        ARCHIVE_SHRANK,
        False,
        f"the archive has shrunk: it has lost {count:,} of the day's messages."
        + (f" {RESTORE} To go on without those messages: {accept}" if accept else ""),
        forceable,
    )
