"""Which other days a spec's reports read."""

import pytest

from headrace import Pipeline
from headrace.errors import QueryError
from headrace.plan.plan import Plan
from headrace.plan.queries import Reach, reach
from headrace.spec import Spec

ALL = (None, None)
VIEWS = {
    "plain": "SELECT * FROM orders",
    "by_day": "SELECT DATE(sent) AS day, SUM(n) AS n FROM plain GROUP BY day",
    "running": "SELECT event_date, SUM(n) OVER (ORDER BY sent) AS n FROM orders",
    "ranked": "SELECT *, RANK() OVER (PARTITION BY event_date ORDER BY n) AS place FROM orders",
    "named": "SELECT *, RANK() OVER w AS place FROM orders WINDOW w AS (ORDER BY n)",
    "top": "SELECT * FROM orders ORDER BY n LIMIT 3",
    "shifted": "SELECT * REPLACE (event_date + 40 AS event_date) FROM orders",
    "first_seen": "SELECT id, MIN(event_date) AS event_date FROM orders GROUP BY id",
    "paired": "SELECT a.event_date FROM orders a LEFT JOIN orders_rejected b ON a.event_date = b.event_date",
    "stacked": "SELECT event_date FROM orders UNION ALL SELECT DATE(sent) AS day FROM orders",
}
WEEK = "SELECT 1 AS c FROM orders WHERE event_date BETWEEN @run_date - 6 AND @run_date"
UNCLEAR = "SELECT 1 AS c FROM orders WHERE event_date BETWEEN @run_date - n AND @run_date + n"
TODAY = "event_date = @run_date"


def keys(**reports):
    columns = {"id": "STRING", "sent": "TIMESTAMP", "due": "DATE", "n": "INT64"}
    return {"name": "orders", "time": "sent", "columns": columns, "views": VIEWS, "reports": reports}


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (f"orders WHERE n > 0 AND ({TODAY})", (0, 0)),
        ("main.Orders_Daily WHERE @run_date = Event_Date", (0, 0)),
        ("others", (0, 0)),
        ("orders", ALL),
        ("orders WHERE event_date <= @run_date", (None, 0)),
        ("orders WHERE event_date > @run_date - 7", (6, None)),
        ("orders WHERE event_date BETWEEN DATE_SUB(@run_date, INTERVAL 2 WEEK) AND @run_date + 1", (14, 1)),
        ("orders WHERE event_date = DATE_ADD(@run_date, INTERVAL -1 MONTH)", (31, 0)),
        ("orders WHERE event_date IN (@run_date, @run_date - 7)", (7, 0)),
        (f"orders WHERE {TODAY} OR event_date + 1 = @run_date", (1, 0)),
        (f"orders WHERE {TODAY} OR n = 1", ALL),
        (f"orders WHERE NOT {TODAY}", ALL),
        ("orders WHERE event_date NOT BETWEEN @run_date - 1 AND @run_date", ALL),
        ("orders WHERE DATE_DIFF(@run_date, event_date, DAY) BETWEEN 0 AND 27", (27, 0)),
        ("orders WHERE DATE_TRUNC(event_date, MONTH) = DATE_TRUNC(@run_date, MONTH)", (30, 30)),
        ("orders WHERE due = @run_date", ALL),
        ("orders WHERE DATE(sent) = @run_date", (0, 0)),
        ("orders WHERE CAST(sent AS DATE) = @run_date", (0, 0)),
        ("orders WHERE EXTRACT(DATE FROM sent) = @run_date", (0, 0)),
        ("orders WHERE DATE(sent, 'Asia/Tokyo') = @run_date", ALL),
        ("orders WHERE sent > TIMESTAMP(@run_date - 1) AND sent < TIMESTAMP(@run_date + 1)", (1, 0)),
        (f"orders, UNNEST([1, 2]) AS x WHERE {TODAY}", (0, 0)),
        (f"orders, UNNEST(ARRAY(SELECT n FROM orders)) AS x WHERE {TODAY}", ALL),
        (f"orders a JOIN orders b USING (id) WHERE a.{TODAY}", ALL),
        (f"orders a JOIN orders b USING (event_date) WHERE a.{TODAY}", (0, 0)),
        (f"orders a FULL JOIN orders b USING (event_date) WHERE {TODAY}", (0, 0)),
        (f"orders a LEFT JOIN orders b ON b.event_date = a.event_date - 1 WHERE a.{TODAY}", (1, 0)),
        (f"orders a LEFT JOIN orders b ON a.{TODAY} AND b.{TODAY}", ALL),
        (f"orders a LEFT JOIN (SELECT * FROM orders WHERE {TODAY}) b USING (event_date)", ALL),
        (f"(orders a JOIN orders b USING (id)) WHERE a.{TODAY}", ALL),
        (f"orders WHERE {TODAY} AND id NOT IN (SELECT id FROM orders WHERE event_date < @run_date)", (None, 0)),
        (f"orders a WHERE {TODAY} AND EXISTS (SELECT 1 FROM orders b WHERE b.event_date = a.event_date + 2)", (0, 2)),
        (f"orders a WHERE EXISTS (SELECT 1 FROM others WHERE a.{TODAY}) IS FALSE", ALL),
        (f"(WITH d AS (SELECT * FROM orders) SELECT * FROM d WHERE {TODAY})", (0, 0)),
        (f"(WITH d AS (SELECT * FROM orders) SELECT (SELECT MAX(n) FROM d) FROM d WHERE {TODAY})", ALL),
        (f"(WITH orders AS (SELECT * FROM orders WHERE {TODAY}) SELECT * FROM orders)", (0, 0)),
        ("orders, (SELECT @run_date - 3 AS since) WHERE event_date BETWEEN since AND @run_date", (3, 0)),
        ("by_day WHERE day = @run_date", (0, 0)),
        *((f"{view} WHERE {TODAY}", (0, 0)) for view in ("plain", "ranked", "paired", "stacked")),
        *((f"{view} WHERE {TODAY}", ALL) for view in ("running", "named", "top", "first_seen", "orders_current")),
        (f"shifted WHERE {TODAY}", ALL),
    ],
)
def test_the_days_that_a_query_reads(rest, expected):
    assert reach(Spec.model_validate(keys(r=f"SELECT COUNT(*) AS c FROM {rest}"))) == Reach(*expected)


@pytest.mark.parametrize(("day", "expected"), [("DATE(sent)", ALL), ("DATE(sent, 'Asia/Tokyo')", (0, 0))])
def test_a_time_gives_the_day_only_in_the_pipelines_zone(day, expected):
    spec = keys(r=f"SELECT 1 AS c FROM orders WHERE {day} = @run_date") | {"timezone": "Asia/Tokyo"}
    assert reach(Spec.model_validate(spec)) == Reach(*expected)


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ({}, (0, 0)),
        ({"a": WEEK, "b": WEEK.replace("orders", "a"), "c": WEEK}, (12, 0)),
        ({"a": UNCLEAR}, ALL),
        ({"a": {"sql": UNCLEAR, "lookback": "3d"}}, (3, 0)),
        ({"a": {"sql": UNCLEAR, "lookahead": "2d"}}, (None, 2)),
        ({"a": {"sql": UNCLEAR, "lookback": "3d", "lookahead": "2d"}, "b": WEEK.replace("orders", "a")}, (9, 2)),
        ({"a": {"sql": WEEK, "lookback": "30d"}}, (6, 0)),
        ({"a": {"sql": WEEK + " + 2", "lookback": "6d"}}, (6, 2)),
        ({"a": {"sql": "SELECT 1 AS c FROM orders WHERE event_date > @run_date - 7", "lookback": "6d"}}, (6, None)),
        ({"a": {"sql": f"SELECT n FROM running WHERE {TODAY}", "lookback": "6d"}}, (6, 0)),
        ({"a": {"sql": WEEK.replace("orders", "a_view_made_by_hand"), "lookback": "6d"}}, (6, 0)),
    ],
)
def test_keys_narrow_what_is_in_doubt_and_chains_add_up(reports, expected):
    assert reach(Spec.model_validate(keys(**reports))) == Reach(*expected)


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"sql": WEEK, "lookback": "5d"}, "6 earlier days"),
        ({"sql": WEEK + " + 2", "lookahead": "1d"}, "2 later days"),
        ({"sql": "SELECT n FROM orders WHERE event_date <= @run_date", "lookback": "5d"}, "all earlier days"),
    ],
)
def test_a_key_that_is_plainly_too_short_is_refused(tmp_path, report, message):
    (tmp_path / "pipeline.yaml").write_text(str(keys(r=report)))
    with pytest.raises(QueryError, match=f"reports.r: it reads {message}"):
        Pipeline(tmp_path / "pipeline.yaml").check()
    with pytest.raises(QueryError, match=message):
        Plan(Spec.model_validate(keys(r=report)), {}, {})
