"""The part of Dataflow's REST API that starts, updates, drains and lists jobs. Nothing is run.

It also answers for Cloud Monitoring's gauges, and for the permissions on a service account.
A job moves on through its script of states each time anything is read.
"""

import re
from datetime import UTC, datetime, timedelta

from google.cloud.dataflow_v1beta3 import Job, JobState

from tests.support.http import Refusal, Server, page

BASE = r"/v1b3/projects/[^/]+/locations/[^/]+/jobs"
ENDED = ("DONE", "FAILED", "CANCELLED", "UPDATED", "DRAINED")
INCOMPATIBLE = "Workflow failed. Causes: The new job is not compatible with {}. The original job has not been aborted."


def tiny_graph(pipeline):
    import apache_beam as beam

    _ = pipeline | beam.Impulse() | "Measure" >> beam.Map(len)


def _spelled(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%S.%f}Z"


class FakeDataflow(Server):
    ROUTES = (
        (f"GET {BASE}", "_list"),
        (f"POST {BASE}", "_create"),
        (f"GET {BASE}/([^/]+)", "_get"),
        (f"PUT {BASE}/([^/]+)", "_request_state"),
        (f"GET {BASE}/([^/]+)/messages", "_messages"),
        ("GET /v3/projects/[^/]+/timeSeries", "_time_series"),
        ("POST /v1/projects/-/serviceAccounts/[^/]+:testIamPermissions", "_test_permissions"),
    )

    def __init__(self):
        self.jobs = {}
        #: The job of each accepted request, as it was sent.
        self.submitted = []
        #: The error that each of the next jobs fails with, or None.
        self.failures = []
        self.drain_states = ["DRAINING", "DRAINING", "DRAINED"]
        self.batch_end = "DONE"
        #: For each metric and the id of its job or subscription, the times and values of its samples.
        self.gauges = {}
        super().__init__()

    def add(self, name, *states, **details):
        """The details may include the times at which the job was `created` and `ended`."""
        job_id = f"job-{len(self.jobs) + 1}"
        self.jobs[job_id] = {"id": job_id, "name": name, "states": list(states), "created": datetime.now(UTC)} | details
        return job_id

    def record(self, metric, of, start, end, oldest):
        """Sample an age once a minute, back from `end`. `oldest` gives the time that it points to at each moment."""
        moments = [end - timedelta(minutes=count) for count in range((end - start) // timedelta(minutes=1) + 1)]
        ages = [(moment, max(0, (moment - oldest(moment)) // timedelta(seconds=1))) for moment in moments]
        self.gauges[metric, of] = ages

    def _time_series(self, request):
        self._require_permission("monitoring.timeSeries.list")
        pattern = r'metric\.type = "(.+)" AND (?:metric\.labels\.job_id|resource\.labels\.subscription_id) = "(.+)"'
        start, end = (datetime.fromisoformat(request.query[f"interval.{edge}Time"]) for edge in ("start", "end"))
        points = [
            {"interval": {"endTime": _spelled(moment)}, "value": {"int64Value": str(value)}}
            for moment, value in self.gauges.get(re.fullmatch(pattern, request.query["filter"]).groups(), [])
            if start < moment <= end
        ]
        points, more = page(request, points, 50)
        return ({"timeSeries": [{"points": points}]} if points else {}) | more

    def states(self, name):
        return [job["states"][0] for job in self.jobs.values() if job["name"] == name]

    def _advance(self):
        for job in self.jobs.values():
            if len(job["states"]) > 1:
                del job["states"][0]
            if job["states"] == ["RUNNING"] and job.get("replaces"):
                self.jobs[job.pop("replaces")]["states"] = ["UPDATED"]

    def _shown(self, job):
        state = f"JOB_STATE_{job['states'][0]}"
        shown = {"id": job["id"], "name": job["name"], "currentState": state, "clientRequestId": job.get("request", "")}
        changed = job.setdefault("ended", datetime.now(UTC)) if job["states"][0] in ENDED else datetime.now(UTC)
        return shown | {"createTime": _spelled(job["created"]), "currentStateTime": _spelled(changed)}

    def _list(self, request):
        hidden = ENDED if request.query["filter"] in ("ACTIVE", "3") else ()
        listed = [self._shown(job) for job in self.jobs.values() if job["states"][0] not in hidden]
        jobs, more = page(request, listed, 2)
        if not more:
            self._advance()
        return ({"jobs": jobs} if jobs else {}) | more

    def _get(self, _, job_id):
        shown = self._shown(self.jobs[job_id])
        self._advance()
        return shown

    def _create(self, request):
        sent = Job.from_json(request.body)
        for job in self.jobs.values():
            if job.get("request") == sent.client_request_id:
                return self._shown(job)
        others = [job["id"] for job in self.jobs.values() if job["name"] == sent.name and job["states"][0] not in ENDED]
        if others != ([sent.replace_job_id] if sent.replace_job_id else []):
            raise Refusal(409, "alreadyExists", f"There is already an active job named {sent.name}")
        self.submitted.append(sent)
        error = self.failures.pop(0) if self.failures else None
        # A replacement may be seen to run before its fate is known.
        opening = ["PENDING", "RUNNING"] if sent.replace_job_id else ["QUEUED", "PENDING"]
        last = "FAILED" if error else "RUNNING" if sent.type_.name == "JOB_TYPE_STREAMING" else self.batch_end
        details = {"request": sent.client_request_id, "replaces": sent.replace_job_id, "error": error}
        return self._shown(self.jobs[self.add(sent.name, *opening, last, **details)])

    def _request_state(self, request, job_id):
        job = self.jobs[job_id]
        if Job.from_json(request.body).requested_state != JobState.JOB_STATE_DRAINED:
            job["states"] = ["CANCELLED"]
        elif job["states"][0] == "RUNNING":
            job["states"] = list(self.drain_states)
        else:
            raise Refusal(400, "failedPrecondition", "Only a running job can be drained.")
        return {}

    def _messages(self, request, job_id):
        job = self.jobs[job_id]
        if not job.get("logged"):
            job["logged"] = True
            return {}
        messages, more = page(request, [{"messageText": "Stopping."}, {"messageText": job.get("error")}], 1)
        return {"jobMessages": messages} | more
