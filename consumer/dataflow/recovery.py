"""Finding how far back to seek the subscription after a job that did not drain.

Dataflow acknowledges a message before it is archived, so a job that is cancelled or fails drops those that it holds.
A seek brings them back, and a message that comes twice counts once. But a seek also acknowledges every message from
before its time, read or not. So the time must precede both what the job held and what it had yet to read.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from google.cloud.dataflow_v1beta3 import Job as Remote

from headrace.errors import ServiceError
from headrace.services import clients, monitoring
from headrace.services.dataflow.jobs import State, state_name
from headrace.services.pubsub.client import LONGEST_RETENTION
from headrace.target import Target

log = logging.getLogger(__name__)

WATERMARK_AGE = "dataflow.googleapis.com/job/data_watermark_age"
UNREAD_AGE = "pubsub.googleapis.com/subscription/oldest_unacked_message_age"
#: Both ages are estimates, so the worst of each over this long is taken. A job that ran for less has told too little.
OBSERVED_FOR = timedelta(minutes=20)
#: This allows for the gaps between samples, and for the services' clocks.
MARGIN = timedelta(minutes=5)


@dataclass(frozen=True)
class Seek:
    #: The job that did not drain.
    after: Remote
    #: Pub/Sub delivers again what it retains from this time on.
    time: datetime
    #: Whether the time is before all that Pub/Sub can retain, because it is not known how far the job had got.
    everything: bool


def seek_needed(target: Target, history: Sequence[Remote]) -> Seek | None:
    """`history` has the pipeline's jobs, of which none is running, with the one that ended last at the front."""
    if not history or _drains(history[0]):
        return None
    now = datetime.now(UTC)
    try:
        safe = _all_archived_before(target, history, now)
    except ServiceError as error:
        log.warning("It is not known how far the job had got. %s", error)
        safe = None
    retained = clients.pubsub(target).seekable(target.subscription)
    if retained is not None and (safe or history[0].current_state_time) < now - retained:
        log.warning(
            "Job %s is %s, and Pub/Sub no longer retains all that it may have held. Messages published before %s may "
            "be missing from the archive. Have the producers send them again; copies do no harm.",
            *(history[0].id, state_name(history[0]), f"{now - retained:%Y-%m-%d %H:%M} UTC"),
        )
    time = (safe or now - LONGEST_RETENTION) - MARGIN
    return Seek(history[0], time.replace(microsecond=0), everything=safe is None)


def _drains(job: Remote) -> bool:
    return job.current_state in (State.JOB_STATE_DRAINING, State.JOB_STATE_DRAINED)


def _all_archived_before(target: Target, history: Sequence[Remote], now: datetime) -> datetime | None:
    """Look at the last moment at which it is known what was in flight. Any message lost since was unread then."""
    known = next((job for job in history if _drains(job) or _lifetime(job) >= OBSERVED_FOR), None)
    moment = known.current_state_time if known else min(job.create_time for job in history)
    subscription = {"resource.labels.subscription_id": target.subscription.rpartition("/")[2]}
    bounds = [_earliest(target, UNREAD_AGE, subscription, moment, now)]
    if known and not _drains(known):
        bounds.append(_earliest(target, WATERMARK_AGE, {"metric.labels.job_id": known.id}, moment, now))
    return min(filter(None, bounds)) if all(bounds) else None


def _lifetime(job: Remote) -> timedelta:
    return job.current_state_time - job.create_time


def _earliest(
    target: Target, metric: str, labels: Mapping[str, str], moment: datetime, now: datetime
) -> datetime | None:
    """The earliest time that an age points to, from shortly before `moment` on. None if it has no sample by then."""
    found = monitoring.samples(target, metric, labels, moment - OBSERVED_FOR, max(now, moment))
    if not any(sampled <= moment for sampled, _ in found):
        return None
    return min(sampled - timedelta(seconds=max(age, 0)) for sampled, age in found)
