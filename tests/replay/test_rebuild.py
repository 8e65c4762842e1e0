from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest

from headrace.replay.rebuild.candidate import Candidate
from headrace.replay.rebuild.days import Rebuild
from headrace.services import clients
from headrace.tables.startup import prepare
from tests.replay.helpers import SPEC, WAREHOUSE, archive_objects, contents, ids, killed, sales, streamed, summary
from tests.support.decoding import archive


def test_every_message_is_accounted_for_and_a_redelivery_counts_once(project):
    p = project(SPEC + "keep: first\nwhere: amount != 7")
    events = sales(1, 3) + sales(1, 1, amount=2) + sales(1, 1, 4, amount=-1) + sales(1, 1, 5, amount=7)
    archive(p, events)
    archive(p, events)
    assert summary(p.call("replay", "--date", "2024-03-01")) == [("2024-03-01", "published", 6, 3, 1, 1, 1)]
    assert p.query("SELECT message_id, outcome, reason FROM sales_rejected ORDER BY 1") == [
        {"message_id": "4", "outcome": "rejected", "reason": "is positive"},
        {"message_id": "5", "outcome": "filtered", "reason": "filtered by where"},
    ]
    assert p.query("SELECT * FROM totals") == [{"n": 3, "total": "3", "event_date": "2024-03-01"}]


def test_a_late_event_shows_at_once_and_pending_mends_the_report(project):
    p = project(SPEC)
    streamed(p, sales(1, 2) + sales(4, 1, start=4))
    p.call("replay", "--pending")
    streamed(p, sales(1, 1, start=2), first_id=10)
    assert ids(p, where="event_date = '2024-03-01'") == ["s0", "s1", "s2"]
    assert summary(p.call("replay", "--pending")) == [("2024-03-01", "published", 3, 3, 0, 0, 0)]
    assert p.query("SELECT n FROM totals ORDER BY event_date") == [{"n": 3}, {"n": 1}]
    assert p.call("replay", "--pending").value == []


def test_a_row_that_a_stricter_rule_rejects_does_not_come_back_from_live(project):
    p = project(SPEC + "keep: first")
    streamed(p, sales(1, 2) + sales(1, 1, amount=5))
    p.call("replay", "--pending")
    p.write_spec(SPEC.replace("amount > 0", "amount > 1") + "keep: first")
    before = contents(p), contents(p, "sales_runs")
    [plan] = p.call("replay", "--pending", "--dry-run").value
    assert (plan["status"], plan["added"], plan["removed"], plan["changed"]) == ("planned", 0, 1, 1)
    assert plan["examples"]["removed"][0]["id"] == "s1"
    assert [plan["examples"]["changed"][0][side]["amount"] for side in ("before", "after")] == ["1", "5"]
    assert (contents(p), contents(p, "sales_runs")) == before
    p.call("replay", "--pending")
    assert p.query("SELECT id, amount FROM sales") == [{"id": "s0", "amount": "5"}]


@pytest.mark.parametrize(
    ("change", "name", "figures", "forceable"),
    [
        ("checks: {max_rejected: 0.1}", "max_rejected", "1 of 4 messages", True),
        ("checks:\n  sql:\n    few: SELECT n FROM totals WHERE n > 2; -- done", "few", '[{"n": 3}]', True),
        ("checks: {sql: {typo: SELECT 1 FROM nowhere}}", "typo", "could not run", True),
        ("  odd: SELECT 1 / (COUNT(*) - 3) AS x FROM sales_daily", "report odd", "division by zero", False),
        ("where: amount > 9", "all_rows_lost", "all its 3 rows", False),
    ],
)
def test_a_check_that_fails_or_cannot_run_holds_the_day_and_changes_nothing(project, change, name, figures, forceable):
    p = project(SPEC)
    streamed(p, sales(1, 2))
    p.call("replay", "--pending")
    streamed(p, sales(1, 1, 2) + sales(1, 1, 3, amount=0), first_id=10)
    before = contents(p)
    p.write_spec(SPEC + change)
    [run] = p.call("replay", "--date", "2024-03-01", status=3).value
    assert (run["status"], run["failed_checks"]) == ("held", [name])
    assert figures in run["findings"][name]
    assert contents(p) == before
    p.call("replay", "--pending", "--force", status=0 if forceable else 3)
    assert p.query("SELECT n FROM totals") == [{"n": 3 if forceable else 2}]


def test_volume_falls_back_on_the_week_before_and_today_is_given_time(project):
    p = project(SPEC + "unique: per_day\nchecks: {volume_band: 0.5}")
    archive(p, sales(1, 10) + sales(8, 4) + sales(20, 1))
    assert [run[1] for run in summary(p.call("replay", "--pending", status=3))] == ["published", "held", "published"]
    p.call("replay", "--pending", "--force")
    today = datetime.now(UTC).date()
    archive(
        p, sales(1, 10, sold_at=str(date.fromordinal(today.toordinal() - 1))) + sales(1, 1, sold_at=str(today)), 100
    )
    assert [run[3] for run in summary(p.call("replay", "--pending"))] == [10]


def test_a_killed_rebuild_leaves_the_old_day_or_the_new_and_no_other_day_changes(project):
    p = project(SPEC)
    archive(p, sales(1, 1) + sales(2, 2, start=10) + sales(3, 3, start=20))
    p.call("replay", "--date", "2024-03-01", "--to", "2024-03-03")
    old = contents(p)
    archive(p, sales(2, 1, start=5), first_id=10)
    killed(p, WAREHOUSE, "transact", 1, "before", "replay", "--date", "2024-03-02")
    assert contents(p) == old
    killed(p, WAREHOUSE, "transact", 1, "after", "replay", "--date", "2024-03-02")
    new = contents(p)
    assert p.query("SELECT n FROM totals ORDER BY event_date") == [{"n": 1}, {"n": 3}, {"n": 3}]
    assert [row for row in new["sales_daily"] if row["id"] != "s5"] == old["sales_daily"]
    p.call("replay", "--date", "2024-03-02")
    assert contents(p) == new


def test_an_empty_archive_never_blanks_a_day(project):
    p = project(SPEC)
    archive(p, sales(1, 2))
    p.call("replay", "--pending")
    before = contents(p)
    for path in archive_objects(p):
        path.unlink()
    [day] = p.call("replay", "--pending", "--force", status=3).value
    assert day["failed_checks"] == ["empty_archive"] and "has 2 rows" in day["findings"]["empty_archive"]
    assert contents(p) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-30],
        lambda data: data[:60] + bytes([data[60] ^ 1]) + data[61:],
        lambda data: data.replace(b"\x18\x04data", b"\x18\x04\xe4ata", 1),  # A column's name is no longer UTF-8.
    ],
    ids=["cut short", "a bit in a page", "a bit in the footer"],
)
def test_a_damaged_object_is_named_and_its_day_is_not_published(project, damage):
    p = project(SPEC)
    for number in range(8):
        archive(p, sales(1, 50, start=number * 50), first_id=number * 50)
    path = archive_objects(p)[3]
    path.write_bytes(damage(path.read_bytes()))
    archive(p, sales(2, 1, start=400), first_id=400)
    result = p.call("replay", "--date", "2024-03-01", "--to", "2024-03-02", "--force", status=3)
    assert [day["failed_checks"] for day in result.value] == [["damaged_archive"], []]
    assert str(path) in result.stderr
    assert ids(p) == ["s400"]


def test_a_rebuild_that_is_overtaken_starts_again_from_the_newer_archive(project, monkeypatch):
    p, publish = project(SPEC), Candidate.publish
    archive(p, sales(1, 2))

    def overtaken(*arguments):
        monkeypatch.undo()
        archive(p, sales(1, 1, start=2), first_id=10)
        p.run("replay", "--date", "2024-03-01")
        publish(*arguments)

    monkeypatch.setattr(Candidate, "publish", overtaken)
    assert summary(p.call("replay", "--date", "2024-03-01")) == [("2024-03-01", "published", 3, 3, 0, 0, 0)]
    assert ids(p, "sales_daily") == ["s0", "s1", "s2"]


def test_rebuilds_of_one_day_at_once_neither_double_nor_lose(project):
    p = project(SPEC)
    archive(p, sales(1, 200))
    job = prepare(p.spec, p.target)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: list(Rebuild(job).publish([date(2024, 3, 1)])), range(4)))
    assert [run.status for [run] in runs] == ["published"] * 4
    assert ids(p, "sales_daily") == sorted(event["id"] for event in sales(1, 200))
    assert p.query("SELECT n FROM totals") == [{"n": 200}]
    assert p.query("SELECT COUNTIF(is_current) AS n FROM sales_runs") == [{"n": 1}]


@pytest.mark.parametrize("table", ["sales_live", "sales_daily"])
def test_audit_names_what_is_missing_extra_or_different_and_replay_mends_it(project, table):
    p = project(SPEC)
    streamed(p, sales(1, 4))
    if table == "sales_daily":
        p.call("replay", "--pending")
        p.query("INSERT INTO sales_daily SELECT * REPLACE ('ghost' AS id, b'x' AS _key) FROM sales_daily LIMIT 1")
    sound = p.query("SELECT * FROM sales WHERE id != 'ghost' ORDER BY id")
    p.query(f"DELETE FROM {table} WHERE id = 's1'")
    p.query(f"UPDATE {table} SET amount = 9 WHERE id = 's2'")
    result = p.call("audit", "--date", "2024-03-01", status=3)
    assert [result.value[kind] for kind in ("raw", "missing", "extra", "different")] == [
        4,
        1,
        table == "sales_daily",
        1,
    ]
    assert 'missing {"id": "s1"' in result.stderr
    assert 'different {"id": "s2"}: amount 9 -> 1' in result.stderr
    assert "headrace replay --date 2024-03-01" in result.stderr
    p.call("replay", "--date", "2024-03-01")
    p.call("audit", "--date", "2024-03-01")
    assert p.query("SELECT * FROM sales ORDER BY id") == sound


def test_a_held_day_whose_messages_are_all_refiled_is_forgotten(shop):
    spec = SPEC + "checks: {max_rejected: 0.1}\n"
    p = shop(spec)
    archive(p, [{"id": "a", "at": "2024-03-01T10:00:00Z", "amount": 1}])
    [held] = p.pipeline.replay(pending=True)
    assert p.pipeline.status().held == [held.date]
    p.write_spec(spec.replace("sold_at: TIMESTAMP", "sold_at: {type: TIMESTAMP, from: [sold_at, at]}"))
    assert [(str(day.date), day.status) for day in p.pipeline.replay(pending=True)] == [("2024-03-01", "published")]
    assert [str(day.date) for day in p.pipeline.status().days] == ["2024-03-01"]
    assert not [name for name in clients.warehouse(p.target).tables() if "__held_" in name]
