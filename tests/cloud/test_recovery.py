"""How far back `deploy` seeks, for each way in which earlier jobs ended. test_emulator.py makes the seek itself."""

from datetime import UTC, datetime, timedelta

import pytest

from headrace.consumer.dataflow.recovery import MARGIN, UNREAD_AGE, WATERMARK_AGE
from headrace.consumer.dataflow.rollout import Rollout, plan
from headrace.errors import ServiceError
from headrace.services import clients
from headrace.services.dataflow.jobs import Dataflow
from headrace.services.dataflow.options import dataflow_options
from tests.support.dataflow import INCOMPATIBLE, tiny_graph

NAME = "orders-consume"


class Story:
    """Times are in minutes before now."""

    def __init__(self, dataflow, spec, target):
        self._dataflow, self._target, self._now = dataflow, target, datetime.now(UTC).replace(microsecond=0)
        self._client = Dataflow(dataflow_options(spec, target, NAME, True), 2)

    def _at(self, minutes):
        return self._now - timedelta(minutes=minutes)

    def job(self, state, created, ended, stuck_since=None):
        job = self._dataflow.add(NAME, state, created=self._at(created), ended=self._at(ended))
        if stuck_since is not None:
            self._gauge(WATERMARK_AGE, job, created, ended, stuck_since)

    def unread_since(self, minutes, sampled_from=700):
        self._gauge(UNREAD_AGE, "orders-consumer", sampled_from, 4, minutes)

    def _gauge(self, metric, of, start, end, oldest):
        self._dataflow.record(metric, of, self._at(start), self._at(end), lambda _: self._at(oldest))

    def seek(self):
        seek = plan(self._client, self._target).seek
        if seek and seek.everything:
            assert seek.time < self._at(31 * 24 * 60 - 1)
            return "everything"
        return seek and (self._now - seek.time - MARGIN) // timedelta(minutes=1)


@pytest.fixture
def story(dataflow, cloud_project, cloud_spec):
    return Story(dataflow, *cloud_spec())


def test_there_is_no_seek_at_first_or_after_a_drain(story, dataflow):
    dataflow.add("another", "CANCELLED")
    assert story.seek() is None
    story.job("CANCELLED", 900, 700)
    story.job("DRAINED", 600, 60)
    story.job("FAILED", 90, 85)  # An update that was refused, which is why the job was drained.
    assert story.seek() is None


@pytest.mark.parametrize("state", ["CANCELLED", "FAILED", "CANCELLING"])
@pytest.mark.parametrize(("stuck", "unread"), [(300, 100), (100, 300)])
def test_the_seek_precedes_both_what_the_job_held_and_what_it_had_not_read(story, state, stuck, unread):
    story.job(state, 600, 10, stuck_since=stuck)
    story.unread_since(unread)
    assert story.seek() == 300


@pytest.mark.parametrize("before", ["CANCELLED", "UPDATED"])
def test_a_short_job_does_not_hide_what_the_one_before_it_held(story, before):
    story.job(before, 600, 60, stuck_since=300)
    story.job("CANCELLED", 60, 50, stuck_since=50)
    story.job("FAILED", 30, 29)
    story.unread_since(60)
    assert story.seek() == 300


def test_a_job_that_failed_to_start_goes_back_only_to_the_backlog(story):
    story.job("FAILED", 30, 29)
    story.unread_since(200)
    assert story.seek() == 200
    story.job("DRAINED", 600, 100)
    assert story.seek() == 200


def test_whatever_is_not_known_takes_the_seek_to_the_start_of_retention(story, dataflow, caplog):
    story.job("CANCELLED", 600, 60)
    story.unread_since(100)
    assert story.seek() == "everything"

    story.job("CANCELLED", 55, 20, stuck_since=50)
    story.unread_since(10, sampled_from=10)
    assert story.seek() == "everything"

    story.unread_since(100)
    assert story.seek() == 100
    dataflow.denied = {"monitoring.timeSeries.list"}
    assert story.seek() == "everything"
    assert "roles/monitoring.viewer" in caplog.text


def test_messages_that_no_seek_can_bring_back_are_warned_of(story, cloud_spec, caplog):
    target = cloud_spec()[1]
    clients.pubsub(target).ensure_topic(target.topic)
    clients.pubsub(target).ensure_subscription(target.subscription, target.topic)
    story.job("CANCELLED", 600, 60)
    story.seek()
    assert "no longer retains all that it may have held" in caplog.text


def test_after_a_drain_that_is_cancelled_no_job_starts_until_the_seek_is_made(pubsub, denied, dataflow, cloud_spec):
    spec, target = cloud_spec()
    dataflow.failures = [INCOMPATIBLE.format(dataflow.add(NAME, "RUNNING"))]
    dataflow.drain_states = ["DRAINING", "CANCELLED"]
    denied.add("pubsub.subscriptions.consume")
    with pytest.raises(ServiceError, match=r"Seeking .*roles/pubsub\.subscriber"):
        Rollout(Dataflow(dataflow_options(spec, target, NAME, True), 2), target, tiny_graph, 60).run()
    assert dataflow.states(NAME) == ["CANCELLED", "FAILED"]
