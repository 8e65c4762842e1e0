"""`environments`."""

import socket
import time
from dataclasses import replace

import pytest

from headrace import Pipeline, Publisher
from headrace.errors import ServiceError, UsageError
from headrace.services import backlog, clients
from headrace.services.endpoints import Endpoints
from tests.answers.conftest import COLUMNS, event

ENVIRONMENTS = """
gcp: {region: europe-west1}
environments:
  staging: {gcp: {project: shop-staging, bucket: staging-raw}}
  production: {gcp: {project: shop-production, bucket: production-raw}, topic: sales}
"""


def test_an_environment_whose_services_are_down_is_named_in_the_advice(project):
    path = project(f"name: orders\n{COLUMNS}{ENVIRONMENTS}", up=False).folder / "pipeline.yaml"
    with pytest.raises(ServiceError, match=r"headrace up --env staging$"):
        Pipeline(path, env="staging").tidy()
    with pytest.raises(ServiceError, match=r"headrace up --env staging$"):
        Pipeline(path, env="staging").env()


def test_an_environment_whose_services_do_not_answer_is_named_in_the_advice(project, monkeypatch):
    path = project(f"name: orders\n{COLUMNS}{ENVIRONMENTS}", up=False).folder / "pipeline.yaml"
    target = replace(Pipeline(path, env="staging").target, patience_seconds=0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        monkeypatch.setattr(Endpoints, "read", lambda home: Endpoints(1, port, port, "secret"))
        for ask in clients.warehouse(target).tables, lambda: backlog.waiting(target):
            with pytest.raises(ServiceError, match=r"headrace up --env staging$"):
                ask()


def test_the_argument_or_else_the_variable_chooses(project, monkeypatch):
    path = project(f"name: orders\n{COLUMNS}{ENVIRONMENTS}", up=False).folder / "pipeline.yaml"
    with pytest.raises(UsageError, match="--env: staging, production"):
        _ = Pipeline(path, "gcp").target
    monkeypatch.setenv("HEADRACE_ENV", "staging")
    assert Pipeline(path, "gcp").target.topic == "projects/shop-staging/topics/orders"
    production = Pipeline(path, "gcp", "production").target
    assert (production.topic, production.location) == ("projects/shop-production/topics/sales", "europe-west1")
    with pytest.raises(UsageError, match="no environment 'prod'"):
        _ = Pipeline(path, env="prod").spec


@pytest.mark.parametrize(
    ("staging", "shared"),
    [("{gcp: {dataset: trial}}", True), ("{topic: trial}", True), ("{gcp: {project: trial-1, bucket: trial}}", False)],
)
def test_check_warns_of_environments_that_would_mix_their_events(project, staging, shared):
    rest = "gcp: {project: shop-project, region: europe-west1, bucket: shop-data}\n"
    made = project(f"name: orders\n{COLUMNS}{rest}environments: {{production: , staging: {staging}}}", up=False)
    assert ["mix their events" in note for note in made.pipeline.check().notes] == [True] * shared


def test_each_next_step_names_the_environment(local_shop, monkeypatch):
    rest = f"{ENVIRONMENTS}checks: {{sql: {{never: SELECT 1}}}}"
    with monkeypatch.context() as patched:
        patched.setenv("HEADRACE_ENV", "staging")
        made = local_shop(COLUMNS + rest)
    call, chosen = made.project.call, ("--env", "staging")
    held = call("load", made.project.write("in.jsonl", [event("a", 1)]), *chosen, status=3)
    assert 'orders__held_20240101" --env staging' in held.stderr
    call("status", "--html", "page.html", *chosen, status=3)
    assert "headrace replay --date 2024-01-01 --env staging" in (made.project.folder / "page.html").read_text()
    made.project.write_spec("name: orders\n" + COLUMNS.replace("key: id", "key: n") + rest)
    assert call("replay", "--pending", *chosen, status=2).stderr.endswith(": headrace replay --all --env staging\n")


LOCAL = f"name: orders\n{COLUMNS}environments: {{production: , staging: {{retention: {{archive: 1s, tables: 1s}}}}}}"


def ids(pipeline):
    return pipeline.query("SELECT id FROM orders ORDER BY id")["id"].to_pylist()


def test_tidying_one_environment_leaves_the_rows_of_another(project):
    p = project(LOCAL, up=False)
    production, staging = (Pipeline(p.folder / "pipeline.yaml", env=name) for name in ("production", "staging"))
    with production.serving(), staging.serving():
        production.load(p.write("real.jsonl", [event("real", 1)]))
        staging.load(p.write("trial.jsonl", [event("trial", 1)]))
        time.sleep(1)
        staging.tidy()
        assert (ids(production), ids(staging)) == (["real"], [])
        assert production.audit("2024-01-01").adds_up


@pytest.mark.parametrize("exported", ["production", "staging", "another site"])
def test_an_exported_broker_does_not_mix_the_environments(project, monkeypatch, exported):
    path = project(LOCAL, up=False).folder / "pipeline.yaml"
    pipelines = {name: Pipeline(path, env=name) for name in ("production", "staging")}
    other = project(LOCAL, up=False).pipeline
    with pipelines["production"].serving(), pipelines["staging"].serving(), other.serving():
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", pipelines.get(exported, other).env()["PUBSUB_EMULATOR_HOST"])
        for name, pipeline in pipelines.items():
            pipeline.up()
            with Publisher(path, env=name) as events:
                events.publish(event(name, 1))
        for name, pipeline in pipelines.items():
            pipeline.consume(until_idle=True)
            assert ids(pipeline) == [name]


def test_data_from_when_environments_shared_a_folder_stays_and_can_be_moved(project, caplog):
    p = project(LOCAL, up=False)
    production = Pipeline(p.folder / "pipeline.yaml", env="production")
    with p.pipeline.serving():
        p.pipeline.load(p.write("in.jsonl", [event("earlier", 1)]))
        with production.serving():
            assert (ids(p.pipeline), ids(production)) == (["earlier"], [])
    assert "production has data of its own, and starts empty" in caplog.text
    earlier = p.home.rename(p.folder / "earlier")
    (p.home / "environments").mkdir(parents=True)
    earlier.rename(p.home / "environments" / "production")
    production.up()
    try:
        assert ids(production) == ["earlier"] and production.audit("2024-01-01").adds_up
    finally:
        assert not p.pipeline.down() and production.down()


@pytest.mark.parametrize("name", ["..", "../up", "/root", "a/b"])
def test_no_name_leads_out_of_the_folder_of_environments(project, name):
    p = project(f"name: orders\n{COLUMNS}environments: {{'{name}': }}", up=False)
    assert Pipeline(p.folder / "pipeline.yaml", env=name).target.site.resolve().parent == p.home / "environments"
