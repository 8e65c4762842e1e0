"""Comparing a candidate with stored rows, event by event."""

import json
from collections.abc import Iterable
from datetime import date
from typing import Any

import pyarrow as pa

from headrace import display
from headrace.replay.rebuild.candidate import Candidate
from headrace.schema import mapped, quoted, sql_type, type_name
from headrace.tables import view
from headrace.tables.definitions import Tables

EXAMPLES = 5
DIGEST = "_headrace_digest"
#: Two different types among these are compared as that type. The first entry that fits applies.
_COMMON_TYPES = (
    ({"NUMERIC", "FLOAT64"}, "FLOAT64"),
    ({"INT64", "NUMERIC", "FLOAT64"}, "NUMERIC"),
    ({"DATE", "DATETIME"}, "DATETIME"),
    ({"STRING", "INT64", "NUMERIC", "FLOAT64", "BOOL", "DATE"}, "STRING"),
)


def with_digests(tables: Tables, source: str, columns: Iterable[pa.Field] = ()) -> str:
    """A table or subquery of rows, as a subquery that adds a hash of each row's values, or of these alone."""
    return f"(SELECT *, {_digest(columns or tables.columns)} AS {DIGEST} FROM {source} AS _headrace_source)"


def view_with_digests(tables: Tables) -> str:
    """The same for what readers see. Rows are hashed before they are ranked, so ranking holds no large value."""
    return f"({view.shown(tables, [*tables.row_schema.names, DIGEST], {DIGEST: _digest(tables.columns)})})"


def _digest(columns: Iterable[pa.Field]) -> str:
    return f"MD5(ARRAY_TO_STRING([{', '.join(map(as_text, columns))}], ',', '-'))"


def as_text(field: pa.Field) -> str:
    """SQL for a short text, with no comma, that differs where the column's values do.

    Locally TO_JSON_STRING runs in Python, row by row, so it is used only for the types that have no other spelling.
    """
    value, kind = quoted(field.name), sql_type(field)
    if kind == "TIMESTAMP":
        return f"CAST(UNIX_MICROS({value}) AS STRING)"
    if kind in ("INT64", "NUMERIC", "FLOAT64", "BOOL", "DATE", "DATETIME", "TIME"):
        return f"CAST({value} AS STRING)"
    return f"TO_HEX(MD5({value if kind in ('STRING', 'BYTES') else f'TO_JSON_STRING({value})'}))"


def differences(candidate: Candidate, stored: list[str], names: tuple[str, str, str]) -> dict[str, Any]:
    """Count, with examples, the events that are only in the candidate, only stored, and in both with other values.

    Each of `stored` comes from `with_digests` or `view_with_digests`, and should hold the candidate's rows. An event
    counts once over them all. `names` are what to call the three kinds.
    """
    tables = candidate.tables
    warehouse, parameters = tables.warehouse, {"day": candidate.day}
    values = ", ".join(f"_headrace_row.{quoted(name)}" for name in tables.columns.names)

    # With no key, a row's hash depends on the release that stored it, so an event goes by its winning message.
    key = "_key" if tables.spec.key else "MD5(CONCAT(_message_id, CAST(UNIX_MICROS(_publish_time) AS STRING)))"

    def digests(source: str) -> str:
        return (
            f"(SELECT {key} AS _key, MIN({DIGEST}) AS digest, COUNT(*) AS n FROM {source} AS _headrace_row "
            "WHERE event_date = @day GROUP BY 1)"
        )

    own = with_digests(tables, candidate.rows)
    unequal = " UNION ALL ".join(
        f"""SELECT COALESCE(a._key, b._key) AS _key, {place} AS place,
              CASE WHEN b._key IS NULL THEN 0 WHEN a._key IS NULL OR b.n > 1 THEN 1 ELSE 2 END AS kind
            FROM {digests(own)} AS a FULL JOIN {digests(source)} AS b ON a._key = b._key
            WHERE a._key IS NULL OR b._key IS NULL OR a.digest != b.digest OR b.n > 1"""
        for place, source in enumerate(stored)
    )
    events = f"SELECT kind, TO_HEX(_key) AS hex, MIN(place) AS place FROM ({unequal}) AS _unequal GROUP BY kind, hex"
    found = warehouse.query(_first_of_each_kind(events, "hex"), parameters).to_pylist()

    def rows(source: str) -> dict[str, dict[str, Any]]:
        wanted = ", ".join(f"'{event['hex']}'" for event in found)
        sql = (
            f"SELECT {values}, _message_id, TO_HEX({key}) AS _headrace_hex FROM {source} AS _headrace_row "
            f"WHERE event_date = @day AND TO_HEX({key}) IN ({wanted})"
        )
        return (
            {row.pop("_headrace_hex"): row for row in display.records(warehouse.query(sql, parameters))}
            if found
            else {}
        )

    new, olds = rows(own), [rows(source) for source in stored]
    result: dict[str, Any] = {**dict.fromkeys(names, 0), "examples": {name: [] for name in names}}
    for event in found:
        name = names[event["kind"]]
        after, before = new.get(event["hex"]), olds[event["place"]].get(event["hex"])
        result[name] = event["total"]
        result["examples"][name].append([after, before, {"before": before, "after": after}][event["kind"]])
    return result


def by_content(new: Tables, old: Tables, day: date) -> dict[str, Any]:
    """Compare two epochs. No key carries over between them, so a changed row shows as one removed and one added."""
    warehouse = new.warehouse
    stored = warehouse.schema(old.daily) or new.columns
    sides = " UNION ALL ".join(
        f"SELECT TO_JSON_STRING(STRUCT({_shared_fields('_headrace_row', mine, theirs, 0) or 'event_date'})) "
        f"AS content, {sign} AS side FROM {warehouse.ref(tables.daily)} AS _headrace_row WHERE event_date = @day"
        for tables, sign, mine, theirs in ((new, 1, new.columns, stored), (old, -1, stored, new.columns))
    )
    changes = f"""SELECT IF(SUM(side) > 0, 'added', 'removed') AS kind, content, ABS(SUM(side)) AS copies
        FROM ({sides}) AS _sides GROUP BY content HAVING SUM(side) != 0"""
    found = warehouse.query(_first_of_each_kind(changes, "content", weight="copies"), {"day": day})
    result: dict[str, Any] = {
        "added": 0,
        "removed": 0,
        "changed": 0,
        "examples": {"added": [], "removed": [], "changed": []},
    }
    for row in found.to_pylist():
        result[row["kind"]] = row["total"]
        result["examples"][row["kind"]].append(json.loads(row["content"]))
    return result


def _first_of_each_kind(query: str, text: str, weight: str = "1") -> str:
    """The first few rows of each `kind`, in the order of the column `text`, with the kind's `total` of `weight`.

    BigQuery sorts a window's partition on one worker. So each kind is first cut down within 65,536 buckets.
    """
    bucket = f"PARTITION BY kind, SUBSTR(MD5({text}), 1, 2)"
    ranked = f"""SELECT *, SUM({weight}) OVER ({bucket}) AS subtotal,
        ROW_NUMBER() OVER ({bucket} ORDER BY {text}) AS nth FROM ({query}) AS _every"""
    return f"""SELECT *, SUM(IF(nth = 1, subtotal, 0)) OVER (PARTITION BY kind) AS total FROM ({ranked}) AS _ranked
        WHERE nth <= {EXAMPLES} QUALIFY ROW_NUMBER() OVER (PARTITION BY kind ORDER BY {text}) <= {EXAMPLES}
        ORDER BY kind, {text}"""


def _shared_fields(parent: str, mine: Iterable[pa.Field], theirs: Iterable[pa.Field], depth: int) -> str:
    """The fields that both sides have, in one order and with one spelling, as the arguments of a STRUCT."""
    own, other = ({field.name.lower(): field for field in fields} for fields in (mine, theirs))
    return ", ".join(
        f"{_comparable(f'{parent}.{quoted(own[name].name)}', own[name], other[name], depth)} "
        f"AS {quoted(min(own[name].name, other[name].name))}"
        for name in sorted(own.keys() & other.keys())
    )


def _comparable(value: str, mine: pa.Field, theirs: pa.Field, depth: int) -> str:
    """SQL for a value in a type that both sides can be cast to, so that equal values are written alike."""
    if sql_type(mine) == sql_type(theirs) or pa.types.is_list(mine.type) != pa.types.is_list(theirs.type):
        return value
    if pa.types.is_list(mine.type):
        elements = (field.with_type(field.type.value_type) for field in (mine, theirs))
        return mapped(value, lambda item: _comparable(item, next(elements), next(elements), depth + 1), depth)
    kinds = {type_name(mine), type_name(theirs)}
    if kinds == {"RECORD"} and (fields := _shared_fields(value, mine.type, theirs.type, depth)):
        return f"IF({value} IS NULL, NULL, STRUCT({fields}))"
    common = next((kind for among, kind in _COMMON_TYPES if kinds <= among), None)
    return f"SAFE_CAST({value} AS {common})" if common else value
