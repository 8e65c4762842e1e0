"""`views` and `current`."""

import runpy

import pytest

from headrace.errors import QueryError, UsageError
from headrace.spec import parse_spec
from tests.answers.conftest import COLUMNS, event
from tests.support.project import ROOT

pytestmark = pytest.mark.long

FEED = ROOT / "examples/change-feed"
VIEWS = """
views:
  large: SELECT * FROM orders.orders WHERE n > 1  -- the dataset may be named
  units: SELECT id, unit, event_date FROM large, UNNEST(GENERATE_ARRAY(1, LENGTH(CAST(n AS STRING)))) AS unit
  busy: SELECT * FROM totals WHERE units > 1
reports:
  totals: SELECT COUNT(*) AS units FROM units WHERE event_date = @run_date
"""


def test_views_follow_the_spec_and_outlast_a_new_epoch(shop):
    made = shop(COLUMNS + VIEWS)
    made.load(event("a", 1, 10), event("a", 1, 10), event("b", 1), event("c", 2, 5))
    assert made.rows("SELECT id, unit FROM units ORDER BY id, unit") == [("a", 1), ("a", 2), ("c", 1)]
    assert made.rows("SELECT units FROM busy") == [(2,)]

    as_text = COLUMNS.replace("INT64", "STRING")
    made.change(as_text + "views: {large: SELECT gone FROM orders}")
    with pytest.raises(QueryError, match=r"views\.large: .*gone"):
        made.pipeline.replay(all=True)
    assert made.rows("SELECT n FROM large ORDER BY id") == [(10,), (5,)]

    made.change(as_text + "views: {large: SELECT * FROM orders WHERE n != '5'}")
    made.pipeline.replay(all=True)
    assert made.rows("SELECT n FROM large ORDER BY id") == [("10",), ("1",)]
    assert {"units", "busy", "totals"} & made.names() == {"totals"}


def test_a_view_never_takes_the_place_of_a_table(local_shop):
    made = local_shop(COLUMNS + "views: {v: SELECT id FROM orders}\nreports: {r: SELECT 7 AS n}")
    made.load(event("a", 1))
    made.pipeline.query("CREATE TABLE mine AS SELECT 1 AS n")
    for name, why in ("mine", "did not make"), ("r", "earlier report"):
        made.change(COLUMNS + f"views: {{{name}: SELECT id FROM orders}}\nreports: {{v: SELECT 1 AS n}}")
        with pytest.raises(UsageError, match=why):
            made.pipeline.up()
        assert made.rows("SELECT mine.n, r.n, id FROM mine, r, v") == [(1, 7, "a")]
    made.pipeline.query("DROP TABLE r")
    made.pipeline.replay(pending=True)
    assert made.rows("SELECT id, n FROM r, v") == [("a", 1)]


def test_only_a_view_that_a_report_reads_makes_days_pending(local_shop):
    made = local_shop(COLUMNS + VIEWS)
    made.load(event("a", 1, 10))
    made.change(COLUMNS + VIEWS.replace("units > 1", "units > 5"))
    assert made.pipeline.replay(pending=True) == []
    made.change(COLUMNS + VIEWS.replace("n > 1", "n > 50"))
    made.pipeline.replay(pending=True)
    assert made.rows("SELECT units FROM totals") == [(0,)]


def test_current_equals_the_source_table_after_a_shuffled_and_repeated_feed(shop):
    table, messages = runpy.run_path(str(FEED / "feed.py"))["changes"](seed=1, count=140)
    made = shop((FEED / "pipeline.yaml").read_text().removeprefix("name: customers"))
    wanted = sorted((row["id"], row["email"]) for row in table.values())
    made.load(*(message.encode() for message in messages if message))
    assert made.rows("SELECT id, email FROM orders_current ORDER BY id") == wanted


@pytest.mark.parametrize("seed", [2, 3])
def test_current_is_right_with_changes_both_streamed_and_rebuilt(local_shop, seed):
    table, messages = runpy.run_path(str(FEED / "feed.py"))["changes"](seed, count=140)
    made = local_shop((FEED / "pipeline.yaml").read_text().removeprefix("name: customers"))
    made.load(*(message.encode() for message in messages[:80] if message))
    made.project.publish([(message or "null").encode() for message in messages[80:]])
    counts = made.pipeline.consume(until_idle=True)
    assert (counts.rejected, counts.filtered) == (0, messages[80:].count(""))
    assert made.rows("SELECT id, email FROM orders_current ORDER BY id") == [
        (id, table[id]["email"]) for id in sorted(table)
    ]


def test_current_reads_datastream(local_shop):
    made = local_shop("""
key: uuid
time: source_timestamp
columns:
  uuid: STRING
  source_timestamp: TIMESTAMP
  position: {type: INT64, from: source_metadata.log_position}
  is_deleted: {type: BOOL, from: source_metadata.is_deleted}
  id: {type: INT64, from: payload.id}
current: {by: id, latest: [source_timestamp, position], deleted: is_deleted}""")
    changes = [
        (1, 1, 9, True),
        (1, 2, 3, None),
        (2, 1, 5, True),
        (2, 1, 4, False),
        (3, 1, None, True),
        (3, 1, 1, False),
    ]
    made.load(
        *(
            {
                "uuid": f"u{number}",
                "source_timestamp": f"2024-01-0{day}T10:00:00Z",
                "source_metadata": {"log_position": position, "is_deleted": deleted},
                "payload": {"id": id},
            }
            for number, (id, day, position, deleted) in enumerate(changes)
        )
    )
    assert made.rows("SELECT id, position FROM orders_current ORDER BY id") == [(1, 3), (3, 1)]


@pytest.mark.parametrize(
    ("keys", "latest", "safe"),
    [
        ("", "lsn", True),
        ("key: [id, lsn]", "lsn", True),
        ("key: [id, sent]", "sent", True),
        ("key: uuid", "lsn", True),
        ("key: id\nkeep: {latest: lsn}", "lsn", True),
        ("key: id", "lsn", False),
        ("key: [id, op]", "lsn", False),
        ("key: [id, sent]", "lsn", False),
        ("key: sent", "sent", False),
        ("key: id\nkeep: {latest: sent}", "[sent, lsn]", False),
    ],
)
def test_a_key_that_could_drop_a_last_change_is_refused(keys, latest, safe):
    text = "name: rows\ntime: sent\ncolumns: {id: INT64, uuid: STRING, op: STRING, lsn: INT64, sent: TIMESTAMP}\n"
    text += f"{keys}\ncurrent: {{by: id, latest: {latest}, deleted: op = 'd'}}"
    if safe:
        assert parse_spec(text).view_names == ["rows_current"]
    else:
        with pytest.raises(UsageError, match="last change could be dropped"):
            parse_spec(text)
