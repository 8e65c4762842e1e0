"""Reports that read earlier days."""

import logging

import pytest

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
    assert "Redid" not in caplog.text
    made.load(event("late", 1, 10))
    assert made.rows(TOTALS) == [(11,), (12,), (2,)]
    assert made.rows("SELECT COUNT(*) FROM orders_runs WHERE action = 'reports'") == [(1,)]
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
    assert outcomes(made.pipeline.replay(pending=True)) == []
    assert made.rows(TOTALS) == [(11,), (12,), (13,)]


@pytest.mark.parametrize(
    ("condition", "late_day", "totals"),
    [("<= @run_date", 1, [11, 12, 13]), (">= @run_date", 3, [13, 12, 11]), ("IS NOT NULL", 2, [13, 13, 13])],
)
def test_a_report_that_reads_other_days_is_mended_with_no_setting(local_shop, condition, late_day, totals):
    made = local_shop(
        f"{COLUMNS}reports: {{recent: 'SELECT SUM(n) AS total FROM orders WHERE event_date {condition}'}}"
    )
    made.load(event("a", 1), event("b", 2), event("c", 3))
    made.load(event("late", late_day, 10))
    assert made.rows(TOTALS) == [(total,) for total in totals]
    assert made.pipeline.status().pending == []


def test_an_event_at_the_start_of_the_calendar_blocks_nothing(local_shop):
    made = local_shop(ROLLING)
    made.load(event("a", 1), event("zero", 1) | {made.pipeline.spec.time: "0001-01-01T00:00:00Z"})
    made.project.write_spec(made.pipeline.spec_path.read_text().replace("INT64", "NUMERIC"))
    assert outcomes(made.pipeline.replay(all=True)) == [(1, "published"), (1, "published")]
    assert made.rows("SELECT id FROM orders_daily ORDER BY id") == [("a",), ("zero",)]
