"""A RECORD that gains fields is applied as a new column is."""

import pytest

from headrace.errors import UsageError

SPEC = """
key: id
time: sent
columns:
  id: STRING
  sent: DATE
  who: {type: RECORD, fields: {%s name: STRING, doc: JSON, pets: {type: RECORD, repeated: true, fields: {%s n: INT64}}}}
  place: {type: RECORD, fields: {%s town: STRING}}
reports:
  people: SELECT who FROM orders_daily WHERE event_date = @run_date
"""
NARROW, WIDE = SPEC % ("", "", ""), SPEC % ("email: STRING,", "kind: STRING,", "zip: STRING,")
QUERY = "SELECT who.name, who.email, who.pets[OFFSET(0)].kind, place.town, place.zip FROM orders ORDER BY id"


def event(id, day):
    who = {"name": id, "email": f"{id}@x", "doc": [1], "pets": [{"kind": "cat", "n": 2}]}
    return {"id": id, "sent": f"2024-01-0{day}", "who": who, "place": {"town": "Leeds", "zip": "LS1"}}


def whole(id):
    return id, f"{id}@x", "cat", "Leeds", "LS1"


def test_new_fields_are_null_in_old_rows_until_a_replay(shop):
    made = shop(NARROW)
    made.load(event("a", 1))
    made.change(WIDE)
    made.load(event("b", 2))
    assert made.rows(QUERY) == [("a", None, None, "Leeds", None), whole("b")]
    made.pipeline.replay(pending=True)
    assert made.rows(QUERY) == [whole("a"), whole("b")]
    assert made.rows("SELECT who.email FROM people ORDER BY event_date") == [("a@x",), ("b@x",)]

    made.change(NARROW)
    with pytest.raises(UsageError, match="replay --all"):
        made.load(event("c", 3))


def test_streamed_rows_of_either_shape_are_shown_and_outlast_a_new_epoch(local_shop):
    made = local_shop(NARROW)
    for id, spec in ("a", NARROW), ("b", WIDE):
        made.change(spec)
        made.pipeline.publish([event(id, 1)])
        made.pipeline.consume(until_idle=True, idle_seconds=1)
    assert made.rows(QUERY) == [("a", None, None, "Leeds", None), whole("b")]
    made.pipeline.replay(pending=True)
    assert [run.changed for run in made.pipeline.replay("2024-01-01", dry_run=True)] == [0]
    made.pipeline.replay(all=True)
    made.load(event("c", 2))
    assert made.rows(QUERY) == [whole("a"), whole("b"), whole("c")]
