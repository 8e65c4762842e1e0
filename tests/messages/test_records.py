"""The promises for records: a message across midnight, its one dead letter, and edits that move records."""

import gzip
import json

import pytest

from headrace.replay.stage import workers
from tests.replay.helpers import archive_objects, ids, summary

pytestmark = pytest.mark.long

SPEC = """
name: sales
message: {compression: gzip, split: batch}
transform: clean.py:clean
key: [id]
keep: first
time: sold_at
columns:
  id: STRING
  sold_at: TIMESTAMP
  amount: INT64
  till: {type: STRING, envelope: till}
rules:
  is positive: amount > 0
"""
UNCHANGED = "def clean(event): return event"
FIRST, SECOND = "2024-03-01", "2024-03-02"


def sale(id, day, amount=1):
    return {"id": id, "sold_at": f"{day}T10:00:00Z", "amount": amount}


def batch(*sales):
    return gzip.compress(json.dumps({"till": "t1", "batch": sales}).encode())


def started(project, *messages, spec=SPEC):
    p = project(spec, up=False)
    p.write("clean.py", UNCHANGED)
    p.up()
    p.publish(messages)
    return p


def days(p):
    return [(row["id"], row["event_date"]) for row in p.query("SELECT id, event_date FROM sales ORDER BY id")]


def test_a_batch_across_midnight_counts_each_record_once_and_has_one_dead_letter(project):
    sent = batch(sale("a", FIRST), sale("b", SECOND, -1), sale("a", FIRST, 2), sale("c", SECOND), sale("d", FIRST, -2))
    p = started(project, sent)
    assert vars(p.pipeline.consume(until_idle=True)) == {
        **{"received": 5, "written": 2, "duplicates": 1, "rejected": 2, "filtered": 0, "retries": 0},
        "erased": None,
    }
    assert [(each.reason, each.data) for each in p.pipeline.dead_letters()] == [("is positive (record 2 of 5)", sent)]
    streamed = p.query("SELECT * FROM sales ORDER BY id")
    assert [(row["id"], row["amount"], row["till"]) for row in streamed] == [("a", 1, "t1"), ("c", 1, "t1")]
    expected = [(FIRST, "published", 3, 1, 1, 1, 0), (SECOND, "published", 2, 1, 0, 1, 0)]
    assert summary(p.call("replay", "--pending")) == expected
    assert p.query("SELECT * FROM sales ORDER BY id") == streamed

    p.write_spec(SPEC.replace("amount > 0", "amount > -2"))
    p.pipeline.redrive()
    p.pipeline.consume(until_idle=True)
    assert days(p) == [("a", FIRST), ("b", SECOND), ("c", SECOND)]
    assert summary(p.call("replay", "--pending")) == [expected[0], (SECOND, "published", 2, 2, 0, 0, 0)]
    p.write_spec(SPEC + "timezone: Pacific/Kiritimati")
    assert [run[2:] for run in summary(p.call("replay", "--all"))] == [(3, 1, 1, 1, 0), (2, 1, 0, 1, 0)]
    assert days(p) == [("a", SECOND), ("c", "2024-03-03")]
    assert p.pipeline.audit(SECOND).adds_up


def test_a_record_whose_time_is_mended_shows_when_redriven_to_the_published_day_of_its_batch(project):
    p = started(project, batch(sale("a", FIRST), sale("b", "today")))
    p.pipeline.consume(until_idle=True)
    p.pipeline.replay(FIRST)
    p.write("clean.py", f"def clean(e): return e | {{'sold_at': e['sold_at'].replace('today', '{FIRST}')}}")
    p.pipeline.redrive()
    p.pipeline.consume(until_idle=True)
    assert days(p) == [("a", FIRST), ("b", FIRST)]


def test_an_edited_transform_moves_records_to_their_days_only_when_all_are_replayed(project):
    p = started(project, batch(sale("a", FIRST), sale("b", SECOND)), batch(sale("c", SECOND)))
    p.pipeline.consume(until_idle=True)
    p.call("load", p.write("a.jsonl", [{"batch": [sale("d", SECOND), sale("e", "2024-03-05")]}]))
    before, objects = days(p), archive_objects(p)

    p.write("clean.py", f"def clean(e): return e | {{'sold_at': e['sold_at'].replace('{SECOND}', '{FIRST}')}}")
    for options in ({"dry_run": True}, {}, {"force": True}):
        [day] = p.pipeline.replay(SECOND, **options)
        assert day.failed_checks == ["moves_events"] and day.findings["moves_events"].endswith("headrace replay --all")
    assert [day.kept for day in p.pipeline.replay(all=True, dry_run=True)] == [4, 1]
    assert (days(p), archive_objects(p)) == (before, objects)
    assert [run[1:3] for run in summary(p.call("replay", "--all"))] == [("published", 4), ("published", 1)]
    assert days(p) == [("a", FIRST), ("b", FIRST), ("c", FIRST), ("d", FIRST), ("e", "2024-03-05")]
    assert p.pipeline.replay(pending=True) == []

    p.write("clean.py", UNCHANGED)
    assert [day.status for day in p.pipeline.replay(pending=True)] == ["held", "published"]
    p.pipeline.replay(all=True)
    assert days(p) == before
    assert all(p.pipeline.audit(day).adds_up for day in (FIRST, SECOND))

    p.write("clean.py", "def clean(event): return {}")
    assert {tuple(day.failed_checks) for day in p.pipeline.replay(pending=True)} == {("all_rows_lost",)}
    assert days(p) == before


@pytest.fixture
def half_lost(project):
    """A batch spans two published days, and the first day's objects are deleted."""
    p = started(project, batch(sale("a", FIRST), sale("b", SECOND)))
    p.pipeline.consume(until_idle=True)
    p.pipeline.replay(pending=True)
    for path in (path for path in archive_objects(p) if f"dt={FIRST}" in str(path)):
        path.unlink()
    return p


def test_a_lost_record_bars_a_switch_though_its_batch_is_archived_under_another_day(half_lost):
    p = half_lost
    p.publish([batch(sale("c", FIRST))])
    p.pipeline.consume(until_idle=True)
    p.write_spec(SPEC + "timezone: Europe/Paris")
    assert [day.failed_checks for day in p.pipeline.replay(all=True)] == [["archive_shrank"], []]
    assert days(p) == [("a", FIRST), ("b", SECOND), ("c", FIRST)]
    p.pipeline.replay(all=True, force=True)
    assert days(p) == [("b", SECOND), ("c", FIRST)]


def test_a_wholly_lost_day_that_a_switch_gives_other_rows_can_be_forced(half_lost):
    p = half_lost
    p.write_spec(SPEC + "timezone: Pacific/Pago_Pago")
    assert [day.failed_checks for day in p.pipeline.replay(all=True)] == [["archive_shrank"]]
    (forced,) = p.pipeline.replay(all=True, force=True)
    assert f"dt={FIRST}" in forced.findings["archive_shrank"]
    assert days(p) == [("b", FIRST)]


def test_a_day_whose_records_have_all_moved_away_does_not_bar_a_switch(project):
    p = started(project, batch(sale("a", FIRST), sale("b", SECOND)))
    p.pipeline.consume(until_idle=True)
    p.write("clean.py", f"def clean(e): return e | {{'sold_at': e['sold_at'].replace('{SECOND}', '{FIRST}')}}")
    p.write_spec(SPEC + "checks: {sql: {never: 'SELECT 1 AS found'}}")
    assert [day.status for day in p.pipeline.replay(SECOND)] == ["held"]
    p.write_spec(SPEC + "timezone: Europe/Paris")
    assert {day.status for day in p.pipeline.replay(all=True)} == {"published"}
    assert days(p) == [("a", FIRST), ("b", FIRST)]


def test_a_record_that_was_refiled_under_an_edit_since_undone_is_not_taken_for_lost(project):
    p = started(project, batch(sale("a", FIRST), sale("b", "today"), sale("c", "never")))
    p.pipeline.consume(until_idle=True)
    arrival = p.pipeline.replay(pending=True)[-1].date
    p.write("clean.py", f"def clean(e): return e | {{'sold_at': e['sold_at'].replace('today', '{FIRST}')}}")
    p.pipeline.replay(FIRST)
    p.write("clean.py", UNCHANGED)
    assert [(day.failed_checks, day.raw) for day in p.pipeline.replay(arrival)] == [([], 1)]
    assert p.pipeline.audit(arrival).adds_up


def test_a_lost_duplicate_is_missed_after_an_edit_that_would_have_made_it_a_row(project):
    p = started(project, batch(sale("a", FIRST)))
    p.pipeline.consume(until_idle=True)
    first_objects = set(archive_objects(p))
    p.write("late.jsonl", json.dumps({"batch": [sale("a", FIRST, 7)]}))
    assert p.pipeline.load(p.folder / "late.jsonl")[0].duplicates == 1
    for path in set(archive_objects(p)) - first_objects:
        path.unlink()
    p.write("clean.py", "def clean(e): return e | {'id': e['id'] + str(e.get('amount'))}")
    assert [day.failed_checks for day in p.pipeline.replay(FIRST)] == [["archive_shrank"]]
    assert days(p) == [("a", FIRST)]
    assert "has lost 1 object" in " ".join(p.pipeline.audit(FIRST).problems)


def test_messages_that_could_not_be_opened_land_once_the_setting_is_added(project):
    p = started(project, batch(sale("a", FIRST), sale("b", SECOND)), spec=SPEC.replace("compression: gzip, ", ""))
    p.pipeline.consume(until_idle=True)
    assert "message.compression: gzip" in p.pipeline.dead_letters()[0].reason
    p.pipeline.replay(pending=True)
    p.write_spec(SPEC)
    assert [day.raw for day in p.pipeline.replay(pending=True)] == [1, 1, 0]
    assert days(p) == [("a", FIRST), ("b", SECOND)]
    p.write_spec(SPEC.replace("split: batch", "split: events"))
    assert "message.split was batch" in p.call("replay", "--pending", status=2).stderr


def test_a_worker_process_runs_the_transform_from_the_plan_and_logs_its_prints(project, monkeypatch, caplog):
    p = started(project)
    p.write("clean.py", "import os\ndef clean(event): return print(os.getpid()) or event | {'amount': os.getpid()}")
    monkeypatch.setattr(workers, "WORTH_A_PROCESS_BYTES", 1)
    monkeypatch.setattr("headrace.replay.stage.steps.SHARED_BYTES", 1)
    monkeypatch.setattr(workers.os, "cpu_count", lambda: 2)
    p.pipeline.load(p.write("a.jsonl", [{"batch": [sale("a", FIRST), sale("b", SECOND)]}]))
    p.pipeline.replay(FIRST[:10], SECOND[:10])
    assert ids(p) == ["a", "b"]
    assert p.query("SELECT COUNT(DISTINCT amount) AS processes FROM sales") == [{"processes": 2}]
    assert {f"clean.py printed: {row['amount']}" for row in p.query("SELECT amount FROM sales")} <= {*caplog.messages}


def test_load_refuses_a_key_that_comes_from_an_attribute(project):
    p = project("name: sales\nkey: [id]\ncolumns: {id: {type: STRING, attribute: id}}", up=False)
    assert "headrace publish" in p.call("load", "a.jsonl", status=2).stderr
