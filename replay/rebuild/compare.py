"""Comparing a candidate with stored rows, event by event."""

import json
from datetime import date
from typing import Any

from headrace import display
from headrace.replay.rebuild.candidate import Candidate
from headrace.schema import quoted
from headrace.tables import Tables, listed

EXAMPLES = 5


def differences(candidate: Candidate, stored: list[str], names: tuple[str, str, str]) -> dict[str, Any]:
    """Count, with examples, the events that are only in the candidate, only stored, and in both with other values.

    Each of `stored` is a table or subquery that should hold the candidate's rows; an event counts once over them all.
    `names` are what to call the three kinds.
    """
    tables = candidate.tables
    warehouse, parameters = tables.warehouse, {"day": candidate.day}
    values = ", ".join(f"_row.{quoted(name)}" for name in tables.columns.names)

    def side(source: str) -> str:
        return (
            f"(SELECT _key, _message_id, TO_JSON_STRING(STRUCT({values})) AS content "
            f"FROM {source} AS _row WHERE event_date = @day)"
        )

    def digests(source: str) -> str:
        return f"(SELECT _key, MIN(MD5(content)) AS digest, COUNT(*) AS n FROM {side(source)} AS _side GROUP BY _key)"

    own = candidate.rows
    unequal = " UNION ALL ".join(
        f"""SELECT COALESCE(a._key, b._key) AS _key, {place} AS place,
              CASE WHEN b._key IS NULL THEN 0 WHEN a._key IS NULL OR b.n > 1 THEN 1 ELSE 2 END AS kind
            FROM {digests(own)} AS a FULL JOIN {digests(source)} AS b ON a._key = b._key
            WHERE a._key IS NULL OR b._key IS NULL OR a.digest != b.digest OR b.n > 1"""
        for place, source in enumerate(stored)
    )
    found = warehouse.query(
        f"""SELECT kind, place, TO_HEX(_key) AS hex, COUNT(*) OVER (PARTITION BY kind) AS total
            FROM (SELECT kind, _key, MIN(place) AS place FROM ({unequal}) AS _unequal GROUP BY kind, _key) AS _events
            WHERE TRUE QUALIFY ROW_NUMBER() OVER (PARTITION BY kind ORDER BY _key) <= {EXAMPLES} ORDER BY kind, hex""",
        parameters,
    ).to_pylist()

    def rows(source: str) -> dict[str, dict[str, Any]]:
        wanted = ", ".join(f"'{event['hex']}'" for event in found)
        sql = (
            f"SELECT {values}, _message_id, TO_HEX(_key) AS _key FROM {source} AS _row "
            f"WHERE event_date = @day AND TO_HEX(_key) IN ({wanted})"
        )
        return {row.pop("_key"): row for row in display.records(warehouse.query(sql, parameters))} if found else {}

    new, olds = rows(own), [rows(source) for source in stored]
    result: dict[str, Any] = {**dict.fromkeys(names, 0), "examples": {name: [] for name in names}}
    for event in found:
        name = names[event["kind"]]
        after, before = new.get(event["hex"]), olds[event["place"]].get(event["hex"])
        result[name] = event["total"]
        result["examples"][name].append([after, before, {"before": before, "after": after}][event["kind"]])
    return result


def by_content(new: Tables, old: Tables, day: date) -> dict[str, Any]:
    """Across a change of identity no key carries over, so a changed row shows as one removed and one added."""
    warehouse = new.warehouse
    stored = {name.lower() for name in (warehouse.schema(old.daily) or new.columns).names}
    values = listed(name for name in new.columns.names if name.lower() in stored) or "event_date"
    sides = " UNION ALL ".join(
        f"SELECT TO_JSON_STRING(STRUCT({values})) AS content, {sign} AS side "
        f"FROM {warehouse.ref(tables.daily)} AS _row WHERE event_date = @day"
        for tables, sign in ((new, 1), (old, -1))
    )
    found = warehouse.query(
        f"""SELECT content, net > 0 AS added, SUM(ABS(net)) OVER (PARTITION BY net > 0) AS total
            FROM (SELECT content, SUM(side) AS net FROM ({sides}) AS _sides GROUP BY content) AS _net
            WHERE net != 0 QUALIFY ROW_NUMBER() OVER (PARTITION BY net > 0 ORDER BY content) <= {EXAMPLES}""",
        {"day": day},
    )
    result: dict[str, Any] = {
        "added": 0,
        "removed": 0,
        "changed": 0,
        "examples": {"added": [], "removed": [], "changed": []},
    }
    for row in found.to_pylist():
        name = "added" if row["added"] else "removed"
        result[name] = row["total"]
        result["examples"][name].append(json.loads(row["content"]))
    return result
