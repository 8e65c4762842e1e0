"""The part of Dataflow's REST API that starts, updates, drains and lists jobs. Nothing is run.

A job moves on through its script of states each time anything is read.
"""

from google.cloud.dataflow_v1beta3 import Job, JobState

from tests.support.http import Refusal, Server, page

BASE = r"/v1b3/projects/[^/]+/locations/[^/]+/jobs"
ENDED = ("DONE", "FAILED", "CANCELLED", "UPDATED", "DRAINED")
INCOMPATIBLE = "Workflow failed. Causes: The new job is not compatible with {}. The original job has not been aborted."


def tiny_graph(pipeline):
    import apache_beam as beam

    _ = pipeline | beam.Impulse() | "Measure" >> beam.Map(len)


class FakeDataflow(Server):
    ROUTES = (
        (f"GET {BASE}", "_list"),
        (f"POST {BASE}", "_create"),
        (f"GET {BASE}/([^/]+)", "_get"),
        (f"PUT {BASE}/([^/]+)", "_request_state"),
        (f"GET {BASE}/([^/]+)/messages", "_messages"),
    )

    def __init__(self):
        self.jobs = {}
        #: The job of each accepted request, as it was sent.
        self.submitted = []
        #: The error that each of the next jobs fails with, or None.
        self.failures = []
        self.drain_states = ["DRAINING", "DRAINING", "DRAINED"]
        self.batch_end = "DONE"
        super().__init__()

    def add(self, name, *states, **details):
        job_id = f"job-{len(self.jobs) + 1}"
        self.jobs[job_id] = {"id": job_id, "name": name, "states": list(states)} | details
        return job_id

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
        return {"id": job["id"], "name": job["name"], "currentState": state, "clientRequestId": job.get("request", "")}

    def _list(self, request):
        active = [self._shown(job) for job in self.jobs.values() if job["states"][0] not in ENDED]
        jobs, more = page(request, active, 2)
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
