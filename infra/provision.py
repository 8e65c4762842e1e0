"""Creating what a spec needs. Topics, subscriptions, buckets and datasets that exist are never changed.

The one exception is an empty local subscription, which follows the spec to another topic.
"""

import logging

from headrace.errors import UsageError
from headrace.services import clients
from headrace.spec import Spec
from headrace.tables import binding, startup
from headrace.target import Target

#: Long enough to mend a cancelled Dataflow job by seeking back.
TOPIC_RETENTION_SECONDS = 7 * 24 * 3600

log = logging.getLogger(__name__)


def provision(spec: Spec, target: Target) -> None:
    if not target.is_local:
        # Google's clients are slow to import.
        from headrace.infra.cloud import ensure_cloud
        from headrace.services.permissions import require_for_up

        require_for_up(spec, target)
        ensure_cloud(spec, target)
    plan = startup.read_plan(spec, target)
    pubsub = clients.pubsub(target)
    existing_topic = not target.is_local and bool(spec.gcp and spec.gcp.topic)
    if not existing_topic:
        pubsub.ensure_topic(target.topic, None if target.is_local else TOPIC_RETENTION_SECONDS, bool(spec.topic))
    if former := pubsub.former_topic():
        _leave_topic(target, former)
    own_topic = not (existing_topic or spec.topic)
    pubsub.ensure_subscription(target.subscription, target.topic, None if own_topic else TOPIC_RETENTION_SECONDS)
    pubsub.ensure_topic(target.dead_letter_topic)
    pubsub.ensure_subscription(target.dead_letter_subscription, target.dead_letter_topic)
    job = startup.apply(plan, target, always=True)
    if not target.is_local:
        binding.try_checks(job.tables)


def _leave_topic(target: Target, former: str) -> None:
    """Delete the subscription if it is empty. Only Headrace's own broker can say so, and any other keeps it."""
    pubsub = clients.pubsub(target)
    pulled = pubsub.pull(target.subscription, 0)
    pubsub.modify_deadline(target.subscription, pulled.ack_ids, 0)
    if pulled.unacknowledged:
        raise UsageError(
            f"{target.name} cannot move to {target.topic} while messages from {former} are waiting for it "
            f"({pulled.unacknowledged:,}). Run `headrace consume --until-idle`, and then `headrace up` again."
        )
    if pulled.unacknowledged == 0:
        pubsub.delete_subscription(target.subscription)
        log.warning("%s now reads %s. It no longer gets what is published to %s.", target.name, target.topic, former)
