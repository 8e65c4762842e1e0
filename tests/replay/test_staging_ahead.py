"""`load` stages rows while it archives them. The day must be just what a replay of the archive gives."""

import os

import pytest

from headrace.api.results import LoadError
from headrace.archive import objects
from headrace.replay.load.loader import Loader
from headrace.replay.stage import workers
from tests.replay.helpers import SPEC, archive_objects, contents, ids, sales

pytestmark = pytest.mark.long

TABLES = ("sales_daily", "sales_rejected", "sales__duplicates", "totals")
SHAPE = "SELECT event_date, raw, empty_values, unnamed_fields FROM sales_runs WHERE is_current ORDER BY event_date"
MIXED = [
    *sales(1, 30),
    *sales(2, 30, start=30, till=7),
    *sales(1, 5),
    *sales(2, 9, start=90, amount=-1),
    *sales(1, 8, start=80, amount=None),
]


@pytest.fixture
def in_small_batches_and_two_processes(monkeypatch):
    monkeypatch.setattr("headrace.files.blocks.SIZE", 600)
    monkeypatch.setattr(workers, "WORTH_A_PROCESS_BYTES", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


@pytest.mark.parametrize("split", [False, True])
def test_a_load_reads_nothing_back_and_agrees_with_a_replay(project, monkeypatch, split):
    p = project(SPEC + "message: {split: batch}" * split)
    events = [{"batch": MIXED[start::9]} for start in range(9)] if split else MIXED
    with monkeypatch.context() as patched:
        patched.delattr(objects, "read")
        assert [day.kept for day in p.pipeline.load(p.write("a.jsonl", events))] == [30, 30]
    loaded = contents(p, *TABLES), p.query(SHAPE)
    p.pipeline.replay("2024-03-01", "2024-03-02")
    assert (contents(p, *TABLES), p.query(SHAPE)) == loaded


def test_a_load_that_processes_share_agrees_with_a_replay(project, in_small_batches_and_two_processes):
    p = project(SPEC)
    days = p.pipeline.load(p.write("a.jsonl", [*MIXED, b"broken", *sales(3, 1, start=200)]))
    assert [(day.kept, day.duplicates, day.rejected) for day in days] == [(30, 5, 8), (30, 0, 9), (1, 0, 0)]
    loaded = contents(p, *TABLES), p.query(SHAPE)
    p.pipeline.replay("2024-03-01", "2024-03-03")
    assert (contents(p, *TABLES), p.query(SHAPE)) == loaded
    assert not list((p.home / "archive/sales/staging").iterdir())


def test_a_file_that_is_unfit_at_its_end_leaves_nothing(project, in_small_batches_and_two_processes):
    p = project(SPEC)
    rows = "".join(f"s{n},2024-03-01,1\n" for n in range(60_000))
    with pytest.raises(LoadError, match="not valid utf-8"):
        p.pipeline.load(p.write("a.csv", f"id,sold_at,amount\n{rows}".encode() + b"\xff,2024-03-01,1\n"))
    assert not archive_objects(p) and not list((p.home / "archive/sales/staging").iterdir())


def test_what_was_staged_before_an_erasure_is_not_published(project, monkeypatch):
    p, publish = project(SPEC + "subject: id"), Loader.publish

    def after_an_erasure(*arguments):
        p.pipeline.erase("s1")
        return publish(*arguments)

    monkeypatch.setattr(Loader, "publish", after_an_erasure)
    p.pipeline.load(p.write("a.jsonl", sales(1, 3)))
    assert ids(p) == ids(p, "sales_daily") == ["s0", "s2"]
