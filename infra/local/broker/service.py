"""Pub/Sub's gRPC methods. A waiting pull and an open stream each take one of the server's threads."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.pubsub_v1 import types
from grpc import ServicerContext

from headrace import limits
from headrace.errors import ServiceError
from headrace.infra.local.broker import rules
from headrace.infra.local.broker.catalog import Catalog
from headrace.infra.local.broker.rules import Refusal
from headrace.infra.local.broker.streaming_pull import StreamingPull
from headrace.infra.local.broker.topics import Puller
from headrace.services import backlog
from headrace.services.channels import Code
from headrace.services.pubsub.wire import UNACKNOWLEDGED_KEY, WAIT_KEY

LONGEST_WAIT_SECONDS = 20.0
#: A pull is answered this long before its deadline, so that nothing is leased to a caller who has given up.
REPLY_MARGIN_SECONDS = 0.25
PAGE_SIZE = 100


class Broker:
    def __init__(self, folder: Path) -> None:
        self._catalog = Catalog(folder)

    def add_to(self, server: grpc.Server) -> None:
        """The server needs `headrace.services.channels.LARGE_MESSAGES` among its options."""
        catalog = self._catalog
        publisher = {
            "CreateTopic": _unary(types.Topic, self._create_topic),
            "GetTopic": _unary(types.GetTopicRequest, lambda request, _: catalog.topic(request.topic).config),
            "ListTopics": _unary(types.ListTopicsRequest, self._list_topics),
            "ListTopicSubscriptions": _unary(types.ListTopicSubscriptionsRequest, self._list_topic_subscriptions),
            "DeleteTopic": _unary(types.DeleteTopicRequest, lambda request, _: catalog.delete_topic(request.topic)),
            "Publish": grpc.unary_unary_rpc_method_handler(self._publish),
        }
        subscriber = {
            "CreateSubscription": _unary(types.Subscription, self._create_subscription),
            "GetSubscription": _unary(
                types.GetSubscriptionRequest, lambda request, _: catalog.subscription(request.subscription).config
            ),
            "ListSubscriptions": _unary(types.ListSubscriptionsRequest, self._list_subscriptions),
            "DeleteSubscription": _unary(
                types.DeleteSubscriptionRequest, lambda request, _: catalog.delete_subscription(request.subscription)
            ),
            "Pull": _unary(types.PullRequest, self._pull),
            "Acknowledge": _unary(types.AcknowledgeRequest, self._acknowledge),
            "ModifyAckDeadline": _unary(types.ModifyAckDeadlineRequest, self._modify_deadline),
            "StreamingPull": grpc.stream_stream_rpc_method_handler(
                self._streaming_pull, types.StreamingPullRequest.pb().FromString
            ),
        }
        server.add_generic_rpc_handlers(
            [
                grpc.method_handlers_generic_handler("google.pubsub.v1.Publisher", publisher),
                grpc.method_handlers_generic_handler("google.pubsub.v1.Subscriber", subscriber),
                grpc.method_handlers_generic_handler(
                    backlog.SERVICE, {backlog.METHOD: grpc.unary_unary_rpc_method_handler(self._backlog)}
                ),
            ]
        )

    def rewrite_files(self) -> None:
        self._catalog.rewrite_files()

    def close(self) -> None:
        """This ends the pulls that are waiting, so call it before waiting for the server to stop."""
        self._catalog.close()

    def _create_topic(self, config: Any, _: ServicerContext) -> Any:
        rules.check_supported(config)
        self._catalog.create_topic(config)
        return config

    def _create_subscription(self, config: Any, _: ServicerContext) -> Any:
        config.ack_deadline_seconds = config.ack_deadline_seconds or rules.SHORTEST_ACK_DEADLINE_SECONDS
        rules.check_deadline(config.ack_deadline_seconds)
        rules.check_supported(config)
        self._catalog.create_subscription(config)
        return config

    def _list_topics(self, request: Any, _: ServicerContext) -> Any:
        page, token = _page(self._catalog.topics(), request, f"{request.project}/")
        return types.ListTopicsResponse.pb()(topics=page, next_page_token=token)

    def _list_subscriptions(self, request: Any, _: ServicerContext) -> Any:
        page, token = _page(self._catalog.subscriptions(), request, f"{request.project}/")
        return types.ListSubscriptionsResponse.pb()(subscriptions=page, next_page_token=token)

    def _list_topic_subscriptions(self, request: Any, _: ServicerContext) -> Any:
        page, token = _page(self._catalog.topic(request.topic).subscriptions, request)
        names = [config.name for config in page]
        return types.ListTopicSubscriptionsResponse.pb()(subscriptions=names, next_page_token=token)

    def _publish(self, request: bytes, context: ServicerContext) -> bytes:
        with _statuses(context):
            rules.check_size(len(request), limits.REQUEST_BYTES)
            topic, bodies = rules.read_publish(request)
            return types.PublishResponse.pb()(
                message_ids=self._catalog.topic(topic).publish(bodies)
            ).SerializeToString()

    def _pull(self, request: Any, context: ServicerContext) -> bytes:
        subscription = self._catalog.subscription(request.subscription)
        rules.require(request.max_messages > 0, "max_messages must be positive.")
        context.add_callback(subscription.topic.wake)
        puller = Puller(context.is_active, subscription.config.ack_deadline_seconds, request.max_messages)
        reply = subscription.pull(puller, 0 if request.return_immediately else _wait_seconds(context))
        if not context.is_active():
            subscription.modify_deadline(puller.held, 0)
        context.set_trailing_metadata([(UNACKNOWLEDGED_KEY, str(subscription.unacknowledged()))])
        return reply

    def _backlog(self, name: bytes, context: ServicerContext) -> bytes:
        with _statuses(context):
            return json.dumps(vars(self._catalog.subscription(name.decode(errors="replace")).backlog())).encode()

    def _acknowledge(self, request: Any, _: ServicerContext) -> None:
        self._catalog.subscription(request.subscription).acknowledge(rules.ack_ranges(request.ack_ids))

    def _modify_deadline(self, request: Any, _: ServicerContext) -> None:
        subscription = self._catalog.subscription(request.subscription)
        rules.check_deadline(request.ack_deadline_seconds, shortest=0)
        subscription.modify_deadline(rules.ack_ranges(request.ack_ids), request.ack_deadline_seconds)

    def _streaming_pull(self, requests: Iterator[Any], context: ServicerContext) -> Iterator[bytes]:
        with _statuses(context):
            first = next(requests, None)
            if first is not None:
                stream = StreamingPull(self._catalog.subscription(first.subscription), first, context)
                yield from stream.replies(requests)


def _unary(request_type: Any, method: Callable[[Any, ServicerContext], Any]) -> grpc.RpcMethodHandler:
    """`method` returns a protobuf message, one already serialised, or None for Empty."""

    def handle(request: bytes, context: ServicerContext) -> bytes:
        with _statuses(context):
            rules.check_size(len(request), limits.ACK_REQUEST_BYTES)
            reply = method(request_type.pb().FromString(request), context)
            return reply if isinstance(reply, bytes) else b"" if reply is None else reply.SerializeToString()

    return grpc.unary_unary_rpc_method_handler(handle)


@contextmanager
def _statuses(context: ServicerContext) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        context.abort(refusal.code, str(refusal))
    except DecodeError:
        context.abort(Code.INVALID_ARGUMENT, "The request is not valid protobuf.")
    except ServiceError as error:
        context.abort(Code.DATA_LOSS, str(error))
    except OSError as error:
        context.abort(Code.RESOURCE_EXHAUSTED, f"The local broker cannot use its disk: {error}")


def _wait_seconds(context: ServicerContext) -> float:
    remaining = context.time_remaining()
    wait = min(LONGEST_WAIT_SECONDS, math.inf if remaining is None else remaining - REPLY_MARGIN_SECONDS)
    with suppress(KeyError, ValueError):
        wait = min(wait, float(dict(context.invocation_metadata())[WAIT_KEY]))
    return wait


def _page(found: list[Any], request: Any, prefix: str = "") -> tuple[list[Any], str]:
    """One page of settings in order of name, and the token for the next page, which is the last name on this one."""
    configs = sorted((each.config for each in found), key=lambda config: config.name)
    rest = [config for config in configs if config.name.startswith(prefix) and config.name > request.page_token]
    page = rest[: request.page_size if request.page_size > 0 else PAGE_SIZE]
    return page, page[-1].name if len(page) < len(rest) else ""
