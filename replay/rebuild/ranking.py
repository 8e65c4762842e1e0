"""Choosing the winner among each event's staged copies, for one day or for many small ones at once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from headrace import schema
from headrace.replay.rebuild.work_tables import WorkTables
from headrace.replay.stage.steps import Staged
from headrace.tables import COUNTS, REJECTED_SCHEMA, listed


@dataclass(frozen=True)
class Ranked:
    """What became of one day's records. Each text is SQL that can follow FROM."""

    #: These three have the columns of `_daily`, `_rejected` and `__duplicates`.
    rows: str
    rejected: str
    losers: str
    #: The `message_id` and `publish_time` of every record.
    messages: str
    counts: dict[str, int]


def staged_sources(work: WorkTables, staged: Iterable[Staged]) -> tuple[str, str]:
    """The accepted copies, with the columns of `_daily`, and the records that were turned away."""
    row_schema, staged = work.tables.row_schema, list(staged)
    rows, turned_away = ([uri for each in staged for uri in each.uris[kind]] for kind in ("rows", "turned_away"))
    copies = work.staged("copies", pa.schema(map(schema.unmarked, row_schema)), rows)
    values = {name: _with_json(name, field) for field in row_schema for name in [schema.quoted(field.name)]}
    if any(name != value for name, value in values.items()):
        selected = ", ".join(f"{value} AS {name}" for name, value in values.items())
        copies = f"(SELECT {selected} FROM {copies} AS _headrace_copy)"
    return copies, work.staged("away", REJECTED_SCHEMA, turned_away)


def rank_together(work: WorkTables, days: Mapping[date, Staged]) -> dict[date, Ranked]:
    """Each statement has a fixed cost, which is most of what a small day takes. These days share theirs."""
    copies, away = staged_sources(work, days.values())
    copies = work.saved("all_copies", f"SELECT * FROM {copies} AS _headrace_copy")
    rows, rejected, losers, messages, counts = _rank(work, copies, away)
    sources = [
        work.saved("rows", f"SELECT * FROM {rows} AS _headrace_row"),
        rejected,
        work.saved("losers", f"SELECT * FROM {losers} AS _loser"),
        work.saved("messages", f"SELECT * FROM {messages} AS _message"),
    ]
    ranked = {}
    for day in days:
        rows, rejected, losers, messages = (
            f"(SELECT * FROM {each} WHERE event_date = DATE '{day}')" for each in sources
        )
        ranked[day] = Ranked(rows, rejected, losers, _identities(messages), counts.get(day, dict.fromkeys(COUNTS, 0)))
    return ranked


def rank(work: WorkTables, day: date, copies: str, away: str) -> Ranked:
    """One day by itself. It may be large, so its rows are not written anywhere until it publishes."""
    rows, rejected, losers, messages, counts = _rank(work, copies, away)
    return Ranked(rows, rejected, losers, _identities(messages), counts.get(day, dict.fromkeys(COUNTS, 0)))


def _identities(messages: str) -> str:
    return f"(SELECT message_id, publish_time FROM {messages} AS _message)"


def _rank(work: WorkTables, copies: str, away: str) -> tuple[str, str, str, str, dict[date, dict[str, int]]]:
    """The fields of Ranked, over all the days in these sources. Most keys come once, so only the others are ranked."""
    tables, names = work.tables, work.tables.row_schema.names
    rivals = work.saved(
        "rivals",
        f"SELECT * FROM {copies} AS _headrace_copy "
        f"WHERE _key IN (SELECT _key FROM {copies} AS _each GROUP BY _key HAVING COUNT(*) > 1)",
    )
    winners = work.saved("winners", tables.winners(rivals, names))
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
    return rows, rejected, losers, messages, {day: _counts(each) for day, each in sizes.items()}


def _counts(sizes: Counter[str]) -> dict[str, int]:
    outcomes = {
        "kept": sizes["copies"] - sizes["rivals"] + sizes["winners"],
        "duplicates": sizes["distinct_rivals"] - sizes["winners"],
        "rejected": sizes["rejected"],
        "filtered": sizes["filtered"],
    }
    return {"raw": sum(outcomes.values()), **outcomes}


def _with_json(value: str, field: pa.Field, depth: int = 0) -> str:
    """SQL for a staged value with its JSON, which Parquet can only hold as text, as JSON again."""
    if schema.unmarked(field).equals(field, check_metadata=True):
        return value
    if pa.types.is_list(field.type):
        element = field.with_type(field.type.value_type)
        return schema.mapped(value, lambda item: _with_json(item, element, depth + 1), depth)
    if pa.types.is_struct(field.type):
        names = {schema.quoted(child.name): child for child in field.type}
        children = ", ".join(
            f"{_with_json(f'{value}.{name}', child, depth)} AS {name}" for name, child in names.items()
        )
        return f"IF({value} IS NULL, NULL, STRUCT({children}))"
    return f"PARSE_JSON({value}, wide_number_mode => 'round')"
