"""Building, submitting and watching Dataflow jobs.

Beam builds the job, but we make the requests. Beam would retry a refused permission for many minutes, and would
look for ever for a job to update that has just ended.
"""

import copy
import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, TestOptions
from google.api_core.exceptions import Conflict as AlreadyExists
from google.cloud import dataflow_v1beta3 as api

from headrace.errors import Conflict, ServiceError, UsageError
from headrace.services.backoff import FOREVER, poll
from headrace.services.beam_internals.dataflow import JobDescription, Stager
from headrace.services.rest import TIMEOUT_SECONDS, Service, paged

log = logging.getLogger(__name__)

T = TypeVar("T")
Build = Callable[[beam.Pipeline], None]
State = api.JobState

DATAFLOW = Service(
    "Dataflow",
    "dataflow.googleapis.com",
    "roles/dataflow.developer on the project, and roles/iam.serviceAccountUser on the workers' account",
    "DATAFLOW_EMULATOR_HOST",
)
ENDED = (
    State.JOB_STATE_DONE,
    State.JOB_STATE_FAILED,
    State.JOB_STATE_CANCELLED,
    State.JOB_STATE_UPDATED,
    State.JOB_STATE_DRAINED,
)
#: A job can show as failed this long before its log says why.
LOG_LAG_SECONDS = 20.0
CANCEL_PATIENCE_SECONDS = 3.0


def state_name(job: api.Job) -> str:
    return getattr(job.current_state, "name", "unknown").removeprefix("JOB_STATE_").lower().replace("_", " ")


def describe(options: PipelineOptions, build: Build, replacing: str | None = None) -> JobDescription:
    """The job's graph and settings, made without any request. `replacing` is the id of a job to update."""
    options = copy.deepcopy(options)
    cloud = options.view_as(GoogleCloudOptions)
    renamed, cloud.transform_name_mapping = cloud.transform_name_mapping, None
    options.view_as(TestOptions).dry_run = True
    try:
        pipeline = beam.Pipeline(options=options)
    except ValueError as error:
        raise UsageError(f"Beam refuses the job's options. Mend the spec's `gcp` section. {error}") from error
    build(pipeline)
    job = pipeline.run().job  # type: ignore[attr-defined]
    job.options.view_as(TestOptions).dry_run = False
    if replacing:
        job.google_cloud_options.update = True
        job.proto.replace_job_id = replacing
        job.proto.transform_name_mapping = renamed or {}
    return job


class Dataflow:
    """The jobs that bear the name in `options`. Only a batch job is ever cancelled."""

    def __init__(self, options: PipelineOptions, patience_seconds: float) -> None:
        cloud = options.view_as(GoogleCloudOptions)
        self.name: str = cloud.job_name
        self._options = options
        self._patience_seconds = patience_seconds
        self._where = {"project_id": cloud.project, "location": cloud.region}
        client: dict[str, Any] = {
            "client_options": {"api_endpoint": cloud.dataflow_endpoint or None},
            "transport": "rest",
            **DATAFLOW.client_arguments(),
        }
        self._jobs = api.JobsV1Beta3Client(**client)
        self._messages = api.MessagesV1Beta3Client(**client)

    def page(self, job: api.Job) -> str:
        region, project = self._where["location"], self._where["project_id"]
        return f"https://console.cloud.google.com/dataflow/jobs/{region}/{job.id}?project={project}"

    def active(self) -> list[api.Job]:
        """The jobs of this name that have not ended. There are two while an update is under way."""
        return [job for job in self._list(api.ListJobsRequest.Filter.ACTIVE) if job.current_state not in ENDED]

    def history(self) -> list[api.Job]:
        """The jobs of this name that Dataflow still lists, with the one whose state changed last at the front."""
        return sorted(self._list(api.ListJobsRequest.Filter.ALL), key=lambda job: job.current_state_time, reverse=True)

    def _list(self, which: int) -> list[api.Job]:
        request = {**self._where, "filter": which, "name": self.name}

        def page(token: str | None) -> tuple[Iterable[api.Job], str]:
            reply = self._jobs.list_jobs({**request, "page_token": token}, timeout=TIMEOUT_SECONDS)
            if reply.failed_location:
                raise ServiceError("Dataflow could not list all its jobs. Try again later.", transient=True)
            return reply.jobs, reply.next_page_token

        jobs = paged(lambda token: self._call("list Dataflow's jobs", lambda: page(token)))
        return [job for job in jobs if job.name == self.name]

    def refresh(self, job: api.Job) -> api.Job:
        request = {**self._where, "job_id": job.id}
        return self._call(f"read the job {job.id}", lambda: self._jobs.get_job(request, timeout=TIMEOUT_SECONDS))

    def submit(self, build: Build, replacing: str | None = None) -> api.Job:
        job = describe(self._options, build, replacing)
        Stager(job.options, self._patience_seconds).create_job_description(job)
        taken = f"Someone else has just started or updated {self.name}. Once that has settled, try again."

        # This is safe to repeat: given the same client_request_id, Dataflow answers with the job that it already made.
        def create() -> api.Job:
            try:
                return self._jobs.create_job({**self._where, "job": job.proto}, timeout=TIMEOUT_SECONDS)
            except AlreadyExists as error:
                raise Conflict(taken) from error

        created = self._call(f"submit the job {self.name}", create)
        if created.client_request_id not in ("", job.proto.client_request_id):
            raise Conflict(taken)
        return created

    def drain(self, job: api.Job) -> None:
        request = {**self._where, "job_id": job.id, "job": {"requested_state": State.JOB_STATE_DRAINED}}

        def ask() -> None:
            if self.refresh(job).current_state == State.JOB_STATE_RUNNING:
                self._jobs.update_job(request, timeout=TIMEOUT_SECONDS)

        self._call(f"drain the job {job.id}", ask)

    def why_ended(self, job: api.Job) -> str:
        request = {**self._where, "job_id": job.id, "minimum_importance": api.JobMessageImportance.JOB_MESSAGE_ERROR}

        def errors() -> str | None:
            messages = self._messages.list_job_messages(request, timeout=TIMEOUT_SECONDS)
            return " ".join([message.message_text for message in messages][-3:]) or None

        lag = LOG_LAG_SECONDS if job.current_state == State.JOB_STATE_FAILED else 0
        return poll(lambda: self._call(f"read the log of {job.id}", errors), lag) or f"It is {state_name(job)}."

    def run_batch(self, build: Build) -> None:
        """Submit a batch job and wait for it to succeed. If the wait is cut short, the job is cancelled."""
        submitted = None
        try:
            submitted = self.submit(build)
            log.info("Waiting for the Dataflow job %s", self.page(submitted))
            ended = poll(lambda: job if (job := self.refresh(submitted)).current_state in ENDED else None, FOREVER)
        except BaseException as error:
            # An interrupted submission may have gone through.
            if submitted or not isinstance(error, Exception):
                self._cancel(submitted)
            raise
        if ended and ended.current_state != State.JOB_STATE_DONE:
            raise ServiceError(f"The Dataflow job did not finish: {self.why_ended(ended)} See {self.page(ended)}")

    def _cancel(self, job: api.Job | None) -> None:
        """Cancel this job, or else any of this name. A process that was told to end has only seconds for this."""
        patience, self._patience_seconds = self._patience_seconds, CANCEL_PATIENCE_SECONDS
        try:
            for each in [job] if job else self.active():
                request = {**self._where, "job_id": each.id, "job": {"requested_state": State.JOB_STATE_CANCELLED}}
                self._call(
                    f"cancel the job {each.id}", partial(self._jobs.update_job, request, timeout=TIMEOUT_SECONDS)
                )
                log.warning("Cancelled the Dataflow job %s", self.page(each))
        except ServiceError as error:
            log.warning("The Dataflow job %s may still be running. Cancel it in the console. %s", self.name, error)
        finally:
            self._patience_seconds = patience

    def _call(self, doing: str, call: Callable[[], T]) -> T:
        return DATAFLOW.call(doing, call, self._patience_seconds)
