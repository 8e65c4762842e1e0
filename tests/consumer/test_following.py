"""A running consumer follows the applied plan."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from headrace.consumer import steps
from headrace.consumer.append import Appender
from headrace.consumer.dataflow import parcels
from headrace.consumer.dedupe import step
from headrace.errors import HeadraceError, ServiceError
from headrace.replay.new_epoch import switch
from headrace.services import in_flight
from headrace.tables.startup import prepare
from tests.consumer.support import wait_for
from tests.consumer.test_pipeline import single

SPEC = """
name: pay
key: id
time: at
stream: {window: 100ms}
columns:
  id: STRING
  at: DATE
  amount: INT64
  email: STRING
"""
UNSTORED = SPEC.replace("email: STRING", "email: {type: STRING, store: false}")


def event(id):
    return {"id": id, "at": "2024-01-15", "amount": 1, "email": f"{id}@example.com", "shop": "north"}


def rows(p, columns, table="pay"):
    return [tuple(row.values()) for row in p.query(f"SELECT {columns} FROM {table} ORDER BY id")]


def send(p, id):
    p.publish([event(id)])
    wait_for(lambda: (id,) in rows(p, "id"))


def apply(p, spec):
    p.write_spec(spec)
    p.pipeline.up()


@pytest.fixture
def p(project):
    made = project(SPEC, up=False)
    with made.pipeline.serving():
        yield made


@contextmanager
def consuming(p):
    """The consumer has stored the event `a` by the time the block starts."""
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        consumer = pool.submit(p.pipeline.consume, stop=stop)
        try:
            send(p, "a")
            yield consumer
        finally:
            stop.set()
        consumer.result()


@contextmanager
def held_at_the_append(monkeypatch):
    """Gives two events: the next append sets the first once its rows are final, and then waits for the second."""
    reached, freed, append = threading.Event(), threading.Event(), Appender.append
    monkeypatch.setattr(Appender, "append", lambda *given: (reached.set(), freed.wait(), append(*given))[2])
    try:
        yield reached, freed
    finally:
        freed.set()


def test_each_change_counts_from_the_next_round(p):
    with_shop = SPEC + "  shop: STRING\n"
    with consuming(p) as consumer:
        p.write_spec(with_shop)
        send(p, "b")
        p.pipeline.up()
        send(p, "c")
        p.write("t.py", "def change(event): return event | {'amount': 2}")
        apply(p, with_shop + "transform: t.py:change")
        send(p, "d")
        p.write("t.py", "def change(event): return event | {'amount': 3}")
        p.pipeline.up()
        send(p, "e")
    assert rows(p, "amount, shop") == [(1, None), (1, None), (1, "north"), (2, "north"), (3, "north")]
    assert consumer.result().written == 5 and p.pipeline.status().warnings == []


def test_a_subject_that_is_added_and_erased_is_kept_out(p):
    with consuming(p) as consumer:
        p.write_spec(SPEC + "subject: email")
        p.pipeline.erase("b@example.com")
        p.publish([event("b")])
        send(p, "c")
    assert (rows(p, "id", "pay_live"), consumer.result().erased) == ([("a",), ("c",)], 1)


def test_up_clears_what_a_round_in_flight_stores(p, monkeypatch):
    with consuming(p), held_at_the_append(monkeypatch) as (reached, freed):
        p.publish([event("b")])
        assert reached.wait(60)
        wait, freeing = in_flight.wait, threading.Timer(0.3, freed.set)
        monkeypatch.setattr(in_flight, "wait", lambda *given: (freeing.start(), wait(*given))[1])
        apply(p, UNSTORED)
        assert rows(p, "id, email", "pay_live") == [("a", None), ("b", None)]
        send(p, "c")
    assert rows(p, "email", "pay_live") == [(None,)] * 3


def test_up_fails_while_a_consumer_is_stalled_and_clears_when_it_is_run_again(p, monkeypatch):
    monkeypatch.setattr(in_flight, "LONGEST_WAIT_SECONDS", 0.2)
    with consuming(p), held_at_the_append(monkeypatch) as (reached, _):
        p.publish([event("b")])
        assert reached.wait(60)
        p.write_spec(UNSTORED)
        for _ in range(2):
            with pytest.raises(HeadraceError, match="A consumer is stalled"):
                p.pipeline.up()
    p.pipeline.up()
    assert rows(p, "id, email", "pay_live") == [("a", None), ("b", None)]


def test_rows_that_waited_out_an_outage_lose_a_column_that_is_no_longer_stored(p, monkeypatch):
    """On Dataflow, rows can wait between steps for any length of time, and `up` cannot wait for them."""
    job, send_once, changes = prepare(p.spec, p.target), Appender._send_once, [UNSTORED]
    judged = steps.archive(steps.decode(parcels.to_messages([single(1, event("a"), 0).value], [1]), job))

    def after_an_outage(*given):
        if changes:
            apply(p, changes.pop())
            raise ServiceError("down", transient=True)
        return send_once(*given)

    monkeypatch.setattr(Appender, "_send_once", after_an_outage)
    assert step.append_live(job, judged[2].drop_columns(steps.ARCHIVED_IN), job.epoch, job.generation) == {}
    assert rows(p, "id, amount, email", "pay_live") == [("a", 1, None)]


@pytest.mark.parametrize("in_a_round", [False, True])
def test_it_carries_on_after_a_full_rebuild(p, monkeypatch, in_a_round):
    with consuming(p) as consumer, ExitStack() as stack:
        reached, freed = stack.enter_context(held_at_the_append(monkeypatch))
        if in_a_round:
            p.publish([event("b")])
            assert reached.wait(60)
        p.write_spec(SPEC.replace("amount: INT64", "amount: STRING"))
        p.pipeline.replay(all=True)
        freed.set()
        if not in_a_round:
            p.publish([event("b")])
        send(p, "c")
    assert rows(p, "id, amount") == [("a", "1"), ("b", "1"), ("c", "1")]
    assert consumer.result().received == 3 and p.pipeline.dead_letters() == []
    [day] = p.pipeline.replay(pending=True)
    assert (day.raw, day.kept) == (3, 3) and p.pipeline.audit("2024-01-15").adds_up


def test_it_waits_while_a_full_rebuild_has_not_finished_switching(p, monkeypatch, caplog):
    with consuming(p):
        p.write_spec(SPEC.replace("amount: INT64", "amount: STRING"))
        with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
            patched.setattr(switch, "finish", lambda _, catalog: 1 / 0 if catalog.switching_to else catalog)
            p.pipeline.replay(all=True)
        p.publish([event("b")])
        try:
            wait_for(lambda: "If it has ended, run: headrace replay --all" in caplog.text)
        finally:
            p.pipeline.replay(all=True)
        send(p, "c")
    assert rows(p, "id, amount") == [("a", "1"), ("b", "1"), ("c", "1")]
