"""What `replay --pending` asks of Cloud Storage, counted at the server."""

import logging
import threading
from collections import Counter

import pytest

from headrace import Pipeline
from headrace.replay.stage import runner
from headrace.services.storage import concurrently
from headrace.services.storage.bucket import BucketStore
from headrace.tables.startup import prepare
from tests.support.decoding import messages_of

pytestmark = pytest.mark.long


def order(number, day):
    return {"id": str(number), "paid_at": f"2024-01-{day:02}T10:00:00Z", "amount": 1}


def test_the_requests_for_one_pending_day_are_the_same_whatever_else_is_archived(cloud_project, storage, monkeypatch):
    """This holds while a listing fits one page, of Cloud Storage's size. Each further page is asked for twice."""
    monkeypatch.setattr(runner, "LOOK_EVERY_SECONDS", 600)
    storage.page_size = 1000
    shop = cloud_project()
    pipeline = Pipeline(shop.folder / "pipeline.yaml", "gcp")
    job = prepare(pipeline.spec, pipeline.target)

    def night(day):
        for number in range(10 * day, 10 * day + 5):
            batch = messages_of([order(number, day)], number)
            job.archive.write(batch, (placed := job.decoder.place(batch)).days, placed.dated)
        storage.requests.clear()
        assert [(each.status, each.kept) for each in pipeline.replay(pending=True)] == [("published", 5)]
        assert len(storage.received(r"prefix=[^&]*e1%2F(&|$)")) == 2
        return Counter((request.method, request.path.split("/")[1]) for request in storage.requests)

    pipeline.load(shop.write("first.jsonl", [order(1, 1)]))
    night(20)
    early = night(21)
    pipeline.load([shop.write(f"{day}.jsonl", [order(day, day)]) for day in range(2, 6)])
    assert night(22) == early


def test_requests_that_are_made_together_keep_their_connections(storage, monkeypatch, caplog):
    store, serve = BucketStore("gs://shop-data/", 1), storage.serve
    together = threading.Barrier(concurrently.REQUESTS_AT_ONCE, timeout=60)
    store.create("a", b"content")

    def serve_together(request):
        if request.path.startswith("/download/"):
            together.wait()
        return serve(request)

    monkeypatch.setattr(storage, "serve", serve_together)
    with caplog.at_level(logging.WARNING, "urllib3"):
        assert set(concurrently.each(store.read, ["a"] * together.parties)) == {b"content"}
    assert "Connection pool is full" not in caplog.text
