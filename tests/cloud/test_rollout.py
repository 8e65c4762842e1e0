"""Starting, updating and draining, with the real client against a stand-in for Dataflow's API."""

import pytest

from headrace.consumer.dataflow.rollout import Rollout, plan
from headrace.errors import Conflict, ServiceError
from headrace.services.dataflow.jobs import Dataflow
from headrace.services.dataflow.options import dataflow_options
from tests.support.dataflow import INCOMPATIBLE, tiny_graph
from tests.support.http import LOST, Refusal

NAME = "orders-consume"


@pytest.fixture
def client(dataflow, cloud_spec):
    def make(*flags, streaming=True):
        return Dataflow(dataflow_options(*cloud_spec(), NAME, streaming, flags), 2)

    yield make
    assert "CANCELLED" not in dataflow.states(NAME)


@pytest.fixture
def target(cloud_spec):
    return cloud_spec()[1]


@pytest.fixture
def rollout(client, target):
    return Rollout(client(), target, tiny_graph, 10)


def test_a_first_job_is_started_from_a_staged_graph(rollout, dataflow, storage):
    dataflow.add(NAME, "DRAINED")
    dataflow.add("another", "RUNNING")
    assert rollout.run().action == "start"
    assert dataflow.states(NAME) == ["DRAINED", "RUNNING"]
    (sent,) = dataflow.submitted
    options = sent.environment.sdk_pipeline_options["options"]
    assert b"Measure" in storage.content(options["pipelineUrl"])
    assert (sent.replace_job_id, options["dry_run"], options["update"]) == ("", False, False)
    assert not sent.environment.worker_pools[0].packages


def test_a_running_job_on_a_later_page_is_updated_in_place(client, target, dataflow):
    for number in range(5):
        dataflow.add(f"another-{number}", "RUNNING")
    old = dataflow.add(NAME, "RUNNING")
    outcome = Rollout(client('--transform_name_mapping={"Old": "Measure"}'), target, tiny_graph, 10).run()
    assert (outcome.action, outcome.previous.id) == ("update", old)
    assert dataflow.states(NAME) == ["UPDATED", "RUNNING"]
    assert dict(dataflow.submitted[0].transform_name_mapping) == {"Old": "Measure"}
    assert not dataflow.received("PUT")


def test_an_incompatible_job_is_drained_before_the_next_starts(rollout, dataflow):
    old = dataflow.add(NAME, "RUNNING")
    dataflow.failures = [INCOMPATIBLE.format(old)]
    dataflow.fail("PUT", LOST)
    assert rollout.run().action == "replace"
    assert dataflow.states(NAME) == ["DRAINED", "FAILED", "RUNNING"]
    assert [job.replace_job_id for job in dataflow.submitted] == [old, ""]


def test_an_update_that_fails_for_another_reason_leaves_the_old_job_running(rollout, dataflow):
    dataflow.add(NAME, "RUNNING")
    dataflow.failures = ["Workflow failed. Causes: Quota exceeded for CPUS."]
    with pytest.raises(ServiceError, match=r"did not take.*Quota exceeded.*before it is running"):
        rollout.run()
    assert dataflow.states(NAME) == ["RUNNING", "FAILED"]


@pytest.mark.parametrize(
    ("states", "action", "after"),
    [(["DRAINING"] * 3 + ["DRAINED"], "start", "DRAINED"), (["PENDING"] * 3 + ["RUNNING"], "update", "UPDATED")],
)
def test_a_job_on_its_way_in_or_out_is_waited_for(rollout, client, target, dataflow, states, action, after):
    dataflow.add(NAME, *states)
    assert plan(client(), target).action == action
    assert not dataflow.received("POST|PUT")
    assert rollout.run().action == action
    assert dataflow.states(NAME) == [after, "RUNNING"]


def test_a_drain_that_does_not_end_is_left_alone(client, target, dataflow):
    old = dataflow.add(NAME, "RUNNING")
    dataflow.failures = [INCOMPATIBLE.format(old)]
    dataflow.drain_states = ["DRAINING"]
    with pytest.raises(ServiceError, match=r"to drain.*do not cancel"):
        Rollout(client(), target, tiny_graph, 1).run()
    assert dataflow.states(NAME) == ["DRAINING", "FAILED"]


def test_a_paused_job_is_not_touched(rollout, dataflow):
    dataflow.add(NAME, "PAUSED")
    with pytest.raises(ServiceError, match="Resume it"):
        rollout.run()


def test_a_submission_whose_reply_is_lost_makes_one_job(rollout, dataflow):
    dataflow.fail("POST", Refusal(503, "backendError", "Unavailable"), LOST)
    rollout.run()
    assert dataflow.states(NAME) == ["RUNNING"]


def test_a_job_that_cannot_start_gives_dataflows_reason(rollout, dataflow):
    dataflow.failures = ["Subnetwork is not accessible."]
    with pytest.raises(ServiceError, match=r"did not start.*Subnetwork is not accessible"):
        rollout.run()


def test_losing_a_race_to_start_is_a_conflict(client, dataflow):
    dataflow.add(NAME, "PENDING")
    with pytest.raises(Conflict, match="Someone else"):
        client().submit(tiny_graph)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("Dataflow API has not been used in project 1 before", "gcloud services enable dataflow.googleapis.com"),
        ("Current user cannot act as service account workers", "roles/iam.serviceAccountUser"),
    ],
)
def test_a_refusal_names_the_fix(rollout, dataflow, text, fix):
    dataflow.fail("POST", Refusal(403, "forbidden", text))
    with pytest.raises(ServiceError, match=fix):
        rollout.run()


def test_a_batch_job_is_waited_for_and_its_failure_reported(client, dataflow):
    dataflow.failures = [None, "A work item was attempted 4 times."]
    client(streaming=False).run_batch(tiny_graph)
    with pytest.raises(ServiceError, match="attempted 4 times"):
        client(streaming=False).run_batch(tiny_graph)
    assert dataflow.states(NAME) == ["DONE", "FAILED"]
