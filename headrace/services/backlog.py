"""How many messages wait and for how long, and when a consumer last worked. What cannot be known is None, not zero."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc

from headrace.services import channels
from headrace.target import Target

#: Only Headrace's own broker has this method. It takes a subscription's name, and answers with a Backlog as JSON.
SERVICE, METHOD = "headrace.Broker", "GetBacklog"
CALL_SECONDS = 5.0
#: Cloud Monitoring shows a sample a few minutes late. An older one says nothing of the present.
FRESH = timedelta(minutes=10)
_PUBSUB = "pubsub.googleapis.com/subscription/"


@dataclass(frozen=True)
class Backlog:
    #: The messages that are not acknowledged, and how long ago the oldest was published: 0 if there are none.
    messages: int | None = None
    oldest_seconds: float | None = None


@dataclass(frozen=True)
class Waiting:
    backlog: Backlog
    #: A message that was rejected again after a redelivery has several.
    dead_letters: int | None
    last_round_at: datetime | None


def waiting(target: Target) -> Waiting:
    if target.broker_address() is None:
        return _from_monitoring(target)
    backlog, letters = (_ask_broker(target, name) for name in (target.subscription, target.dead_letter_subscription))
    return Waiting(backlog, letters.messages, _last_local_round(target))


def note_round(target: Target) -> None:
    """A consumer calls this after each round, of which an idle one has one every few seconds."""
    if target.is_local:
        with suppress(OSError):  # A full disk must not stop the consumer.
            _round_file(target).touch()


def _round_file(target: Target) -> Path:
    return target.site / f"{target.name}.last-round"


def _last_local_round(target: Target) -> datetime | None:
    with suppress(FileNotFoundError):
        return datetime.fromtimestamp(os.path.getmtime(_round_file(target)), UTC) if target.is_local else None
    return None


def _ask_broker(target: Target, subscription: str) -> Backlog:
    with channels.local_channel(str(target.broker_address())) as channel:
        try:
            reply = channel.unary_unary(f"/{SERVICE}/{METHOD}")(subscription.encode(), timeout=CALL_SECONDS)
        except grpc.RpcError as error:
            if error.code() == channels.Code.UNIMPLEMENTED:
                return Backlog()
            fixes = channels.broker_fixes(target.command("up"), target.is_local)
            raise channels.service_error(f"Looking at {subscription}", error, fixes) from None
    return Backlog(**json.loads(reply))


def _from_monitoring(target: Target) -> Waiting:
    from headrace.services import monitoring  # Google's clients are slow to import.
    from headrace.services.storage import concurrently

    now = datetime.now(UTC)

    def of(subscription: str) -> dict[str, str]:
        return {"resource.labels.subscription_id": subscription.rpartition("/")[2]}

    def latest(asked: tuple[str, dict[str, str], timedelta]) -> tuple[datetime, int] | None:
        return max(monitoring.samples(target, asked[0], asked[1], now - asked[2], now), default=None)

    messages, age, letters, watermark = concurrently.each(
        latest,
        [
            (f"{_PUBSUB}num_undelivered_messages", of(target.subscription), FRESH),
            (f"{_PUBSUB}oldest_unacked_message_age", of(target.subscription), FRESH),
            (f"{_PUBSUB}num_undelivered_messages", of(target.dead_letter_subscription), FRESH),
            (
                "dataflow.googleapis.com/job/data_watermark_age",
                {"resource.labels.job_name": target.stream_job},
                timedelta(days=1),
            ),
        ],
    )
    # Dataflow acknowledges a message before it writes it, so a stuck job shows only in its watermark.
    ages = [sample[1] for sample in (age, watermark) if sample and sample[0] >= now - FRESH]
    return Waiting(
        Backlog(messages[1] if messages else None, max(ages, default=None)),
        letters[1] if letters else None,
        watermark[0] - timedelta(seconds=watermark[1]) if watermark else None,
    )
