"""Getting the streaming job onto Dataflow without losing a message.

Dataflow acknowledges a message as soon as it is in the job's own state, so cancelling a job can lose messages. A
running job is therefore updated in place, which hands its state on, or else drained before the new job starts.
If the last job did not drain, the subscription is first taken back to what that job may have dropped.
"""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from google.cloud.dataflow_v1beta3 import Job as Remote

from headrace.consumer.dataflow.recovery import Seek, seek_needed
from headrace.errors import Conflict, ServiceError
from headrace.services import clients
from headrace.services.backoff import poll
from headrace.services.dataflow.jobs import ENDED, Build, Dataflow, State, state_name
from headrace.target import Target

T = TypeVar("T")
log = logging.getLogger(__name__)

_ENDING = (State.JOB_STATE_DRAINING, State.JOB_STATE_CANCELLING, State.JOB_STATE_RESOURCE_CLEANING_UP)
_INCOMPATIBLE = re.compile(r"job is not compatible with", re.IGNORECASE)


class _Incompatible(Exception):
    """Dataflow cannot hand the running job's state to the new graph."""


@dataclass(frozen=True)
class Outcome:
    #: To replace is to drain the old job and then start the new one.
    action: Literal["start", "update", "replace"]
    #: The new job, or None in a dry run.
    job: Remote | None
    #: The job that had the name before.
    previous: Remote | None
    seek: Seek | None = None


def plan(dataflow: Dataflow, target: Target) -> Outcome:
    """What a rollout would try first."""
    active = _active(dataflow)
    if staying := [job for job in active if job.current_state not in _ENDING]:
        return Outcome("update", None, staying[0])
    seek = seek_needed(target, dataflow.history())
    return Outcome("start", None, next(iter(active), seek.after if seek else None), seek)


def _active(dataflow: Dataflow) -> list[Remote]:
    active = dataflow.active()
    for job in active:
        if job.current_state in (State.JOB_STATE_PAUSING, State.JOB_STATE_PAUSED):
            raise ServiceError(f"The job is paused. Resume it, then deploy again: {dataflow.page(job)}")
    return active


class Rollout:
    def __init__(self, dataflow: Dataflow, target: Target, build: Build, wait_seconds: float) -> None:
        self._dataflow = dataflow
        self._target = target
        self._build = build
        self._wait_seconds = wait_seconds

    def run(self) -> Outcome:
        running = self._settled()
        if running is None:
            seek = self._recover()
            return Outcome("start", self._start(), seek.after if seek else None, seek)
        try:
            return Outcome("update", self._update(running), running)
        except _Incompatible as refusal:
            log.warning("The job cannot be updated in place, so it will be drained and started anew: %s", refusal)
        self._drain(running)
        seek = self._recover()
        return Outcome("replace", self._start(), running, seek)

    def _recover(self) -> Seek | None:
        """This comes before the start, so after an interruption the next deploy finds the same job and seeks again."""
        if seek := seek_needed(self._target, self._dataflow.history()):
            log.info("Job %s is %s, so seeking back to %s.", seek.after.id, state_name(seek.after), seek.time)
            clients.pubsub(self._target).seek(self._target.subscription, seek.time)
        return seek

    def _settled(self) -> Remote | None:
        """Wait until no job of this name is starting, updating or draining, and return the one that runs, if any."""

        def look() -> list[Remote] | None:
            active = _active(self._dataflow)
            return active if [job.current_state for job in active] in ([], [State.JOB_STATE_RUNNING]) else None

        active = look()
        if active is None:
            active = self._wait(f"{self._dataflow.name} to finish starting, updating or draining", look)
        return next(iter(active), None)

    def _start(self) -> Remote:
        submitted = self._dataflow.submit(self._build)

        def look() -> Remote | None:
            job = self._dataflow.refresh(submitted)
            return job if job.current_state in (State.JOB_STATE_RUNNING, *ENDED) else None

        job = self._wait(f"{self._dataflow.page(submitted)} to start", look)
        if job.current_state in ENDED:
            raise ServiceError(
                f"The job did not start: {self._dataflow.why_ended(job)} "
                "Messages wait in the subscription meanwhile. Mend the cause, then deploy again."
            )
        return job

    def _update(self, running: Remote) -> Remote:
        try:
            submitted = self._dataflow.submit(self._build, running.id)
        except ServiceError as error:
            if _INCOMPATIBLE.search(str(error)):
                raise _Incompatible(str(error)) from error
            raise

        def look() -> Remote | None:
            job = self._dataflow.refresh(submitted)
            # The new job may show as running early. The update has succeeded only once the old job has ended too.
            taken = (
                job.current_state == State.JOB_STATE_RUNNING and self._dataflow.refresh(running).current_state in ENDED
            )
            return job if taken or job.current_state in ENDED else None

        job = self._wait(f"{self._dataflow.page(submitted)} to take over", look)
        if job.current_state not in ENDED:
            return job
        why = self._dataflow.why_ended(job)
        if _INCOMPATIBLE.search(why):
            raise _Incompatible(why)
        raise ServiceError(
            f"The update did not take: {why} The job before it is {state_name(self._dataflow.refresh(running))}. "
            "Mend the cause, then deploy again."
        )

    def _drain(self, running: Remote) -> None:
        self._dataflow.drain(running)
        ended = self._wait(
            f"{self._dataflow.page(running)} to drain",
            lambda: job if (job := self._dataflow.refresh(running)).current_state in ENDED else None,
        )
        if ended.current_state == State.JOB_STATE_UPDATED:
            raise Conflict("Someone else has just updated the job. Once that has settled, deploy again.")

    def _wait(self, what: str, look: Callable[[], T | None]) -> T:
        log.info("Waiting for %s", what)
        found = poll(look, self._wait_seconds)
        if found is None:
            raise ServiceError(
                f"Gave up waiting for {what}, which Dataflow carries on with. Read the job's log, and do not cancel "
                "it. Then deploy again, perhaps with a longer --wait."
            )
        return found
