"""A real consumer and replay on one archive."""

import itertools
import json
import random
import signal
import threading
import time
from datetime import UTC, datetime

import pytest

from tests.messages.shapes import SHAPED, shaped_project
from tests.replay.helpers import SPEC, contents, ids, sales
from tests.support.project import SHARED, example_spec, needs_shared_data

pytestmark = pytest.mark.long

FAST = "stream: {window: 50ms}\n"


def wait_until(done):
    deadline = time.monotonic() + 120
    while not done():
        assert time.monotonic() < deadline
        time.sleep(0.05)


EVERY_TYPE = """
name: things
key: [id]
time: ts
columns:
  id: INT64
  s: STRING
  f: FLOAT64
  n: NUMERIC
  b: BOOL
  ts: TIMESTAMP
  dt: DATETIME
  d: DATE
  y: BYTES
  j: JSON
  js: {type: JSON, repeated: true}
  r: {type: RECORD, fields: {order: INT64, parts: {type: RECORD, repeated: true, fields: {j: JSON, n: NUMERIC}}}}
"""


def test_every_type_and_every_era_is_the_same_by_stream_and_by_replay(project):
    p = project(EVERY_TYPE)
    full = {
        "id": 2**53,
        "s": "naïve \"\0'",
        "f": 0.1,
        "n": "12345678901234567890123456789.123456789",
        "b": False,
        "ts": "1970-01-01T00:00:00.000001Z",
        "dt": "9999-12-31T23:59:59.999999",
        "d": "0001-01-01",
        "y": "AP8=",
        "j": {"big": 2**63, "list": [1.5, None]},
        "js": [{"a": 1}, "x"],
        "r": {"order": -(2**63), "parts": [{"j": [1], "n": "1.5"}, {"j": None, "n": None}]},
    }
    bare = dict.fromkeys(full) | {"js": []}
    events = [
        bare | {"id": 1, "ts": "0001-01-01T00:00:00Z"},
        bare | {"id": 2, "ts": "2099-01-01T00:00:00Z", "r": {"order": None, "parts": []}},
        full,
        full | {"id": 2**53 + 1},
    ]
    p.publish(events)
    p.run("consume", "--until-idle")
    assert p.query("SELECT * EXCEPT (event_date) FROM things ORDER BY id") == events
    p.call("audit", "--date", "1970-01-01")
    assert [run["date"] for run in p.call("replay", "--pending").value] == ["0001-01-01", "1970-01-01", "2099-01-01"]
    assert (
        p.query("SELECT * EXCEPT (event_date, _key, _message_id, _publish_time) FROM things_daily ORDER BY id")
        == events
    )


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "arguments", "kept"),
    [
        ("orders", ["retail_2010-12-01.csv"], 3108),
        ("quakes", ["earthquakes_2020-07.geojson", "--records", "features"], 3236),
    ],
)
def test_replaying_a_streamed_file_twice_changes_nothing(project, name, arguments, kept):
    p = project(example_spec(name))
    p.run("publish", SHARED / "data" / arguments[0], *arguments[1:])
    p.run("consume", "--until-idle")
    streamed = contents(p, name)
    for _ in range(2):
        assert sum(run["kept"] for run in p.call("replay", "--all").value) == kept
        assert contents(p, name) == streamed


@pytest.mark.parametrize(
    ("seed", "keep", "unique", "shape"),
    [
        (1, "first", "per_day", "plain"),
        (2, "{latest: version}", "per_day", "plain"),
        (2, "{latest: version}", "always", "plain"),
        *((3 + n, "first", "per_day", name) for n, name in enumerate(SHAPED)),
    ],
)
def test_any_mix_of_copies_revisions_bad_and_late_messages_leaves_the_view_as_replay_builds_it(
    project, seed, keep, unique, shape
):
    """Under `per_day`, each day is a trial. State is kept so briefly that some copies meet it and some do not."""
    rng = random.Random(seed)
    spec = SPEC.replace("  amount:", "  version: INT64\n  amount:") + f"keep: {keep}\nwhere: amount != 7\n"
    spec += f"unique: {unique}\n"
    p, publish = shaped_project(project, spec + "stream: {window: 20ms, dedupe_for: 200ms}\n", shape)
    events = [
        {
            "id": rng.choice(["", *"abcdefgh"]),
            "sold_at": rng.choice([f"2024-03-{rng.randint(1, 12):02}T{rng.randint(10, 20)}:00:00Z"] * 9 + ["soon"]),
            "version": rng.choice([None, 1, 2, 3]),
            "amount": rng.choice([-1, 7, "x", *range(10, 20)]),
        }
        for _ in range(500)
    ]
    events += rng.choices(events, k=150)
    rng.shuffle(events)
    consumer = p.start("consume")
    publish(sales(20, 1))
    wait_until(lambda: ids(p))
    waiting = iter(events)
    while chunk := list(itertools.islice(waiting, rng.randint(1, 30))):
        publish(chunk)
        p.publish([b"{broken"])
        time.sleep(rng.random() * 0.08)
    publish(sales(21, 1, start=1))
    wait_until(lambda: len(ids(p, where="event_date >= '2024-03-20'")) == 2)
    consumer.send_signal(signal.SIGTERM)
    assert consumer.wait(60) == 0

    winners = {}
    for event in events:
        if event["id"] and event["sold_at"] != "soon" and event["amount"] in range(10, 20):
            key = event["id"], unique == "per_day" and event["sold_at"][:10]
            best = winners.setdefault(key, event)
            if keep != "first" and (event["version"] or 0) > (best["version"] or 0):
                winners[key] = event
    in_order = sorted(winners.values(), key=lambda event: (event["sold_at"][:10], event["id"]))
    expected = [event | {"amount": str(event["amount"])} for event in in_order]
    select = "SELECT id, sold_at, version, amount FROM {} WHERE event_date < '2024-03-20' ORDER BY event_date, id"
    assert p.query(select.format("sales")) == expected
    p.call("replay", "--pending")
    assert p.query(select.format("sales_daily")) == p.query(select.format("sales")) == expected


def test_today_is_replayed_while_events_keep_arriving(project):
    p, sent, stop = project(SPEC + FAST), [], threading.Event()
    now = datetime.now(UTC).isoformat()

    def produce():
        while not stop.wait(0.02):
            batch = sales(1, 5, start=len(sent), sold_at=now)
            p.publish(batch + batch[:1])
            sent.extend(event["id"] for event in batch)

    p.start("consume")
    producer = threading.Thread(target=produce)
    producer.start()
    try:
        wait_until(lambda: ids(p))
        for _ in range(4):
            seen = ids(p)
            p.call("replay", "--date", now[:10])
            after = ids(p)
            assert set(seen) <= set(ids(p, "sales_daily")) <= set(ids(p))
            assert len(after) == len(set(after))
    finally:
        stop.set()
        producer.join()
    wait_until(lambda: ids(p) == sorted(sent))


def test_a_field_sent_before_its_column_exists_is_filled_by_replay(project):
    """The second consumer meets a table that does not show the column yet, as BigQuery's does for some minutes."""
    p = project(SPEC + FAST)
    p.publish(sales(1, 1, till=4))
    p.run("consume", "--until-idle")
    p.write_spec(SPEC.replace("  amount:", "  till: INT64\n  amount:") + FAST)
    p.run("up")
    p.query("ALTER TABLE sales_live DROP COLUMN till")
    p.publish(sales(1, 1, start=1, till=5))
    consumer = p.start("consume", "--until-idle", "--json")
    assert any("retrying" in line for line in consumer.stderr)
    p.query("ALTER TABLE sales_live ADD COLUMN till INT64")
    assert json.loads(consumer.communicate(timeout=120)[0])["rejected"] == 0
    assert p.query("SELECT till FROM sales ORDER BY id") == [{"till": None}, {"till": 5}]
    p.call("replay", "--pending")
    assert p.query("SELECT till FROM sales ORDER BY id") == [{"till": 4}, {"till": 5}]
    assert p.json("dead-letters", "list") == []
