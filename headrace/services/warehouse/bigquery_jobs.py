"""Running a BigQuery job to its end, so that its work is done once however many requests fail.

We choose the job's id, and BigQuery runs an id at most once. A new id is used only once the job has surely failed.
"""

import uuid
from collections.abc import Callable
from typing import Any, TypeVar, cast

from google.api_core import exceptions
from google.cloud import bigquery

from headrace.errors import HeadraceError, QueryError, ServiceError
from headrace.services.backoff import FOREVER, poll, retry
from headrace.services.rest import TIMEOUT_SECONDS, Service, explanation, reason

BIGQUERY = Service(
    "BigQuery",
    "bigquery.googleapis.com",
    "roles/bigquery.jobUser on the project, roles/bigquery.dataEditor on the dataset, and read access to what is named",
    "BIGQUERY_EMULATOR_HOST",
)
#: Arguments that turn off the client's own retries.
ONCE: dict[str, Any] = {"retry": None, "timeout": TIMEOUT_SECONDS}
#: A job can take a minute to fail, so failed jobs are given this many times the patience of a request.
JOB_PATIENCE = 5
LONGEST_POLL_SECONDS = 2.0

_FAULTS = ("backendError", "internalError", "jobBackendError", "jobInternalError")
_STATUSES = {
    "rateLimitExceeded": 429,
    "jobRateLimitExceeded": 429,
    "accessDenied": 403,
    "billingNotEnabled": 403,
    "quotaExceeded": 403,
    "notFound": 404,
} | dict.fromkeys(_FAULTS, 503)

J = TypeVar("J", bigquery.QueryJob, bigquery.LoadJob, bigquery.CopyJob)


class Aborted(ServiceError):
    """Another job was changing the same table, and this one was rolled back."""


def bigquery_client(project: str, location: str | None) -> bigquery.Client:
    return bigquery.Client(project, location=location, **BIGQUERY.client_arguments())


def failure(doing: str, why: str, text: str, status: int | None, sql: bool) -> HeadraceError:
    """The error for a refused request or a failed job. With `sql`, what is not the service's fault is the SQL's."""
    if "due to concurrent update" in text:
        return Aborted(f"Cannot {doing}: {text}", transient=True)
    if status == 404 and "Not found: Dataset" in text:
        return ServiceError(
            f"Cannot {doing}: {text}. If the dataset exists, set gcp.location to where it is. "
            "If not, check its name, or create it: headrace up --target gcp"
        )
    if sql and status in (400, 404) and "has not enabled" not in text and "Not found: Project" not in text:
        return QueryError(text)
    return BIGQUERY.refusal(doing, status, why, text)


class Jobs:
    def __init__(self, client: bigquery.Client, patience_seconds: float) -> None:
        self._client = client
        self._patience_seconds = patience_seconds

    def run(self, doing: str, start: Callable[[str], J], sql: bool = False) -> J:
        """`start` sends the job under the id that it is given."""
        job_id = _new_id()

        def attempt() -> J:
            nonlocal job_id
            named = f"{doing} (BigQuery job {job_id})"
            job = BIGQUERY.call(named, lambda: self._send(named, start, job_id, sql), self._patience_seconds)
            job = self._wait(job)
            if not job.error_result:
                return job
            job_id = _new_id()
            raise _job_failure(named, job, sql)

        return retry("BigQuery job", attempt, self._patience_seconds * JOB_PATIENCE)

    def _send(self, doing: str, start: Callable[[str], J], job_id: str, sql: bool) -> J:
        try:
            return start(job_id)
        except exceptions.Conflict:
            return self._fetch(job_id)
        except (exceptions.BadRequest, exceptions.NotFound) as error:
            raise failure(doing, reason(error), explanation(error), error.code, sql) from error

    def _fetch(self, job_id: str) -> Any:
        try:
            return self._client.get_job(job_id, **ONCE)
        except exceptions.NotFound as error:
            raise ServiceError(f"BigQuery took job {job_id}, but does not show it yet.", transient=True) from error

    def _wait(self, job: J) -> J:
        doing = f"learn how BigQuery job {job.job_id} ended, and it may yet succeed"

        def ended() -> J | None:
            latest = BIGQUERY.call(doing, lambda: self._fetch(job.job_id), self._patience_seconds)
            return latest if latest.state == "DONE" else None

        return job if job.state == "DONE" else cast(J, poll(ended, FOREVER, LONGEST_POLL_SECONDS))


def _new_id() -> str:
    return f"headrace_{uuid.uuid4().hex}"


def _job_failure(doing: str, job: J, sql: bool) -> HeadraceError:
    why, text = job.error_result.get("reason", ""), job.error_result.get("message", "")
    error = failure(doing, why, text, _STATUSES.get(why, 400), sql)
    script = job.num_child_jobs or getattr(job, "statement_type", None) == "SCRIPT"
    if script and why in _FAULTS and not isinstance(error, Aborted):
        # One statement is all or nothing, but a script can fail after its commit.
        return ServiceError(f"Cannot {doing}: {text} It may have taken effect. See: headrace status --target gcp")
    return error
