"""Publishing and pulling whole batches. It uses only the transport of Google's client, which is much faster."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

import grpc
import pyarrow as pa
from google.api_core.gapic_v1.routing_header import to_grpc_metadata
from google.pubsub_v1 import types
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from headrace import limits
from headrace.errors import ServiceError, UsageError
from headrace.services import backoff, channels
from headrace.services.channels import Code
from headrace.services.pubsub.replies import Replies
from headrace.services.pubsub.requests import ack_id_groups, publish_requests
from headrace.services.pubsub.wire import UNACKNOWLEDGED_KEY, WAIT_KEY
from headrace.target import Target

T = TypeVar("T")

ACK_DEADLINE_SECONDS = 10
CALL_SECONDS = 30.0
#: A pull that is cut off hides its messages until their leases run out, so a server gets at least this long.
SHORTEST_PULL_SECONDS = 1.0
#: Pub/Sub itself can take seconds to hand over a backlog, which a shorter pull would take for an empty subscription.
SHORTEST_CLOUD_PULL_SECONDS = 15.0
LONGEST_RETENTION = timedelta(days=31)
CLOUD_REQUESTS_IN_FLIGHT = 8
#: A pull asks for no further reply once it has this much.
REPLIES_BYTES = 4_000_000


@dataclass(frozen=True)
class Pulled:
    messages: pa.Table
    ack_ids: list[str]
    #: How many messages are waiting or leased, including these. Only Headrace's local broker reports it.
    unacknowledged: int | None
    #: How long the server took, leaving out any attempts that failed.
    waited_seconds: float


class _Transport:
    """Google's stubs, and two more on the same channel that let us write publishes and read pulls as raw bytes."""

    def __init__(self, address: str | None) -> None:
        if address:
            channel = channels.local_channel(address)
        else:
            channel = PublisherGrpcTransport(credentials=channels.default_credentials()).grpc_channel
        self.publisher = PublisherGrpcTransport(channel=channel)
        self.subscriber = SubscriberGrpcTransport(channel=channel)
        self.publish = channel.unary_unary("/google.pubsub.v1.Publisher/Publish")
        self.pull = channel.unary_unary("/google.pubsub.v1.Subscriber/Pull", types.PullRequest.serialize)
        #: Headrace's own broker ends a pull when asked to, so that none need be cut off.
        self.ends_pulls = bool(address) and not _emulator()


class PubSub:
    """Threads may share it. Every call is retried for as long as the target's patience lasts."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._connection = channels.Connection(target.broker_address, _Transport)

    def publish(self, topic: str, batch: pa.Table) -> None:
        """Send the columns `data` and `attributes`, returning once every message is accepted."""

        def send(unsent: list[bytes], transport: _Transport) -> None:
            calls = [transport.publish.future(request, **_options(topic=topic)) for request in unsent]
            unsent[:] = [request for request, call in zip(unsent, calls, strict=True) if call.exception()]
            for call in calls:
                call.result()

        requests = publish_requests(topic, batch)
        # A local broker gets one request at a time, which keeps a file's order. That order matters to `keep: first`.
        at_once = CLOUD_REQUESTS_IN_FLIGHT if self._in_cloud() else 1
        for start in range(0, len(requests), at_once):
            self._call(f"Publishing to {topic}", "publisher", partial(send, requests[start : start + at_once]))

    def pull(self, subscription: str, timeout_seconds: float, most_replies: int = 1) -> Pulled:
        """Return messages as soon as there are any. If none come, return nothing after at least `timeout_seconds`.

        While its replies are full, Headrace's own broker is asked for up to `most_replies`, to be read in one go.
        """
        request = types.PullRequest(subscription=subscription, max_messages=limits.REQUEST_MESSAGES)
        routing = to_grpc_metadata({"subscription": subscription})
        shortest = SHORTEST_CLOUD_PULL_SECONDS if self._in_cloud() else SHORTEST_PULL_SECONDS

        def pull(transport: _Transport) -> Pulled:
            patient, began = transport.ends_pulls, time.monotonic()
            deadline = timeout_seconds + CALL_SECONDS if patient else max(timeout_seconds, shortest)
            replies, left = Replies(), None
            for wait in [timeout_seconds] + [0] * (most_replies - 1):
                try:
                    reply, call = transport.pull.with_call(request, deadline, [routing, (WAIT_KEY, f"{wait:f}")])
                except grpc.RpcError as error:
                    if not replies.ack_ids and (patient or error.code() != Code.DEADLINE_EXCEEDED):
                        raise
                    break
                left = dict(call.trailing_metadata() or ()).get(UNACKNOWLEDGED_KEY)
                transport.ends_pulls = left is not None
                if replies.add(reply) < limits.REQUEST_MESSAGES or left is None or replies.size > REPLIES_BYTES:
                    break
            waited = time.monotonic() - began
            return Pulled(replies.messages(), replies.ack_ids, None if left is None else int(left), waited)

        return self._call(f"Pulling from {subscription}", "subscriber", pull)

    def acknowledge(self, subscription: str, ack_ids: Sequence[str]) -> None:
        def send(group: Sequence[str], transport: _Transport) -> None:
            request = types.AcknowledgeRequest.pb()(subscription=subscription, ack_ids=group)
            transport.subscriber.acknowledge(
                types.AcknowledgeRequest.wrap(request), **_options(subscription=subscription)
            )

        for group in ack_id_groups(ack_ids):
            self._call(f"Acknowledging on {subscription}", "subscriber", partial(send, group))

    def modify_deadline(
        self, subscription: str, ack_ids: Sequence[str], seconds: int, patience_seconds: float | None = None
    ) -> None:
        """Lease the messages for `seconds` from now; 0 gives them back."""

        def send(group: Sequence[str], transport: _Transport) -> None:
            request = types.ModifyAckDeadlineRequest.pb()(
                subscription=subscription, ack_ids=group, ack_deadline_seconds=seconds
            )
            # An answer that takes longer than a lease is of no use.
            transport.subscriber.modify_ack_deadline(
                types.ModifyAckDeadlineRequest.wrap(request),
                **_options(ACK_DEADLINE_SECONDS, subscription=subscription),
            )

        for group in ack_id_groups(ack_ids):
            self._call(f"Changing leases on {subscription}", "subscriber", partial(send, group), patience_seconds)

    def ensure_topic(self, topic: str, retention_seconds: int | None = None, shared: bool = False) -> None:
        """A `shared` topic may be another team's, which this account can subscribe to but not see."""
        wanted = types.Topic(name=topic)
        if retention_seconds and self._in_cloud():  # Emulators have no retention.
            wanted.message_retention_duration = timedelta(seconds=retention_seconds)

        def ensure(transport: _Transport) -> None:
            stubs = transport.publisher
            try:
                _get_or_create(
                    partial(stubs.get_topic, types.GetTopicRequest(topic=topic), **_options(topic=topic)),
                    partial(stubs.create_topic, wanted, **_options(name=topic)),
                )
            except grpc.RpcError as error:
                if not (shared and error.code() == Code.PERMISSION_DENIED):
                    raise

        self._call(f"Setting up {topic}", "editor", ensure)

    def ensure_subscription(self, subscription: str, topic: str, seekable_seconds: int | None = None) -> None:
        """With `seekable_seconds`, the subscription also keeps acknowledged messages, in case the topic does not."""
        wanted = types.Subscription(name=subscription, topic=topic, ack_deadline_seconds=ACK_DEADLINE_SECONDS)
        if self._in_cloud():
            wanted.expiration_policy = types.ExpirationPolicy()  # With no time to live, it never expires.
            wanted.retain_acked_messages = bool(seekable_seconds)
            wanted.message_retention_duration = timedelta(seconds=seekable_seconds or 0) or LONGEST_RETENTION

        def ensure(transport: _Transport) -> types.Subscription:
            stubs, asked = transport.subscriber, types.GetSubscriptionRequest(subscription=subscription)
            return _get_or_create(
                partial(stubs.get_subscription, asked, **_options(subscription=subscription)),
                partial(stubs.create_subscription, wanted, **_options(name=subscription)),
            )

        found = self._call(f"Setting up {subscription}", "editor", ensure)
        if not _same_topic(found.topic, topic):
            remedy = f"gcloud pubsub subscriptions delete {subscription}" if self._in_cloud() else "with any client"
            raise ServiceError(
                f"{subscription} reads {found.topic}, not {topic}, and a subscription cannot change its topic. Stop "
                f"its producers, consume what it holds, delete it ({remedy}), and run: {self.target.command('up')}"
            )

    def former_topic(self) -> str | None:
        """The topic that a local pipeline's subscription still reads, if its spec now names another."""
        # On Google Cloud a publisher seldom has the right to see the subscription.
        found = self._find(self.target.subscription) if self.target.is_local else Code.NOT_FOUND
        read = None if isinstance(found, Code) else found.topic
        return read if read and not _same_topic(read, self.target.topic) else None

    def require_subscribed(self) -> None:
        """Refuse to publish what the pipeline itself would never receive."""
        if former := self.former_topic():
            raise UsageError(f"{self.target.name} still reads {former}, not {self.target.topic}. Move it: headrace up")

    def delete_subscription(self, subscription: str) -> None:
        def delete(transport: _Transport) -> None:
            request = types.DeleteSubscriptionRequest(subscription=subscription)
            transport.subscriber.delete_subscription(request, **_options(subscription=subscription))

        self._call(f"Deleting {subscription}", "editor", delete)

    def seek(self, subscription: str, time: datetime) -> None:
        """Deliver again what is retained from `time` on, and acknowledge all that is older, whether read or not."""
        request, options = types.SeekRequest(subscription=subscription, time=time), _options(subscription=subscription)
        self._call(f"Seeking {subscription}", "subscriber", lambda stubs: stubs.subscriber.seek(request, **options))

    def seekable(self, subscription: str) -> timedelta | None:
        """How far back a seek can bring acknowledged messages. None if this account cannot see the subscription."""
        found = self._find(subscription)
        if isinstance(found, Code):
            return None
        own = found.message_retention_duration if found.retain_acked_messages else None
        return max(own or timedelta(0), found.topic_message_retention_duration or timedelta(0))

    def exists(self, name: str) -> bool | None:
        """Whether there is such a topic or subscription. None if this account may not know."""
        found = self._find(name)
        return None if found is Code.PERMISSION_DENIED else found is not Code.NOT_FOUND

    def denies(self, name: str, permission: str) -> bool:
        """Whether the service says that this account lacks a permission on a topic or subscription."""
        # This part of Google's client is slow to import.
        from google.cloud.pubsub_v1.types import TestIamPermissionsRequest as Request

        request, options = Request(resource=name, permissions=[permission]), _options(resource=name)
        ask = _or_status(lambda stubs: stubs.subscriber.test_iam_permissions(request, **options), Code.UNIMPLEMENTED)
        reply = self._call(f"Asking for the permissions on {name}", "viewer", ask)
        return not isinstance(reply, Code) and permission not in reply.permissions

    def _find(self, name: str) -> Any:
        """A topic or a subscription, or else the status that says why it cannot be had."""

        def get(stubs: _Transport) -> Any:
            if "/topics/" in name:
                return stubs.publisher.get_topic(types.GetTopicRequest(topic=name), **_options(topic=name))
            request = types.GetSubscriptionRequest(subscription=name)
            return stubs.subscriber.get_subscription(request, **_options(subscription=name))

        return self._call(f"Looking at {name}", "viewer", _or_status(get, Code.PERMISSION_DENIED))

    def _in_cloud(self) -> bool:
        return not self.target.is_local and not _emulator()

    def _call(self, what: str, role: str, call: Callable[[_Transport], T], patience_seconds: float | None = None) -> T:
        fixes = {
            **channels.broker_fixes(self.target.command("up"), self.target.is_local),
            Code.PERMISSION_DENIED: f"Grant this account roles/pubsub.{role}, and see that the Pub/Sub API is enabled.",
        }
        patience = self.target.patience_seconds if patience_seconds is None else patience_seconds
        return backoff.retry(what, lambda: self._connection.attempt(what, call, fixes), patience)


def _same_topic(one: str, other: str) -> bool:
    """A project may be spelled by name or by number, so only the topics' own names are compared."""
    return one.rpartition("/")[2] == other.rpartition("/")[2]


def _emulator() -> bool:
    return bool(os.environ.get("PUBSUB_EMULATOR_HOST"))


def _options(timeout_seconds: float = CALL_SECONDS, **routing: str) -> dict[str, Any]:
    return {"timeout": timeout_seconds, "metadata": [to_grpc_metadata(routing)]}


def _or_status(call: Callable[[_Transport], Any], expected: Code) -> Callable[[_Transport], Any]:
    """The same call, except that it returns the status if that is the expected one or NOT_FOUND."""

    def attempt(transport: _Transport) -> Any:
        try:
            return call(transport)
        except grpc.RpcError as error:
            # A disabled API is refused with the same status as a missing grant, but needs another remedy.
            if error.code() not in (expected, Code.NOT_FOUND) or "has not been used in project" in str(error):
                raise
            return error.code()

    return attempt


def _get_or_create(get: Callable[[], T], create: Callable[[], T]) -> T:
    """This tries `get` first, because an account may be allowed to see what it may not create."""
    for call, expected in (get, Code.NOT_FOUND), (create, Code.ALREADY_EXISTS):
        try:
            return call()
        except grpc.RpcError as error:
            if error.code() != expected:
                raise
    return get()
