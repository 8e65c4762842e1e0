"""`keys_repeat` and `copies_differ`: records that are about to be dropped as copies look like events of their own."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date

import pyarrow as pa

from headrace import display
from headrace.decode.sameness import inputs_of
from headrace.replay.rebuild import compare
from headrace.replay.rebuild.candidate import Candidate
from headrace.replay.rebuild.compare import DIGEST
from headrace.replay.rebuild.ranking import IS_LOADED, Ranked
from headrace.replay.runs.record import Finding
from headrace.schema import quoted, sql_type
from headrace.tables import view
from headrace.tables.definitions import Tables, among, listed
from headrace.tables.scrubbing import EXAMPLE_FOLLOWS

#: Up to one row in this many may be a copy that differs, or that is on another day, before the spec has to say so.
ONE_IN = 20
#: A column of one of these types may complete a key. The earlier ones are likelier to.
_KEY_TYPES = ("INT64", "STRING", "BYTES", "DATE", "TIMESTAMP", "DATETIME", "TIME", "NUMERIC")
#: The values of these types are small, and can be compared as they are.
_ORDERED_TYPES = ("INT64", "NUMERIC", "FLOAT64", "BOOL", "DATE", "TIMESTAMP", "DATETIME", "TIME")
_COLUMNS_TRIED = 100
_COLUMNS_SHOWN = 6


def findings(candidate: Candidate, other_plans: Collection[date], loaded: str = IS_LOADED) -> Iterator[Finding]:
    """The rows of the days in `other_plans` were read by another spec, so their values say nothing.

    `loaded` is a condition that a row came from a file.
    """
    spec = candidate.tables.spec
    if spec.key and not spec.unique and (repeating := _keys_repeat(candidate)):
        yield repeating
    elif spec.key and not spec.keep.stated and candidate.day not in other_plans:
        yield from _copies_differ(candidate, other_plans, loaded)


def _keys_repeat(candidate: Candidate) -> Finding | None:
    contest, tables = candidate.contest, candidate.tables
    shared, rows = contest.shared.get(candidate.day, 0) if contest else 0, candidate.ranked.counts["kept"]
    if not (contest and shared * ONE_IN > rows):
        return None
    pair = _pair(tables, f"(SELECT *, 0 AS {DIGEST} FROM {contest.copies} AS _headrace_row)", "TRUE")
    return Finding(
        "keys_repeat",
        False,
        f"{shared:,} of the day's {rows:,} rows have a key that another day has too. If each day has its own rows, as "
        "with snapshots, add `unique: per_day` to the spec. If they are copies, of which one is to stay, add "
        f"`unique: always`. {pair}",
    )


def _copies_differ(candidate: Candidate, other_plans: Collection[date], loaded: str) -> Iterator[Finding]:
    tables, spec, contest = candidate.tables, candidate.tables.spec, candidate.contest
    ranked = candidate.ranked
    groups = [(ranked.rivals, False)] if ranked.counts["duplicates"] and ranked.copies_may_differ else []
    if contest and contest.copies:
        groups.append((f"(SELECT * FROM {contest.copies} AS _headrace_row WHERE NOT {among(other_plans)})", True))
    differing, from_files, streamed, replaceable = [], 0, 0, False
    for every_copy, across_days in groups:
        # A copy on another day has another time, and that alone is what a retry looks like.
        values = _values(tables, inputs_of(spec, spec.time) if across_days and spec.time else ())
        best = f"({view.winners(tables, every_copy, tables.row_schema.names, True)})" if across_days else ranked.winners
        if not (copies := _unequal(tables, every_copy, best, values)):
            continue
        with_digests = f"SELECT * FROM {compare.with_digests(tables, copies, values)} AS _headrace_copy"
        hashed = candidate.work.saved("unequal_across_days" if across_days else "unequal", with_digests)
        losers = f"""(SELECT DISTINCT _key, _message_id, _publish_time FROM {hashed} AS _headrace_copy
            WHERE NOT EXISTS (SELECT 1 FROM ({view.winners(tables, hashed, ["_key", DIGEST], across_days)}) AS _winner
              WHERE _winner._key = _headrace_copy._key AND _winner.{DIGEST} = _headrace_copy.{DIGEST}))"""
        streamed_keys = f"SELECT _key FROM {hashed} AS _headrace_copy WHERE NOT {loaded}"
        sql = f"""SELECT COUNTIF({loaded}) AS loaded, COUNT(*) AS n, COUNTIF(_streamed._key IS NULL) AS among_files
            FROM {losers} AS _headrace_loser LEFT JOIN ({streamed_keys} GROUP BY _key) AS _streamed
              ON _streamed._key = _headrace_loser._key"""
        [found] = tables.warehouse.query(sql).to_pylist()
        from_files, streamed = from_files + found["loaded"], streamed + found["n"] - found["loaded"]
        # --replace leaves the other days, and streamed rows, as they are.
        replaceable |= bool(found["among_files"]) and not across_days
        differing += [(hashed, f"_key IN (SELECT _key FROM {losers} AS _headrace_loser)", values)] if found["n"] else []
    if not (from_files or (streamed and streamed * ONE_IN > _streamed(candidate, loaded))):
        return
    key = ", ".join([*spec.key, _completing_column(tables, *differing[0])])
    ways = [
        f"If they are different events, complete the key: `key: [{key}]`.",
        "If they are versions of one event, say which wins: `keep: first`, `keep: last` or `keep: {latest: COLUMN}`.",
        "If a file takes the place of one that was loaded earlier, load it with --replace." if replaceable else "",
    ]
    dropped = display.counted(from_files + streamed, "row")
    text = f"{dropped} would be dropped for having the key of a row with other values. {' '.join(filter(None, ways))}"
    yield Finding("copies_differ", False, f"{text} {_pair(tables, *differing[0][:2])}")


def with_exact_days_marked(tables: Tables, days: dict[date, Ranked]) -> dict[date, Ranked]:
    """For days that were ranked together, one query finds those on which all copies are exact."""
    if not tables.spec.key or tables.spec.keep.stated:
        return days
    one = next(iter(days.values()))
    found = _differing(one.parts_of[one.rivals], one.parts_of[one.winners], _values(tables, ()), ["event_date", "_key"])
    differing = {*tables.warehouse.query(f"SELECT DISTINCT event_date FROM ({found}) AS _day").column(0).to_pylist()}
    return {day: replace(ranked, copies_may_differ=day in differing) for day, ranked in days.items()}


def _unequal(tables: Tables, copies: str, winners: str, values: list[pa.Field]) -> str:
    """A subquery of the copies of the keys that may have several values, or nothing if none has."""
    keys = _differing(copies, winners, values, ["_key"])
    if not len(tables.warehouse.query(f"{keys} LIMIT 1")):
        return ""
    return f"(SELECT * FROM {copies} AS _headrace_copy WHERE _key IN ({keys}))"


def _differing(copies: str, winners: str, values: list[pa.Field], event: list[str]) -> str:
    """A query of the columns in `event`, for each copy that may have other values than its event's winner.

    Nearly all copies are exact, and this finds that out in a fraction of the time that hashing them would take.
    """

    def small(field: pa.Field) -> str:
        value = quoted(field.name)
        if sql_type(field) == "STRING":  # Only long texts are hashed, to a length that no short one has.
            return f"IF(BYTE_LENGTH({value}) < 64, {value}, REPEAT({compare.as_text(field)}, 2))"
        return value if sql_type(field) in _ORDERED_TYPES else compare.as_text(field)

    compared = [field for field in values if field.name != "_key"]
    selected = ", ".join([*event, *(f"{small(field)} AS v{n}" for n, field in enumerate(compared))])
    tests = [f"_copy.v{n} IS DISTINCT FROM _winner.v{n}" for n in range(len(compared))]
    same_event = " AND ".join(f"_copy.{name} = _winner.{name}" for name in event)
    return f"""SELECT {", ".join(f"_copy.{name}" for name in event)}
        FROM (SELECT {selected} FROM {copies} AS _headrace_each) AS _copy
        JOIN (SELECT {selected} FROM {winners} AS _headrace_each) AS _winner
        ON {same_event} WHERE TRUE IN ({", ".join(["FALSE", *tests])})"""


def _values(tables: Tables, ignored: Collection[str]) -> list[pa.Field]:
    """The key's hash, and the columns that come from the event itself and from none of the `ignored` ones."""
    spec = tables.spec

    def counts(name: str) -> bool:
        inputs = {each: spec.columns[each] for each in inputs_of(spec, name)}
        return not any(each in ignored or one.meta or one.attribute or one.envelope for each, one in inputs.items())

    own = [field for field in tables.columns if field.name in spec.columns and counts(field.name)]
    return [*own, tables.row_schema.field("_key")]


def _streamed(candidate: Candidate, loaded: str) -> int:
    messages = f"SELECT DISTINCT _message_id, _publish_time FROM {candidate.ranked.copies} AS _headrace_copy"
    sql = f"SELECT COUNT(*) AS n FROM ({messages} WHERE NOT {loaded}) AS _headrace_message"
    return int(candidate.tables.warehouse.query(sql)["n"][0].as_py())


def _completing_column(tables: Tables, copies: str, condition: str, values: list[pa.Field]) -> str:
    """A column that tells all the differing copies apart, or a word to stand for one."""
    fit = [field for field in values if sql_type(field) in _KEY_TYPES and field.name not in ("_key", *tables.spec.key)]
    names = [field.name for field in sorted(fit, key=lambda each: _KEY_TYPES.index(sql_type(each)))][:_COLUMNS_TRIED]
    alike = "".join(
        f", COUNT(DISTINCT {quoted(name)}) = COUNT(DISTINCT {DIGEST}) AS c{n}" for n, name in enumerate(names)
    )
    found = tables.warehouse.query(
        f"""SELECT COUNT(*) AS n{"".join(f", LOGICAL_AND(c{n}) AS c{n}" for n in range(len(names)))} FROM (
              SELECT _key{alike} FROM {copies} AS _headrace_copy
              WHERE {condition} GROUP BY _key) AS _headrace_event"""
    )
    return next((name for n, name in enumerate(names) if found[f"c{n}"][0].as_py()), "COLUMN")


def _pair(tables: Tables, copies: str, condition: str) -> str:
    """Two rows that have one key, as a sentence. They show the key, the day and the columns in which they differ."""
    found = tables.warehouse.query(
        f"""SELECT {listed(tables.visible)} FROM {copies} AS _headrace_copy
            WHERE _key = (SELECT MIN(_key) FROM {copies} AS _headrace_copy WHERE {condition})
            QUALIFY ROW_NUMBER() OVER (PARTITION BY event_date, {DIGEST} ORDER BY _publish_time, _message_id) = 1
            ORDER BY event_date, _publish_time, LENGTH(_message_id), _message_id LIMIT 2"""
    )
    first, second = display.records(found)
    different = [name for name in first if first[name] != second[name]][:_COLUMNS_SHOWN]
    names = [name for name in (*tables.spec.key, *different, "event_date") if name in first]
    shown = (display.cell({name: row[name] for name in names})[:400] for row in (first, second))
    return f"{EXAMPLE_FOLLOWS}: {' and '.join(shown)}"
