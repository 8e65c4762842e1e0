"""`deploy` as a user runs it, and the graphs of both jobs."""

import json
from functools import partial
from types import SimpleNamespace

import pytest
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2 as protos

from headrace.archive.catalog import Catalog
from headrace.cli.deploy import deploy
from headrace.consumer.dataflow.graph import dataflow_stream
from headrace.consumer.pipeline import Layout
from headrace.plan.job import Job
from headrace.replay.stage.pipeline import over_bundles
from headrace.replay.stage.runner import STAGING
from headrace.services.dataflow.jobs import describe
from headrace.services.dataflow.options import dataflow_options
from headrace.tables.startup import read_plan
from tests.cloud.conftest import CHANGES, IMAGE
from tests.consumer.support import read_until

pytestmark = pytest.mark.long


def shape(graph):
    """What Dataflow compares in an update: each step's name, with the coders of its outputs and its state."""
    parts = graph.components

    def coder(name):
        found = parts.coders[name]
        return found.spec.urn, found.spec.payload, [coder(child) for child in found.component_coder_ids]

    def state(step):
        if step.spec.urn != common_urns.primitives.PAR_DO.urn:
            return {}
        specs = protos.ParDoPayload.FromString(step.spec.payload).state_specs
        kinds = {name: getattr(spec, spec.WhichOneof("spec")) for name, spec in specs.items()}
        return {name: [coder(id) for _, id in kind.ListFields() if isinstance(id, str)] for name, kind in kinds.items()}

    return {
        step.unique_name: (
            [coder(parts.pcollections[out].coder_id) for out in sorted(step.outputs.values())],
            state(step),
        )
        for step in parts.transforms.values()
    }


def graph_of(spec, target, streaming, build):
    job = Job.of(read_plan(spec, target), target, Catalog())
    return describe(dataflow_options(spec, target, "orders", streaming), partial(build, job=job))


def test_the_streaming_graph_reads_natively_and_is_built_without_the_network(cloud_spec):
    spec, target = cloud_spec()
    graph = graph_of(spec, target, True, dataflow_stream).proto_pipeline
    steps = graph.components.transforms.values()
    (read,) = (step for step in steps if step.spec.urn == common_urns.composites.PUBSUB_READ.urn)
    source = protos.PubSubReadPayload.FromString(read.spec.payload)
    assert (source.subscription, source.with_attributes, source.timestamp_attribute) == (target.subscription, True, "")
    (environment,) = graph.components.environments.values()
    assert protos.DockerPayload.FromString(environment.payload).container_image == IMAGE
    assert not environment.dependencies
    assert any(state for _, state in shape(graph).values())
    assert not [name for name in shape(graph) if ".py:" in name], (
        "a name that holds a line number changes with the code"
    )


def test_the_batch_graph_is_built_without_the_network_and_spreads_its_bundles(cloud_spec):
    build = partial(over_bundles, work=STAGING, folder="staging/run")
    first, second = (graph_of(*cloud_spec(), False, build) for _ in range(2))
    assert first.proto.type_.name == "JOB_TYPE_BATCH"
    assert shape(first.proto_pipeline) == shape(second.proto_pipeline)
    assert [name for name in shape(first.proto_pipeline) if name.startswith("Share out/")]


def test_no_window_of_the_stream_stays_open_or_waits_for_the_watermark(cloud_spec):
    parts = graph_of(*cloud_spec(), True, dataflow_stream).proto_pipeline.components
    groupings = [step for step in parts.transforms.values() if step.spec.urn == common_urns.primitives.GROUP_BY_KEY.urn]
    counts = []
    for step in groupings:
        (grouped,) = step.inputs.values()
        strategy = parts.windowing_strategies[parts.pcollections[grouped].windowing_strategy_id]
        assert strategy.window_fn.urn == common_urns.global_windows.urn
        closers = strategy.trigger.after_end_of_window.early_firings.after_any.subtriggers
        assert {each.WhichOneof("trigger") for each in closers} == {"after_processing_time", "element_count"}
        assert strategy.output_time == protos.OutputTime.EARLIEST_IN_PANE  # The backlog alert reads the watermark.
        counts += [each.element_count.element_count for each in closers if each.HasField("element_count")]
    layout = Layout.on_dataflow(SimpleNamespace(spec=cloud_spec()[0]))
    classes = [*layout.message_windows.classes(), *layout.row_windows.classes()]
    assert sorted(counts) == sorted(count for count, *_ in classes)
    assert all(count == 1 or count * largest <= 40_000_000 for count, _, largest in classes)


@pytest.mark.parametrize(
    ("given", "mode"),
    [([], "at_least_once"), (["--dataflow_service_options=streaming_mode_exactly_once"], "exactly_once")],
)
def test_the_stream_is_billed_by_resources_and_leaves_copies_to_the_view(cloud_spec, given, mode):
    chosen = dataflow_options(*cloud_spec(), "orders", True, given).get_all_options()["dataflow_service_options"]
    assert sorted(chosen) == ["enable_streaming_engine_resource_based_billing", f"streaming_mode_{mode}"]


def test_a_replay_that_is_told_to_end_cancels_its_dataflow_job(cloud_project, dataflow, storage):
    shop = cloud_project()
    dataflow.batch_end = "RUNNING"
    path = shop.write("orders.jsonl", [{"id": "a", "paid_at": "2024-01-15T10:00:00Z", "amount": 1}])
    command = shop.start("load", path, "--target", "gcp", "--runner", "dataflow")
    read_until(command, "Waiting for the Dataflow job")
    command.terminate()
    assert command.wait(60) == 143
    assert [job["states"] for job in dataflow.jobs.values()] == [["CANCELLED"]]
    assert dataflow.submitted[0].environment.service_options == ["max_workflow_runtime_walltime_seconds=21600"]


def test_deploy_starts_then_updates_with_the_same_steps_and_coders(cloud_project, dataflow, storage, bigquery, capsys):
    shop = cloud_project()
    # In a process of its own, since the coders must not depend on the process that built the graph.
    first_deploy = shop.run("deploy", "--json", "--", "--num_workers=3")
    started = json.loads(first_deploy.stdout)
    assert "gcp.service_account is not set" in first_deploy.stderr
    assert (started["action"], started["name"]) == ("start", "orders-consume")
    assert dataflow.submitted[0].environment.worker_pools[0].num_workers == 3
    assert dataflow.submitted[0].environment.sdk_pipeline_options["options"]["max_cache_memory_usage_mb"] == 512

    spec_text = (shop.folder / "pipeline.yaml").read_text()
    shop.write_spec(spec_text.replace("amount: NUMERIC", "amount: NUMERIC, tip: NUMERIC") + "rules: {paid: amount > 0}")
    for server in (dataflow, storage, bigquery):
        server.requests.clear()
    deploy(spec_path=shop.folder / "pipeline.yaml", dry_run=True)
    assert f"Would update orders-consume, job {started['job_id']}" in capsys.readouterr().out
    assert not [request for server in (dataflow, storage, bigquery) for request in server.received(CHANGES)]

    updated = shop.call("deploy").value
    assert (updated["action"], updated["previous_job_id"]) == ("update", started["job_id"])
    assert dataflow.states("orders-consume") == ["UPDATED", "RUNNING"]
    assert "tip" in bigquery.database.schema("orders_live").names
    first, second = (
        protos.Pipeline.FromString(storage.content(job.environment.sdk_pipeline_options["options"]["pipelineUrl"]))
        for job in dataflow.submitted
    )
    assert shape(first) == shape(second)

    shop.write_spec(spec_text.replace("key: id", "key: amount"))
    assert "replay --all" in shop.call("deploy", "--dry-run", status=2).stderr
