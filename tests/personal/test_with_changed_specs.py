"""Erasures and sealed days where they meet changed specs, split messages and other commands."""

from datetime import UTC, date, datetime, timedelta
from unittest import mock

import pytest

from headrace.archive.epoch import Archive
from headrace.replay.retention import expiry
from tests.replay.helpers import archive_objects

pytestmark = pytest.mark.long

SPEC = """
name: sales
message: {split: true}
transform: fix.py:fix
key: [id]
time: at
subject: who
retention: {archive: 30d}
columns: {id: STRING, at: TIMESTAMP, who: STRING}
"""
FIRST, SECOND = date(2024, 3, 1), date(2024, 3, 2)
UNCHANGED = "def fix(event):\n    return event\n"


def moving(id, day):
    return f"def fix(event):\n    return event | {{'at': '{day}'}} if event['id'] == '{id}' else event\n"


def sale(id, day=FIRST, who="someone"):
    return {"id": id, "at": f"{day}T10:00:00Z", "who": who}


def rows(p):
    return [tuple(row.values()) for row in p.query("SELECT id, EXTRACT(DAY FROM event_date) FROM sales ORDER BY 1, 2")]


def half_sealed(site):
    """One message has a record on the sealed first day, and one on the second, which is pending and so not sealed."""
    p = site(SPEC, fix_py=UNCHANGED)
    p.publish([[sale("a"), sale("b", SECOND)]])
    p.pipeline.consume(until_idle=True)
    p.pipeline.replay(FIRST)
    with mock.patch.object(expiry, "now", lambda: datetime.now(UTC) + timedelta(days=31)):
        assert p.pipeline.tidy().days_sealed == 1
    return p


def test_a_sealed_row_stays_when_another_record_of_its_message_moves_to_its_day(site):
    p = half_sealed(site)
    p.write("fix.py", moving("b", FIRST))
    p.pipeline.replay(all=True)
    assert rows(p) == [("a", 1), ("b", 1)]


def test_a_later_arrival_that_a_sealed_day_has_published_is_not_moved(site):
    p = half_sealed(site)
    p.pipeline.load(p.write("late.jsonl", [sale("c")]))
    p.write("fix.py", moving("c", SECOND))
    p.pipeline.replay(all=True)
    assert rows(p) == [("a", 1), ("b", 2), ("c", 1)]


def test_an_erasure_that_overtakes_the_sealing_of_an_object_leaves_nothing_in_it(site, monkeypatch):
    p, rewrite = half_sealed(site), Archive.rewrite

    def erase_first(*arguments, **options):
        monkeypatch.undo()
        p.pipeline.erase("leaving")
        rewrite(*arguments, **options)

    monkeypatch.setattr(Archive, "rewrite", erase_first)
    p.pipeline.load(p.write("late.jsonl", [sale("c", who="leaving"), sale("d")]))
    assert rows(p) == [("a", 1), ("b", 2), ("d", 1)]
    p.stop()
    assert p.holders("leaving") == []


def test_an_erasure_does_not_accept_a_shrunken_archive(site):
    p = site(SPEC, fix_py=UNCHANGED)
    p.publish([sale("lost")])
    p.pipeline.consume(until_idle=True)
    [lost] = archive_objects(p)
    p.pipeline.load(p.write("a.jsonl", [sale("a", who="leaving")]))
    lost.unlink()
    p.publish([sale("new")])
    p.pipeline.consume(until_idle=True)
    p.pipeline.erase("leaving")
    assert rows(p) == [("lost", 1), ("new", 1)]
    assert p.pipeline.replay(FIRST)[0].failed_checks == ["archive_shrank"]


def test_a_report_that_an_erasure_rebuilt_under_another_spec_is_pending_when_that_spec_is_undone(site):
    counting = SPEC + "reports: {figures: {sql: 'SELECT COUNT(*) AS n FROM sales_daily WHERE event_date = @run_date'}}"
    p = site(counting, fix_py=UNCHANGED)
    p.pipeline.load(p.write("a.jsonl", [sale("a", who="leaving"), sale("b"), sale("c", SECOND)]))
    p.write_spec(counting.replace("= @run_date'", "<= @run_date'"))
    p.pipeline.erase("leaving")
    p.write_spec(counting)
    p.pipeline.replay(pending=True)
    assert p.query("SELECT n FROM figures") == [{"n": 1}, {"n": 1}]
