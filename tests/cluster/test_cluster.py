"""Dataflow's transforms on Prism, which has real watermarks, triggers, state and timers, and separate workers."""

import json
import re
import time
from collections import Counter
from copy import copy
from datetime import timedelta
from random import Random

import apache_beam as beam
import pyarrow as pa
import pytest
from google.pubsub_v1.types import PubsubMessage

from headrace.consumer import pipeline as steps
from headrace.consumer.dataflow.graph import carry_singles
from headrace.services import clients
from headrace.tables.startup import prepare
from tests.cluster import source
from tests.cluster.prism import OPTIONS, WORKERS
from tests.consumer import support
from tests.faults import model

GCP = "gcp: {project: some-project, region: us-central1, bucket: some-bucket, shards: 4}\n"
PATIENCE_SECONDS = 180

pytestmark = pytest.mark.timeout(900)


class Stream:
    """Messages go through the broker, which gives each its id and time, into the folder that the job reads.

    Prism keeps nothing of a job that fails. So only a drain acknowledges, and a new job is given all since the last.
    """

    def __init__(self, project, prism):
        self._project, self._prism = project, prism
        self._folder = project.folder / "messages"
        self._folder.mkdir()
        self._acknowledged = self._sent = 0

    def send(self, bodies):
        target = self._project.target
        pubsub, messages = clients.pubsub(target), []
        attributes = pa.repeat('{"sender": "shop"}', len(bodies))
        pubsub.publish(target.topic, pa.table({"data": bodies, "attributes": attributes}))
        while len(messages) < len(bodies):
            pulled = pubsub.pull(target.subscription, 1)
            pubsub.acknowledge(target.subscription, pulled.ack_ids)
            messages += pulled.messages.to_pylist()
        for message in messages:
            whole = PubsubMessage(message | {"attributes": json.loads(message["attributes"])})
            (self._folder / "draft").write_bytes(PubsubMessage.serialize(whole))
            (self._folder / "draft").rename(self._folder / str(self._sent))
            self._sent += 1
        return messages

    def start(self):
        def build(pipeline):
            start = pipeline | "Start" >> beam.Create([(str(self._folder), self._acknowledged)])
            carry_singles(start | "Read" >> beam.ParDo(source.Read()).with_output_types(bytes), job)

        job = prepare(self._project.spec, self._project.target)
        (self._folder / source.DRAIN).unlink(missing_ok=True)
        self.job = self._prism.submit(build)

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert self.job.state != "FAILED" and time.monotonic() < deadline, "it never happened"
            time.sleep(0.3)

    def duplicates(self):
        counters = copy(self.job).metrics().query()["counters"]  # A job's handle keeps its first answer.
        return sum(each.committed or 0 for each in counters if each.key.metric.name == "duplicates")

    def drain(self):
        """Prism 2.78 panics if a window's timer fires during a drain, so only a job with long windows can drain."""
        (self._folder / source.DRAIN).touch()
        assert self.job.wait_until_finish() == "DONE"
        self._acknowledged = self._sent


def test_the_stream_and_its_replay_match_the_model_after_kills_and_restarts(project, prism, monkeypatch):
    p = project(model.SPEC.replace("dedupe_for: 5s", "dedupe_for: 1h") + GCP, up=False)
    for name, text in model.FILES.items():
        p.write(name, text)
    p.up()
    stream, events, expected = Stream(p, prism), model.Events(Random(1), 720), model.Model()
    warehouse = clients.warehouse(p.target)

    def send(count):
        for message in stream.send([model.body_of(line) for line in events.draw(count)]):
            expected.add(message["message_id"], message["publish_time"], message["data"], "shop")

    def live_rows():
        return p.query("SELECT COUNT(*) AS n FROM sales_live")[0]["n"]

    def view_matches():
        rows = warehouse.query(f"SELECT {', '.join(model.COLUMNS[:-1])} FROM sales").to_pylist()
        wanted = (row[:-1] for day in expected.days for row in expected.rows(day).elements())  # The view has no ids.
        return Counter(tuple(row.values()) for row in rows) == Counter(wanted)

    def send_until_part_is_written():
        before = live_rows()
        send(100)
        stream.wait_for(lambda: live_rows() > before)
        send(50)

    stream.start()
    send_until_part_is_written()
    assert len(prism.workers()) == len(WORKERS)
    prism.workers("archiver")[0].kill()
    send(20)
    support.wait_for(lambda: stream.job.state == "FAILED", PATIENCE_SECONDS)

    stream.start()
    send_until_part_is_written()
    prism.kill()

    prism.start()
    stream.start()
    send(100)
    stream.wait_for(view_matches)  # The windows close by themselves, with no drain.
    prism.kill()

    # From here on, the windows are so long that only a drain closes them.
    p.write_spec(re.sub(r"window: \w+", "window: 10m", (p.folder / "pipeline.yaml").read_text()))
    monkeypatch.setattr(steps, "ROW_WINDOW", timedelta(minutes=10))
    prism.start()
    for _ in range(2):
        stream.start()
        send(150)
        stream.drain()
        assert view_matches()

    archive = prepare(p.spec, p.target).archive
    archived = [
        row for day in archive.days().values() for batch in archive.read(day.objects) for row in batch.to_pylist()
    ]
    assert {(row["message_id"], row["publish_time"]): row["data"] for row in archived} == expected.messages
    letters = {(letter.message_id, letter.publish_time) for letter in p.pipeline.dead_letters()}
    assert letters == expected.rejected

    days = p.pipeline.replay(pending=True, force=True, beam_options=OPTIONS)
    assert [(day.date, day.status) for day in days] == [(day, "published") for day in expected.days]
    for day in days:
        assert expected.counts(day.date).items() <= vars(day).items()
    assert view_matches()
    assert p.pipeline.audit(model.FIRST_DAY, beam_options=OPTIONS).adds_up


STALL = """
import os, time

def stall(event):
    if event["id"] == "stuck":
        open({folder!r} + "/stalled", "w").close()
        while not os.path.exists({folder!r} + "/freed"):
            time.sleep(0.1)
    return event
"""


def test_a_stuck_shard_holds_up_no_other_and_copies_are_left_out_across_windows(project, prism):
    p = project(support.SPEC + GCP + "transform: stall.py:stall\nstream: {window: 1s}", up=False)
    p.write("stall.py", STALL.format(folder=str(p.folder)))
    p.up()
    stream, sent = Stream(p, prism), []

    def send(*ids):
        stream.send([json.dumps(support.payment(id)).encode() for id in ids])

    def some_arrive():
        sent.append(f"p{len(sent)}")
        send(sent[-1])
        return len(support.payments(p)) >= 10

    stream.start()
    send("stuck")
    stream.wait_for((p.folder / "stalled").exists)
    stream.wait_for(some_arrive)
    assert ("stuck", 1) not in support.payments(p)

    (p.folder / "freed").touch()
    everything = sorted((id, 1) for id in ["stuck", *sent])
    stream.wait_for(lambda: support.payments(p) == everything)
    send("stuck", *sent)
    stream.wait_for(lambda: stream.duplicates() == len(everything))
    assert support.payments(p, "pay_live") == everything
