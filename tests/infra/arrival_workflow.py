"""The arrival workflow in the `workflows-emulator` interpreter, whose HTTP requests are answered here and never sent.

`make test-infra` names this file; plain pytest does not collect it, since it needs an environment of its own.
"""

import json
from pathlib import Path
from urllib.parse import unquote

import pytest
import requests
from google.auth.credentials import AnonymousCredentials
from workflows_emulator import main as interpreter
from workflows_emulator.lib import http_utils
from workflows_emulator.utils import WorkflowError

WORKFLOW = Path(__file__).parents[2] / "infra" / "terraform" / "arrival.yaml"
JOB = "projects/example-project/locations/us-east1/jobs/trips-load"
RUN = "https://run.googleapis.com/v2/"


class Cloud:
    """Cloud Run and Cloud Storage, in place of the interpreter's HTTP session."""

    def __init__(self):
        #: How the next runs of the job exit; None is a container that never started. After those, 0.
        self.exits = []
        #: For an HTTP method, the statuses with which its next requests are refused.
        self.refusals = {}
        self.starts, self.runs, self.tags = 0, [], []
        self._polled = set()

    def request(self, method, url, **options):
        self.starts += method == "POST"
        refusals = self.refusals.get(method)
        status, body = (refusals.pop(0), {}) if refusals else (200, self._answer(method, url, options.get("json")))
        reply = requests.Response()
        reply.status_code, reply.url, reply._content = status, url, json.dumps(body).encode()
        reply.headers["Content-Type"] = "application/json"
        return reply

    def _answer(self, method, url, body):
        if method == "PATCH":
            self.tags.append((unquote(url).partition("/storage/v1/")[2], body["metadata"]))
            return {}
        if (method, url) == ("POST", f"{RUN}{JOB}:run"):
            self.runs.append(body["overrides"]["containerOverrides"][0]["args"])
            self._exit = self.exits.pop(0) if self.exits else 0
            return {"metadata": {"name": f"{JOB}/executions/{len(self.runs)}"}}
        name = f"{JOB}/executions/{len(self.runs)}"
        if url == f"{RUN}{name}/tasks":
            return {"tasks": [{"lastAttemptResult": {} if self._exit is None else {"exitCode": self._exit}}]}
        assert url == RUN + name
        if name not in self._polled:
            self._polled.add(name)
            return {"name": name, "runningCount": 1}
        count = "succeededCount" if self._exit == 0 else "failedCount"
        return {"name": name, "completionTime": "2025-03-05T00:00:00Z", count: 1}

    @property
    def statuses(self):
        return [metadata["headrace-status"] for _, metadata in self.tags]


@pytest.fixture
def cloud(monkeypatch):
    cloud = Cloud()
    monkeypatch.setattr(http_utils, "default", lambda scopes: (AnonymousCredentials(), None))
    monkeypatch.setattr(http_utils, "AuthorizedSession", lambda _: cloud)
    monkeypatch.setattr(interpreter, "sleep", lambda _: None)
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setenv("LOAD_JOB", JOB)
    monkeypatch.setenv("GOOGLE_CLOUD_WORKFLOW_EXECUTION_ID", "run-1")
    return cloud


def arrive(name="trips.csv"):
    event = {"data": {"bucket": "inbox", "name": name, "generation": "7"}}
    return interpreter.execute_workflow(interpreter.load_config(WORKFLOW), {"event": event})


def test_the_workflow_fits_the_languages_schema():
    assert "main" in interpreter.load_workflow(WORKFLOW)


@pytest.mark.parametrize("name", ["trips.csv", "--force", "2025/03/día $(x); 100%25.part1.csv"])
def test_a_file_is_loaded_and_tagged(cloud, name):
    assert arrive(name) == "published"
    assert cloud.runs == [["--run-id", "run-1", f"gs://inbox/{name}"]]
    assert cloud.tags == [(f"b/inbox/o/{name}", {"headrace-status": "published", "headrace-run-id": "run-1"})]


@pytest.mark.parametrize("name", ["folder/", ".a.csv", "out/_SUCCESS", "_temporary/0/a.csv", "~$a.csv", "a.csv.PART"])
def test_what_is_not_a_finished_file_is_passed_over(cloud, name):
    assert arrive(name) == "skipped"
    assert cloud.runs == cloud.tags == []


@pytest.mark.parametrize(
    ("exits", "runs", "status"),
    [([3], 1, "held"), ([2], 1, "failed"), ([1, None, 1], 3, "failed"), ([1, 3], 2, "held")],
)
def test_a_file_that_is_not_published_is_tagged_and_fails_the_run(cloud, exits, runs, status):
    cloud.exits = list(exits)
    with pytest.raises(WorkflowError, match=f"Run run-1 ended as {status}"):
        arrive()
    assert (len(cloud.runs), cloud.statuses) == (runs, [status])


def test_passing_failures_are_tried_again(cloud):
    cloud.exits, cloud.refusals = [1], {"POST": [503], "GET": [503, 429]}
    assert arrive() == "published"
    assert (cloud.starts, len(cloud.runs), cloud.statuses) == (3, 2, ["published"])


def test_a_missing_permission_is_not_tried_again(cloud):
    cloud.refusals = {"POST": [403]}
    with pytest.raises(WorkflowError, match="ended as failed"):
        arrive()
    assert (cloud.starts, cloud.statuses) == (1, ["failed"])


def test_tagging_may_fail_only_because_the_object_is_gone(cloud):
    cloud.refusals = {"PATCH": [404, 403]}
    assert arrive() == "published"
    with pytest.raises(WorkflowError, match="403"):
        arrive()
