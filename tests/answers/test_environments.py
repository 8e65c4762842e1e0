"""`environments`."""

import pytest

from headrace import Pipeline
from headrace.errors import UsageError
from tests.answers.conftest import COLUMNS, event

ENVIRONMENTS = """
gcp: {region: europe-west1}
environments:
  staging: {gcp: {project: shop-staging, bucket: staging-raw}}
  production: {gcp: {project: shop-production, bucket: production-raw}, topic: sales}
"""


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


def test_each_next_step_names_the_environment(local_shop):
    rest = f"{ENVIRONMENTS}checks: {{sql: {{never: SELECT 1}}}}"
    made = local_shop(COLUMNS + rest)
    call, chosen = made.project.call, ("--env", "staging")
    held = call("load", made.project.write("in.jsonl", [event("a", 1)]), *chosen, status=3)
    assert 'orders__held_20240101" --env staging' in held.stderr
    call("status", "--html", "page.html", *chosen, status=3)
    assert "headrace replay --date 2024-01-01 --env staging" in (made.project.folder / "page.html").read_text()
    made.change(COLUMNS.replace("key: id", "key: n") + rest)
    assert call("replay", "--pending", *chosen, status=2).stderr.endswith(": headrace replay --all --env staging\n")
