"""Rows that must go, or must be allowed to move, when a loss is accepted or the epoch changes."""

import pytest

from tests.replay.helpers import SPEC, archive_objects, ids, sales, streamed

pytestmark = pytest.mark.long

DAY = "2024-03-01"
IN_AUCKLAND = "timezone: Pacific/Auckland\n"
EVENING = f"{DAY}T20:00:00Z"


def test_an_accepted_loss_takes_the_streamed_rows_out_of_the_view_too(project):
    p = project(SPEC)
    streamed(p, sales(1, 2))
    p.call("replay", "--pending")
    for path in archive_objects(p):
        path.unlink()
    streamed(p, sales(1, 1, start=5), first_id=5)
    p.call("replay", "--date", DAY, "--force")
    assert ids(p) == ids(p, "sales_daily") == ["s5"]
    p.call("audit", "--date", DAY)


def test_rows_that_move_to_another_day_are_not_lost_to_the_day_that_they_leave(project):
    p = project(SPEC)
    streamed(p, sales(1, 2, sold_at=EVENING) + sales(1, 1, start=2, amount=-1))
    p.write_spec(SPEC.replace("amount > 0", "amount > 9") + IN_AUCKLAND)
    assert p.call("replay", "--all", "--force", status=3).value[0]["failed_checks"] == ["all_rows_lost"]
    p.write_spec(SPEC + IN_AUCKLAND)
    p.call("replay", "--all")
    assert ids(p, where="event_date = '2024-03-02'") == ids(p) == ["s0", "s1"]


def test_a_report_that_comes_back_has_no_row_for_a_day_that_a_new_epoch_emptied(project):
    p = project(SPEC)
    p.call("load", p.write("a.jsonl", sales(1, 2, sold_at=EVENING)))
    p.write_spec(SPEC.partition("reports:")[0] + IN_AUCKLAND)
    p.call("replay", "--all")
    p.write_spec(SPEC + IN_AUCKLAND)
    p.call("replay", "--pending")
    assert p.query("SELECT event_date, n FROM totals") == [{"event_date": "2024-03-02", "n": 2}]


def test_a_reading_is_told_from_another_after_the_rows_that_differ_have_left_the_archive(project):
    p = project(SPEC)
    path = p.write("a.csv", f"id,sold_at,amount\nMüller,{DAY},1\nplain,2024-03-02,1\n")
    p.call("load", path, "--encoding", "latin-1")
    for lost in (each for each in archive_objects(p) if DAY in str(each)):
        lost.unlink()
    assert "in place of the way it was read before" in p.call("load", path).stderr
    assert ids(p) == ["Müller", "plain"]


def test_dropping_a_null_that_led_to_a_fallback_time_needs_a_new_epoch(project):
    spec = SPEC.replace("sold_at: TIMESTAMP", "sold_at: {type: TIMESTAMP, from: [sold_at, paid_at]}")
    p = project(spec + "nulls: [N/A]\n")
    p.call("load", p.write("a.jsonl", sales(1, 1) + sales(2, 1, sold_at="N/A", paid_at=EVENING, id="late")))
    p.write_spec(spec)
    assert "replay --all" in p.call("replay", "--pending", status=2).stderr
    first, today = p.call("replay", "--all").value
    assert (first["raw"], today["rejected"]) == (1, 1)
