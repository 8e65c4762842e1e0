"""Choosing the winner among each event's staged copies, for one day or for many small ones at once."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import pyarrow as pa

from headrace import schema
from headrace.decode.decoder import ADDED_FIELDS
from headrace.messages import LOADED_ID
from headrace.replay.rebuild.reasons import reasons_by_day
from headrace.replay.rebuild.work_tables import WorkTables
from headrace.replay.stage.steps import Staged
from headrace.tables import view
from headrace.tables.definitions import COUNTS, REJECTED_SCHEMA, listed

#: A condition that a row came from a loaded file.
IS_LOADED = f"REGEXP_CONTAINS(_message_id, '^{LOADED_ID}')"


@dataclass(frozen=True)
class Ranked:
    """What became of one day's records. Each text is SQL that can follow FROM."""

    #: These three have the columns of `_daily`, `_rejected` and `__duplicates`.
    rows: str
    rejected: str
    losers: str
    #: The `event_date`, `message_id` and `publish_time` of every record.
    messages: str
    #: Every accepted copy, those that share their key with another, and the best of those. All are like `_daily`.
    copies: str
    rivals: str
    winners: str
    counts: dict[str, int]
    #: False if it is known that no other day has any of its keys.
    may_share_keys: bool = True
    #: The rest is known only for days that were ranked together. This is False if all its copies are exact.
    copies_may_differ: bool = True
    reasons: dict[str, int] | None = None
    #: For each of the texts above, the table of all the days that it takes this day from.
    parts_of: dict[str, str] = field(default_factory=dict)
    #: The columns of each report. The days share this, so that only the first has to find them out.
    report_columns: dict[str, list[str]] = field(default_factory=dict)


def staged_sources(work: WorkTables, staged: Iterable[Staged]) -> tuple[str, str]:
    """The accepted copies, with the columns of `_daily`, and the records that were turned away."""
    row_schema, staged = work.tables.row_schema, list(staged)
    rows, turned_away = ([uri for each in staged for uri in each.uris[kind]] for kind in ("rows", "turned_away"))
    written = pa.schema(map(schema.unmarked, [*work.tables.columns, *ADDED_FIELDS]))
    copies = work.staged("copies", written, rows)
    values = {
        name: _as_stored(name, written.field(column.name), column)
        for column in row_schema
        for name in [schema.quoted(column.name)]
    }
    if any(name != value for name, value in values.items()):
        selected = ", ".join(f"{value} AS {name}" for name, value in values.items())
        copies = f"(SELECT {selected} FROM {copies} AS _headrace_copy)"
    copies = with_repeats_numbered(work, _with_one_body_each(work, copies), row_schema.names)
    return copies, work.staged("away", REJECTED_SCHEMA, turned_away)


def _with_one_body_each(work: WorkTables, copies: str) -> str:
    """With no key, an event is known by its bytes, and an export of a JSON column spells a message in other bytes.

    Where a message is there in both spellings, the commoner one stays, so that its resends are still found.
    """
    tables, message = work.tables, "_message_id, _publish_time"
    twice = (
        f"SELECT 1 AS found FROM {copies} AS _headrace_copy GROUP BY {message} HAVING MIN(_key) != MAX(_key) LIMIT 1"
    )
    if tables.spec.key or not len(tables.warehouse.query(twice)):
        return copies
    return work.saved(
        "one_body_each",
        f"""SELECT {listed(tables.row_schema.names)} FROM (
              SELECT *, COUNT(*) OVER (PARTITION BY _key) AS _headrace_alike FROM {copies} AS _headrace_copy
            ) AS _headrace_counted WHERE TRUE
            QUALIFY ROW_NUMBER() OVER (PARTITION BY {message} ORDER BY _headrace_alike DESC, _key) = 1""",
    )


def with_repeats_numbered(work: WorkTables, copies: str, columns: list[str]) -> str:
    """The copies, with a key of its own for each row that repeats an earlier one of its loaded file.

    These are the keys that `decode/sameness.py` gives the same rows when they are published.
    """
    if not work.tables.spec.keeps_repeats or work.tables.spec.message.split:
        return copies
    repeats = work.saved(
        "repeats",
        f"""SELECT DISTINCT * FROM (
              SELECT event_date, _message_id, _publish_time, DENSE_RANK() OVER (
                PARTITION BY event_date, _key, _publish_time, SUBSTR(_message_id, 1, 16)
                ORDER BY LENGTH(_message_id), _message_id) AS place
              FROM {copies} AS _headrace_copy WHERE _key IN ({_repeated_keys(copies)}) AND {IS_LOADED}
            ) AS _headrace_place WHERE place > 1""",
    )
    numbered = "MD5(CONCAT(_headrace_copy._key, CAST(CAST(_headrace_repeat.place AS STRING) AS BYTES)))"
    key = f"IF(_headrace_repeat.place IS NULL, _headrace_copy._key, {numbered}) AS _key"
    selected = (key if name == "_key" else f"_headrace_copy.{schema.quoted(name)}" for name in columns)
    same = (
        f"_headrace_repeat.{name} = _headrace_copy.{name}" for name in ("event_date", "_message_id", "_publish_time")
    )
    return f"""(SELECT {", ".join(selected)} FROM {copies} AS _headrace_copy
        LEFT JOIN {repeats} AS _headrace_repeat ON {" AND ".join(same)})"""


def rank_together(work: WorkTables, days: Iterable[date], copies: str, away: str) -> dict[date, Ranked]:
    """Each statement has a fixed cost, which is most of what a small day takes. These days share theirs.

    `copies` should be a table, since it is read many times.
    """
    whole, counts = _rank(work, copies, away)
    sources = {name: getattr(whole, name) for name in ("rejected", "copies", "rivals", "winners")} | {
        name: work.saved(name, f"SELECT * FROM {getattr(whole, name)} AS _headrace_row")
        for name in ("rows", "losers", "messages")
    }
    sharing = _days_that_share_keys(work, whole.copies) if work.tables.spans_days else set()
    reasons = reasons_by_day(work.tables.warehouse, whole.rejected)

    def part(day: date) -> Ranked:
        own: dict[str, Any] = {
            name: f"(SELECT * FROM {each} WHERE event_date = DATE '{day}')" for name, each in sources.items()
        }
        return Ranked(
            **own,
            counts=counts.get(day, dict.fromkeys(COUNTS, 0)),
            may_share_keys=day in sharing,
            reasons=reasons.get(day, {}),
            parts_of={own[name]: each for name, each in sources.items()},
            report_columns=whole.report_columns,
        )

    return {day: part(day) for day in days}


def rank(work: WorkTables, day: date, copies: str, away: str) -> Ranked:
    """One day by itself. It may be large, so its rows are not written anywhere until it publishes."""
    whole, counts = _rank(work, copies, away)
    return replace(whole, counts=counts.get(day, dict.fromkeys(COUNTS, 0)))


def _days_that_share_keys(work: WorkTables, copies: str) -> set[date]:
    """The days of these copies that have a key of another day, among them or in `_daily`."""
    tables = work.tables
    found = tables.warehouse.query(
        f"""SELECT DISTINCT event_date FROM {copies} AS _headrace_copy WHERE _key IN (
              SELECT _key FROM (
                SELECT event_date, _key FROM {copies} AS _headrace_copy
                UNION ALL SELECT event_date, _key FROM {tables.warehouse.ref(tables.daily)} AS _headrace_row
                WHERE _key IN (SELECT _key FROM {copies} AS _headrace_copy)
              ) AS _headrace_key GROUP BY _key HAVING MIN(event_date) != MAX(event_date))"""
    )
    return set(found["event_date"].to_pylist())


def _repeated_keys(copies: str) -> str:
    return f"SELECT _key FROM {copies} AS _headrace_each GROUP BY _key HAVING COUNT(*) > 1"


def _rank(work: WorkTables, copies: str, away: str) -> tuple[Ranked, dict[date, dict[str, int]]]:
    """All the days in these sources as one, and each day's counts. Only the keys that come twice are ranked."""
    tables, names = work.tables, work.tables.row_schema.names
    rivals = work.saved("rivals", f"SELECT * FROM {copies} AS _headrace_copy WHERE _key IN ({_repeated_keys(copies)})")
    winners = work.saved("winners", view.winners(tables, rivals, names))
    rows = f"""(SELECT {listed(names)} FROM {copies} AS _headrace_copy
        WHERE NOT EXISTS (SELECT 1 FROM {winners} AS _headrace_winner WHERE _headrace_winner._key = _headrace_copy._key)
        UNION ALL SELECT {listed(names)} FROM {winners} AS _headrace_winner)"""
    # A redelivered message is in the archive twice, and counts once.
    rejected = work.saved(
        "rejected",
        f"SELECT * FROM {away} WHERE TRUE "
        "QUALIFY ROW_NUMBER() OVER (PARTITION BY event_date, message_id, publish_time ORDER BY outcome, reason) = 1",
    )
    losers = f"""(SELECT DISTINCT event_date, _message_id AS message_id, _publish_time AS publish_time,
        FALSE AS elsewhere FROM {rivals} AS _headrace_rival
        WHERE NOT EXISTS (SELECT 1 FROM {winners} AS _headrace_winner
          WHERE _headrace_winner.event_date = _headrace_rival.event_date
            AND _headrace_winner._message_id = _headrace_rival._message_id
            AND _headrace_winner._publish_time = _headrace_rival._publish_time))"""
    messages = (
        f"(SELECT event_date, _message_id AS message_id, _publish_time AS publish_time FROM {copies} AS _headrace_copy "
        f"UNION ALL SELECT event_date, message_id, publish_time FROM {away})"
    )
    distinct_rivals = f"(SELECT DISTINCT event_date, _key, _message_id, _publish_time FROM {rivals})"
    found = tables.warehouse.query(
        f"""SELECT event_date, kind, COUNT(*) AS n FROM (
              SELECT event_date, 'copies' AS kind FROM {copies} AS _headrace_copy
              UNION ALL SELECT event_date, 'rivals' FROM {rivals}
              UNION ALL SELECT event_date, 'distinct_rivals' FROM {distinct_rivals} AS _headrace_rival
              UNION ALL SELECT event_date, 'winners' FROM {winners}
              UNION ALL SELECT event_date, outcome FROM {rejected}
            ) AS _headrace_record GROUP BY event_date, kind"""
    )
    sizes: dict[date, Counter[str]] = defaultdict(Counter)
    for row in found.to_pylist():
        sizes[row["event_date"]][row["kind"]] = row["n"]
    return Ranked(rows, rejected, losers, messages, copies, rivals, winners, {}), {
        day: _counts(each) for day, each in sizes.items()
    }


def _counts(sizes: Counter[str]) -> dict[str, int]:
    outcomes = {
        "kept": sizes["copies"] - sizes["rivals"] + sizes["winners"],
        "duplicates": sizes["distinct_rivals"] - sizes["winners"],
        "rejected": sizes["rejected"],
        "filtered": sizes["filtered"],
    }
    return {"raw": sum(outcomes.values()), **outcomes}


def _as_stored(value: str, written: pa.Field, field: pa.Field, depth: int = 0) -> str:
    """SQL for a staged value with its records' fields in the stored order, and its JSON, which was text, as JSON."""
    if written.equals(field, check_metadata=True):
        return value
    if pa.types.is_list(field.type):
        was, element = (each.with_type(each.type.value_type) for each in (written, field))
        return schema.mapped(value, lambda item: _as_stored(item, was, element, depth + 1), depth)
    if pa.types.is_struct(field.type):
        names = {schema.quoted(child.name): child for child in field.type}
        children = ", ".join(
            f"{_as_stored(f'{value}.{name}', written.type.field(child.name), child, depth)} AS {name}"
            for name, child in names.items()
        )
        return f"IF({value} IS NULL, NULL, STRUCT({children}))"
    return f"PARSE_JSON({value}, wide_number_mode => 'round')"
