"""Creating what a spec needs. Topics, subscriptions, buckets and datasets that exist are never changed."""

from headrace import clients, migration, startup
from headrace.spec import Spec
from headrace.target import Target

#: Long enough to mend a cancelled Dataflow job by seeking back.
TOPIC_RETENTION_SECONDS = 7 * 24 * 3600


def provision(spec: Spec, target: Target) -> None:
    if not target.is_local:
        from headrace.infra.cloud import ensure_cloud  # Google's clients are slow to import.

        ensure_cloud(spec, target)
    plan = startup.read_plan(spec, target)
    pubsub = clients.pubsub(target)
    own_topic = target.is_local or not (spec.gcp and spec.gcp.topic)
    if own_topic:
        pubsub.ensure_topic(target.topic, None if target.is_local else TOPIC_RETENTION_SECONDS)
    pubsub.ensure_subscription(target.subscription, target.topic, None if own_topic else TOPIC_RETENTION_SECONDS)
    pubsub.ensure_topic(target.dead_letter_topic)
    pubsub.ensure_subscription(target.dead_letter_subscription, target.dead_letter_topic)
    job = startup.apply(plan, target, always=True)
    if not target.is_local:
        migration.try_checks(job.tables)
