"""What real producers send means the same to every command."""

import json
from datetime import date

import numpy as np
import pyarrow as pa

from headrace.plan import identity
from headrace.tables.startup import prepare
from tests.answers.conftest import local_shop  # noqa: F401
from tests.support.decoding import ARRIVAL, messages_of

SPEC = """
key: id
time: sent
subject: email
nulls: [NaN]
columns:
  id: STRING
  sent: {type: TIMESTAMP, format: [epoch_ms, iso8601]}
  email: {type: STRING, expr: LOWER(email)}
  price: {type: FLOAT64, format: base64_decimal, scale: 2, default: 0}
  note: STRING
"""
EVENTS = [
    {"id": {"$oid": "a1"}, "sent": {"$date": 1709632800000}, "email": "Ann@X.com", "price": "BNI=", "note": "\ud83d"},
    {"id": "b2", "sent": "2024-03-05T11:00:00Z", "email": "BOB@x.com", "price": float("nan")},
]
ROWS = [("a1", "ann@x.com", 12.34, "\ufffd"), ("b2", "bob@x.com", 0, None)]
QUERY = "SELECT id, email, price, note FROM orders WHERE event_date = '2024-03-05' ORDER BY id"


def test_the_stream_a_replay_and_an_erasure_agree(local_shop):  # noqa: F811
    made = local_shop(SPEC)
    made.pipeline.publish(made.project.write("in.jsonl", [json.dumps(event).encode() for event in EVENTS]))
    made.pipeline.consume(until_idle=True, idle_seconds=1)
    assert made.rows(QUERY) == ROWS
    made.pipeline.replay(pending=True)
    assert made.rows(QUERY) == ROWS
    assert len(made.pipeline.trace("2024-03-05", "email = 'ann@x.com' AND price = 12.34")) == 1
    made.pipeline.erase(["ann@x.com"])
    made.pipeline.replay(date(2024, 3, 5))
    assert made.rows(QUERY) == ROWS[1:]


def test_the_next_replay_brings_in_what_the_last_release_could_not_parse(local_shop, monkeypatch):  # noqa: F811
    with monkeypatch.context() as earlier:
        earlier.setattr(identity, "TIME_READER_VERSION", 2)
        made = local_shop(SPEC)
        archive = prepare(made.project.spec, made.project.target).archive
        archive.write(messages_of([json.dumps(EVENTS[1]).encode()]), pa.array([ARRIVAL.date()]), np.zeros(1, bool))
    made.change(SPEC)
    made.pipeline.replay(pending=True)
    assert made.rows(QUERY) == ROWS[1:]
