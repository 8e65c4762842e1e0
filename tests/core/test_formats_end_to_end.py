"""The rarer types and formats, through the stream, a replay and `query`."""

from decimal import Decimal

SPEC = """
name: shifts
key: [starts]
time: day
timezone: America/New_York
keep: {latest: ends}
columns:
  day: {type: DATE, format: epoch_days}
  starts: TIME
  ends: TIME
  breaks: {type: TIME, repeated: true}
  late: {type: TIME, expr: "IF(ends > TIME '17:00:00', ends, NULL)"}
  sent: {type: TIMESTAMP, format: epoch_ns}
  saved: TIMESTAMP
  size: {type: RECORD, from: doc, format: json_text, fields: {w: INT64}}
  extra: {type: JSON, repeated: true}
  sku: {type: STRING, from: 'items[0].sku'}
"""
EVENT = (
    rb'{"day": 19787, "starts": "9:00 AM", "ends": "%s", "breaks": ["00:00", "23:59:59.999999"], '
    rb'"sent": 1709632800123456789, "saved": {"_seconds": 1709632800, "_nanoseconds": 0}, "doc": "{\"w\": 3}", '
    rb'"extra": [" ", {"v": 0.1000000000000000055511}], "items": [{"sku": "a"}]}'
)
ROW = {
    "day": "2024-03-05",
    "starts": "09:00:00",
    "ends": "17:30:00",
    "breaks": ["00:00:00", "23:59:59.999999"],
    "late": "17:30:00",
    "sent": "2024-03-05T10:00:00.123456Z",
    "saved": "2024-03-05T10:00:00Z",
    "size": {"w": 3},
    "extra": [" ", {"v": Decimal("0.1000000000000000055511")}],
    "sku": "a",
    "event_date": "2024-03-05",
}


def test_stream_and_replay_store_the_same_values(project):
    p = project(SPEC)
    p.publish([EVENT % ends for ends in (b"16:00", b"17:30", b"17:00")])
    p.run("consume", "--until-idle")
    assert p.query("SELECT * FROM shifts") == [ROW]
    assert [(day["kept"], day["duplicates"]) for day in p.call("replay", "--pending").value] == [(1, 2)]
    assert p.query("SELECT * EXCEPT (_key, _message_id, _publish_time) FROM shifts_daily") == [ROW]
    for flags in ([], ["--json"]):
        assert '{"v": 0.1000000000000000055511}' in p.run("query", "SELECT extra FROM shifts", *flags).stdout
