"""One message is never two rows and never hidden, whatever changed between the stream's write and the replay."""

import pytest

from headrace.plan import identity
from headrace.tables.startup import prepare
from tests.replay.helpers import SPEC, ids, sales, streamed

pytestmark = pytest.mark.long

FALLBACK = SPEC.replace("id: STRING", "id: {type: STRING, from: [id, old_id]}") + "keep: first\n"
TIMELESS = SPEC.replace("time: sold_at\n", "")


def test_a_message_whose_key_changes_with_the_spec_is_one_row_whether_it_wins_or_loses(project):
    p = project(FALLBACK)
    winner, loser = sales(1, 1, id="N/A", old_id="a"), sales(1, 1, id="-", old_id="b", amount=9)
    streamed(p, winner + sales(1, 1, id="b") + loser)
    old_consumer = prepare(p.spec, p.target)
    p.write_spec(FALLBACK + "nulls: [N/A, '-']")
    streamed(p, winner)
    assert ids(p) == ["-", "a", "b"]
    p.call("replay", "--pending")
    assert ids(p, where="amount = 1") == ids(p) == ["a", "b"]
    streamed(p, winner + sales(1, 1, id="b") + loser, job=old_consumer)
    assert ids(p) == ["a", "b"]
    p.call("audit", "--date", "2024-03-01")


def test_a_rejection_yields_to_a_later_spec_but_not_to_an_earlier_one(project):
    p = project(SPEC)
    p.publish(sales(1, 1, amount=-1) + sales(1, 1, start=1))
    p.pipeline.consume(until_idle=True)
    p.call("replay", "--pending")
    p.write_spec(SPEC.replace("amount > 0", "amount != 0"))
    p.publish(sales(1, 1, amount=3))
    p.pipeline.redrive()
    p.pipeline.consume(until_idle=True)
    assert p.query("SELECT amount FROM sales WHERE id = 's0'") == [{"amount": "-1"}]
    p.call("audit", "--date", "2024-03-01")

    lenient = prepare(p.spec, p.target)
    p.write_spec(SPEC)
    streamed(p, sales(1, 1, start=2, amount=-2), job=lenient)
    p.call("replay", "--pending")
    streamed(p, sales(1, 1, start=2, amount=-2), job=lenient)
    assert p.query("SELECT id, amount FROM sales ORDER BY id") == [
        {"id": "s0", "amount": "3"},
        {"id": "s1", "amount": "1"},
    ]


def test_without_its_time_an_event_goes_to_its_arrival_day_where_a_resend_meets_it(project):
    p = project(SPEC)
    streamed(p, sales(1, 1))
    p.call("load", p.write("a.jsonl", sales(2, 1, start=1)), "--date", "2024-03-02")
    p.write_spec(TIMELESS)
    p.call("replay", "--all")
    streamed(p, sales(1, 1), first_id=10)
    assert p.query("SELECT id, event_date FROM sales ORDER BY id") == [
        {"id": "s0", "event_date": "2024-06-01"},
        {"id": "s1", "event_date": "2024-03-02"},
    ]


def test_audit_sees_an_event_that_was_left_under_its_old_day(project, monkeypatch):
    p = project(SPEC)
    streamed(p, sales(1, 1))
    p.write_spec(TIMELESS)
    with monkeypatch.context() as patch:
        patch.setattr(identity, "changes", lambda *_: [])
        p.pipeline.up()
    assert "replay --all" in p.call("audit", "--date", "2024-03-01", status=3).stderr
    p.call("replay", "--all")
    assert p.query("SELECT event_date FROM sales") == [{"event_date": "2024-06-01"}]


def test_a_null_that_a_computed_time_depends_on_needs_every_day_rebuilt(project):
    spec = "name: sales\ntime: due\ncolumns:\n  late: STRING\n  due:\n    type: DATE\n"
    spec += "    expr: IF(late IS NULL, DATE '2024-03-01', DATE '2024-03-02')\n"
    p = project(spec)
    streamed(p, [{"late": "none"}])
    p.write_spec(spec + "nulls: [none]")
    assert "replay --all" in p.call("replay", "--pending", status=2).stderr
    p.call("replay", "--all")
    assert p.query("SELECT event_date FROM sales") == [{"event_date": "2024-03-01"}]


def test_a_new_column_and_a_renamed_one_are_each_pointed_out(project, caplog):
    p = project(SPEC)
    p.write_spec(SPEC.replace("id: STRING", "id: STRING\n  shop: STRING"))
    assert "The tables lack shop" in p.pipeline.status().warnings[0]
    p.pipeline.up()
    assert "stored without shop have null there" in caplog.text
    p.write_spec(SPEC.replace("id: STRING", "id: STRING\n  store: STRING"))
    p.pipeline.up()
    assert "`from: shop`" in caplog.text
