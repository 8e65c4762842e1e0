"""Reports that read earlier days."""

import logging

import pytest

from headrace import Pipeline
from tests.answers.conftest import COLUMNS, event

pytestmark = pytest.mark.long

RECENT = "SELECT SUM(n) AS total FROM orders WHERE event_date BETWEEN DATE_SUB(@run_date, INTERVAL 2 DAY) AND @run_date"
ROLLING = f"{COLUMNS}reports: {{recent: {{lookback: 2d, sql: '{RECENT}'}}}}\n"
TOTALS = "SELECT total FROM recent ORDER BY event_date"


def outcomes(days):
    return [(day.date.day, day.status) for day in days]


def test_a_late_event_mends_the_days_that_look_back_on_it_and_no_others(shop, caplog):
    caplog.set_level(logging.INFO, "headrace")
    made = shop(ROLLING)
    made.load(event("a", 1), event("b", 3), event("c", 4))
    assert "look back" not in caplog.text
    made.load(event("late", 1, 10))
    assert "replay --pending" in caplog.text
    assert [day.day for day in made.pipeline.status().pending] == [3]

    steps = []
    assert outcomes(made.pipeline.replay(pending=True, on_progress=steps.append)) == [(3, "published")]
    assert made.rows(TOTALS) == [(11,), (12,), (2,)]
    assert made.rows("SELECT COUNT(*) FROM orders_runs WHERE action = 'reports'") == [(1,)]
    assert [(step.days_done, step.days) for step in steps] == [(0, 1), (1, 1)]
    assert made.pipeline.status().pending == []


def test_one_replay_mends_a_streamed_day_and_holds_a_later_one_that_now_fails(local_shop):
    made = local_shop(
        ROLLING + "checks: {sql: {few: SELECT 1 FROM recent WHERE event_date = @run_date AND total > 12}}"
    )
    made.load(event("a", 1), event("b", 2), event("c", 3))
    made.project.publish([event("late", 1, 10)])
    made.pipeline.consume(until_idle=True)

    assert outcomes(made.pipeline.replay(pending=True)) == [(1, "published"), (2, "published"), (3, "held")]
    assert made.rows(TOTALS) == [(11,), (12,), (3,)]
    assert outcomes(made.pipeline.replay(pending=True, force=True)) == [(3, "published")]

    made.load(event("later", 2, 0))
    assert outcomes(made.pipeline.replay(pending=True)) == [(3, "published")]
    assert made.rows(TOTALS) == [(11,), (12,), (13,)]


@pytest.mark.parametrize(
    ("report", "warning"),
    [
        ("SELECT COUNT(*) AS c FROM orders WHERE event_date = @run_date", None),
        ("SELECT COUNT(*) AS c FROM plain WHERE n > 0 AND @run_date = event_date", None),
        ("WITH d AS (SELECT * FROM orders) SELECT COUNT(*) AS c FROM d WHERE event_date = @run_date", None),
        ("SELECT COUNT(*) AS c FROM orders", "reads other days"),
        ("SELECT COUNT(*) AS c FROM plain WHERE event_date = @run_date - 1", "reads other days"),
        ("SELECT MAX(so_far) AS c FROM running WHERE event_date = @run_date", "reads other days"),
        (RECENT, "reads other days"),
        ({"sql": RECENT, "lookback": "2d"}, None),
        ({"sql": RECENT, "lookback": "1d"}, "lookback: 2d"),
        ({"sql": "SELECT COUNT(*) AS c FROM orders WHERE event_date > @run_date - 7", "lookback": "6d"}, None),
        ({"sql": "SELECT COUNT(*) AS c FROM orders WHERE event_date >= @run_date - 7", "lookback": "6d"}, "7d"),
    ],
)
def test_check_warns_of_a_report_that_would_go_stale(tmp_path, report, warning):
    running = "SELECT event_date, SUM(n) OVER (ORDER BY sent) AS so_far FROM orders"
    views = {"plain": "SELECT * FROM orders", "running": running}
    (tmp_path / "pipeline.yaml").write_text(f"name: orders\n{COLUMNS}views: {views}\nreports: { {'r': report} }")
    notes = Pipeline(tmp_path / "pipeline.yaml").check().notes
    assert [warning in note for note in notes] == [True] * bool(warning), notes
