"""Rare orders of commands, each of which the stateful test has met."""

from datetime import UTC, date, datetime, timedelta
from unittest import mock

import pytest

from headrace.errors import UsageError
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
stream: {window: 10ms}
columns: {id: STRING, at: TIMESTAMP, who: STRING, qty: INT64}
"""
RULE = "rules: {is positive: qty > 0}\n"
NEW_EPOCH = "timezone: Europe/Paris\n"
FIRST, SECOND = date(2024, 3, 1), date(2024, 3, 2)


def sale(id, day=FIRST, who="someone", qty=1):
    return {"id": id, "at": f"{day}T10:00:00Z", "who": who, "qty": qty}


def rows(p, table="sales"):
    return [
        tuple(row.values()) for row in p.query(f"SELECT id, EXTRACT(DAY FROM event_date) FROM {table} ORDER BY 1, 2")
    ]


def transform(p, result="event"):
    p.write("fix.py", f"def fix(event):\n    return {result}\n")


def stream(p, *batches):
    p.publish(list(batches))
    p.pipeline.consume(until_idle=True)


def seal(p):
    """The raw data of every day that is up to date expires."""
    spec = p.pipeline.spec_path.read_text()
    p.write_spec(f"{spec}\nretention: {{archive: 30d}}")
    with mock.patch.object(expiry, "now", lambda: datetime.now(UTC) + timedelta(days=31)):
        assert p.pipeline.tidy().days_sealed
    p.write_spec(spec)


def failed(results):
    return {result.date: result.failed_checks for result in results if result.status == "held"}


@pytest.fixture
def start(project):
    """Makes a pipeline whose services run in this process."""
    p = project(SPEC, up=False)
    transform(p)

    def with_spec(spec=SPEC):
        p.write_spec(spec)
        p.pipeline.up()
        return p

    with p.pipeline.serving():
        yield with_spec


def test_deleting_what_an_erasure_left_of_a_batch_costs_the_other_day_nothing(start):
    p = start()
    stream(p, [sale("a", who="erased"), sale("b", SECOND)])
    p.pipeline.replay(pending=True)
    p.pipeline.erase(["erased"])
    for path in archive_objects(p):
        if str(FIRST) in path.parent.name:
            path.unlink()
    assert SECOND not in failed(p.pipeline.replay(pending=True))
    assert failed(p.pipeline.replay(FIRST, force=True)) == {}
    assert rows(p) == [("b", 2)]


def test_an_erasure_finds_an_expired_record_in_the_batch_that_another_day_still_has(start):
    p = start(SPEC + RULE)
    stream(p, [sale("a"), sale("b", who="erased", qty=-1), sale("c", SECOND)])
    p.pipeline.replay(FIRST)
    seal(p)
    p.pipeline.erase(["erased"])
    assert failed(p.pipeline.replay(pending=True)) == {}
    assert p.query("SELECT * FROM sales_rejected") == []
    assert not any(b"erased" in copy.data for copy in p.pipeline.trace(SECOND, "TRUE"))
    assert rows(p) == [("a", 1), ("c", 2)]


def test_a_copy_that_the_stream_left_out_is_published_once_its_winner_has_another_key(start):
    p = start()
    stream(p, [sale("a", qty=1)], [sale("a", qty=2)])
    transform(p, "event | {'id': 'b'} if event['qty'] == 1 else event")
    p.pipeline.replay(pending=True)
    assert p.query("SELECT id, qty FROM sales ORDER BY id") == [{"id": "a", "qty": 2}, {"id": "b", "qty": 1}]


def test_a_rejection_that_a_switch_carried_over_yields_to_the_redriven_record(start):
    p = start(SPEC + RULE)
    stream(p, [sale("a")], [sale("b", qty=-1)])
    p.pipeline.replay(pending=True)
    # The day is sealed by its oldest message, while this letter is young enough to stay.
    with mock.patch("headrace.services.dead_letters.erasing.expire"):
        seal(p)
    p.write_spec(SPEC + NEW_EPOCH)
    assert failed(p.pipeline.replay(all=True)) == {}
    p.pipeline.redrive()
    p.pipeline.consume(until_idle=True)
    assert rows(p) == [("a", 1), ("b", 1)]


def test_a_column_that_leaves_a_sealed_day_leaves_no_later_day_pending(start):
    two_days = "event_date BETWEEN DATE_SUB(@run_date, INTERVAL 1 DAY) AND @run_date"
    report = f"SELECT COUNT(*) AS n FROM sales_daily WHERE {two_days}"
    spec = f"{SPEC}reports: {{totals: {{sql: '{report}', lookback: 1d}}}}\n"
    p = start(spec)
    stream(p, [sale("a")], [sale("b", SECOND)])
    p.pipeline.replay(pending=True)
    seal(p)
    start(spec.replace(", qty: INT64", ""))
    assert p.pipeline.status().pending == []
    assert p.query("SELECT n FROM totals ORDER BY event_date") == [{"n": 1}, {"n": 2}]


def test_a_sealed_day_that_stays_held_through_a_switch_gets_its_report_when_it_publishes(start):
    spec = SPEC + "reports: {totals: SELECT SUM(qty) AS qty FROM sales_daily WHERE event_date = @run_date}\n"
    check = "checks: {sql: {nothing_huge: SELECT id FROM sales_daily WHERE event_date = @run_date AND qty > 100}}\n"
    p = start(spec + RULE + check)
    stream(p, [sale("a", qty=-1)], [sale("b", SECOND)])
    p.pipeline.replay(pending=True)
    seal(p)
    assert failed(p.pipeline.load(p.write("huge.jsonl", [sale("c", qty=500)]))) == {FIRST: ["nothing_huge"]}
    p.write_spec(spec + RULE + check + NEW_EPOCH)
    assert failed(p.pipeline.replay(all=True)) == {FIRST: ["nothing_huge"]}
    assert failed(p.pipeline.replay(FIRST, force=True)) == {}
    assert p.query("SELECT qty FROM totals ORDER BY event_date") == [{"qty": 500}, {"qty": 1}]


def test_a_switch_is_held_if_a_day_loses_its_only_row_though_a_copy_of_it_moves_on(start):
    p = start(SPEC + "keep: first")
    stream(p, [sale("a", qty=-1)], [sale("a") | {"at": f"{FIRST}T23:30:00Z"}])
    p.pipeline.replay(pending=True)
    p.write_spec(SPEC + RULE + NEW_EPOCH)
    assert list(failed(p.pipeline.replay(all=True))) == [FIRST]
    assert p.query("SELECT id, qty FROM sales") == [{"id": "a", "qty": -1}]


def test_a_barred_switch_adds_nothing_to_a_sealed_days_archive(start):
    p = start(SPEC + RULE)
    stream(p, [sale("a"), sale("b", qty=-1)])
    p.pipeline.replay(pending=True)
    seal(p)
    p.pipeline.redrive()
    stream(p, [sale("c", SECOND, qty=500)])
    before = archive_objects(p)
    p.write_spec(SPEC + RULE + NEW_EPOCH + "where: qty < 100")
    assert list(failed(p.pipeline.replay(all=True))) == [SECOND]
    assert archive_objects(p) == before


def test_a_redrive_does_not_put_a_record_on_a_second_day(start):
    p = start(SPEC + RULE + "unique: per_day")
    stream(p, [sale("a"), sale("b", qty=-1), sale("c")])
    transform(p, f"event | {{'at': '{SECOND}'}} if event['id'] == 'a' else event | {{'qty': 1}}")
    with pytest.raises(UsageError, match="headrace replay --all"):
        p.pipeline.redrive()
    p.pipeline.replay(all=True)
    assert p.pipeline.redrive().redriven == 1
    p.pipeline.consume(until_idle=True)
    assert rows(p) == [("a", 2), ("b", 1), ("c", 1)]
