"""Debezium's placeholder for a large value that a change did not touch."""

import base64
import json

GAP = "__debezium_unavailable_value"
SPEC = """
key: [id, lsn]
time: sent
columns:
  id: {type: INT64, from: [after.id, before.id]}
  lsn: INT64
  sent: DATE
  op: STRING
  body: {type: STRING, from: after.body}
  blob: {type: BYTES, format: base64, from: after.blob}
  doc: {type: JSON, format: json_text, from: after.doc}
  tags: {type: STRING, repeated: true, from: after.tags}
  sizes: {type: INT64, repeated: true, from: after.sizes}
  after: {type: RECORD, fields: {n: INT64, body: STRING}}
current: {by: id, latest: lsn, deleted: op = 'd'}
reports:
  bodies: SELECT STRING_AGG(body, ',' ORDER BY id) AS bodies FROM orders_current
"""
UNCHANGED = {"body": GAP, "blob": base64.b64encode(GAP.encode()).decode(), "doc": GAP, "tags": [GAP]}
UNCHANGED["sizes"] = list(GAP.encode())


def change(id, lsn, day, **after):
    return {"lsn": lsn, "sent": f"2024-01-0{day}", "op": "u", "after": {"id": id, "n": lsn, **after}}


def test_the_current_row_has_the_last_real_value(shop):
    made = shop(SPEC)
    made.load(
        change(1, 4, 2, **UNCHANGED),
        change(1, 1, 1, body="first"),
        change(1, 2, 1, body="long", blob="YWI=", doc=json.dumps({"a": 1}), tags=["x", "y"], sizes=[95]),
        change(1, 3, 2, **UNCHANGED),
        *(change(2, 1, 1, body="emptied"), change(2, 2, 1, body=None), change(2, 3, 2, body=GAP)),
        change(3, 1, 2, body=GAP),
        *(change(4, 1, 1, body="gone"), {"lsn": 2, "sent": "2024-01-02", "op": "d", "before": {"id": 4}}),
    )
    assert made.rows("SELECT id, lsn, body, after FROM orders_current ORDER BY id") == [
        (1, 4, "long", {"n": 4, "body": "long"}),
        (2, 3, None, {"n": 3, "body": None}),
        (3, 1, None, {"n": 1, "body": None}),
    ]
    others = "SELECT blob, JSON_VALUE(doc, '$.a') AS a, tags, sizes FROM orders_current WHERE id = 1"
    assert made.rows(others) == [(b"ab", "1", ["x", "y"], [95])]
    assert made.rows("SELECT bodies FROM bodies WHERE event_date = '2024-01-02'") == [("long",)]


def test_a_placeholder_does_not_beat_the_same_days_real_value(shop):
    made = shop(SPEC.replace("key: [id, lsn]", "key: id\nkeep: {latest: lsn}"))
    real = {"body": "b", "blob": "YWI=", "doc": "1", "tags": ["x"], "sizes": [1]}
    changes = [change(1, 1, 1, body="old"), change(1, 2, 2, body="replaced"), change(1, 3, 2, body="new")]
    changes += [change(1, 4, 2, body=GAP)] * 2
    changes += [change(2, 1, 2, body=GAP, tags=["x"]), change(2, 2, 2, body="b", tags=[GAP])]
    for id, (name, gap) in enumerate(UNCHANGED.items(), 3):
        changes += [change(id, 1, 2, **real), change(id, 2, 2, **real | {name: gap})]
    made.load(*changes)
    assert made.rows("SELECT lsn FROM orders WHERE id = 1 ORDER BY lsn") == [(1,), (3,), (4,)]
    current = "SELECT lsn, body, blob, JSON_VALUE(doc) AS doc, tags, sizes FROM orders_current ORDER BY id"
    assert made.rows(current) == [
        (4, "new", None, None, [], []),
        (2, "b", None, None, ["x"], []),
        *[(2, "b", b"ab", "1", ["x"], [1])] * len(UNCHANGED),
    ]
    assert made.pipeline.audit("2024-01-02").adds_up
