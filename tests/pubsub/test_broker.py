"""The local broker, as Google's own client sees it."""

import queue
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import grpc
import pytest
from google.api_core import exceptions
from google.cloud import pubsub_v1
from google.pubsub_v1 import PublisherClient, types
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport

from headrace.services import channels, clients
from tests.pubsub.traffic import batch, data_of, drain, numbered

PROJECT = "projects/headrace-local"


@pytest.fixture
def publisher(local):
    """The plain client, which sends whatever it is given."""
    return PublisherClient(transport=PublisherGrpcTransport(channel=channels.local_channel(local)))


@pytest.fixture
def subscriber(local, monkeypatch):
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", local)
    with pubsub_v1.SubscriberClient() as client:
        yield client


def test_publish_pull_and_acknowledge(subscriber, target):
    client = pubsub_v1.PublisherClient()
    futures = [client.publish(target.topic, data, kind="test") for data in numbered(250)]
    sent = {future.result(): data for future, data in zip(futures, numbered(250), strict=True)}

    received = subscriber.pull(subscription=target.subscription, max_messages=200).received_messages
    assert len(received) == 200
    received.extend(subscriber.pull(subscription=target.subscription, max_messages=200).received_messages)
    subscriber.acknowledge(subscription=target.subscription, ack_ids=[each.ack_id for each in received])

    assert {each.message.message_id: each.message.data for each in received} == sent
    assert all(each.message.attributes == {"kind": "test"} for each in received)
    assert clients.pubsub(target).pull(target.subscription, 0).unacknowledged == 0


def test_streaming_pull_redelivers_a_nack(subscriber, target):
    done, refused = queue.Queue(), []

    def receive(message):
        if message.data == numbered(1)[0] and not refused:
            refused.append(message)
            message.nack()
        else:
            message.ack()
            done.put(message.data)

    clients.pubsub(target).publish(target.topic, batch(numbered(200)))
    streaming = subscriber.subscribe(target.subscription, receive, pubsub_v1.types.FlowControl(max_messages=100))
    try:
        clients.pubsub(target).publish(target.topic, batch(numbered(100, start=200)))
        assert sorted(done.get(timeout=30) for _ in range(300)) == numbered(300)
        assert refused
    finally:
        streaming.cancel()
        streaming.result()


def test_a_stream_holds_no_more_than_it_asked_for_and_takes_acknowledgements(subscriber, target):
    clients.pubsub(target).publish(target.topic, batch(numbered(10)))
    requests = queue.Queue()
    requests.put(
        types.StreamingPullRequest(
            subscription=target.subscription, stream_ack_deadline_seconds=60, max_outstanding_messages=4
        )
    )
    replies = subscriber.transport.streaming_pull(iter(requests.get, None))
    first = next(replies).received_messages
    requests.put(types.StreamingPullRequest(ack_ids=[first[1].ack_id]))
    second = next(replies).received_messages
    requests.put(types.StreamingPullRequest(ack_ids=["nonsense"]))

    with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
        next(replies)
    requests.put(None)
    assert [each.message.data for each in [*first, *second]] == numbered(5)
    assert data_of(drain(target)) == numbered(5, start=5)


def test_large_messages_come_in_replies_that_the_stock_client_takes(subscriber, target):
    data = numbered(3, size=1_900_000)
    clients.pubsub(target).publish(target.topic, batch(data))
    replies = [subscriber.pull(subscription=target.subscription, max_messages=10) for _ in range(2)]
    assert [each.message.data for reply in replies for each in reply.received_messages] == data


def test_a_lease_that_runs_out_wakes_a_waiting_pull(local, target):
    pubsub = clients.pubsub(target)
    pubsub.publish(target.topic, batch(numbered(5)))
    first = pubsub.pull(target.subscription, 5)
    pubsub.acknowledge(target.subscription, first.ack_ids[2:3])
    pubsub.modify_deadline(target.subscription, first.ack_ids[1:4], 1)

    again = pubsub.pull(target.subscription, 8)

    assert again.messages == first.messages.take([1, 3])
    assert again.unacknowledged == 4


def test_a_publish_wakes_a_waiting_pull_but_not_an_abandoned_one(subscriber, target):
    request = types.PullRequest(subscription=target.subscription, max_messages=10)
    abandoned = subscriber.transport.pull.future(request)
    time.sleep(0.3)
    abandoned.cancel()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(clients.pubsub(target).pull, target.subscription, 8)
        time.sleep(0.3)
        clients.pubsub(target).publish(target.topic, batch([b"wanted"]))
        assert data_of(waiting.result().messages) == [b"wanted"]


def test_each_subscription_gets_what_was_published_after_it_was_made(publisher, subscriber, target):
    late = f"{PROJECT}/subscriptions/late"
    clients.pubsub(target).publish(target.topic, batch([b"early"]))
    subscriber.create_subscription(name=late, topic=target.topic)
    clients.pubsub(target).publish(target.topic, batch([b"both"]))
    publisher.delete_topic(topic=target.topic)
    publisher.create_topic(name=target.topic)
    clients.pubsub(target).publish(target.topic, batch([b"neither"]))

    assert data_of(drain(target)) == [b"early", b"both"]
    assert data_of(drain(target, subscription=late)) == [b"both"]
    assert subscriber.get_subscription(subscription=late).topic == "_deleted-topic_"


def test_listing_and_deleting(publisher, subscriber, target):
    names = [f"{PROJECT}/topics/topic-{number}" for number in range(5)]
    for name in [*names, "projects/other/topics/topic-0"]:
        publisher.create_topic(name=name)
    publisher.delete_topic(topic=names.pop())

    assert [topic.name for topic in publisher.list_topics({"project": PROJECT, "page_size": 2})] == [
        target.topic,
        *names,
    ]
    assert list(publisher.list_topic_subscriptions(topic=target.topic)) == [target.subscription]
    assert [each.topic for each in subscriber.list_subscriptions(project=PROJECT)] == [target.topic]
    subscriber.delete_subscription(subscription=target.subscription)
    with pytest.raises(exceptions.NotFound):
        subscriber.pull(subscription=target.subscription, max_messages=1)


def test_the_broker_alone_sets_id_and_time(publisher, target):
    forged = {"data": b"x", "message_id": "forged", "publish_time": datetime(2000, 1, 1, tzinfo=UTC)}
    ids = publisher.publish(topic=target.topic, messages=[forged, {"data": b"y"}]).message_ids
    found = drain(target)
    assert found["message_id"].to_pylist() == ids
    assert found["publish_time"][0].as_py().year > 2000


def test_a_publish_that_pubsub_would_refuse_stores_nothing(publisher, target):
    good = {"data": b"good"}
    for refused in (
        [],
        [good] * 1_001,
        [good, {"data": b""}],
        [good, {"data": b"x" * 10_000_000}],
        [good, {"attributes": {"Goog-x": "1"}}],
        [good, {"attributes": {"k" * 257: "1"}}],
        [good, {"attributes": {"k": "é" * 513}}],
        [good, {"attributes": dict.fromkeys(map(str, range(101)), "")}],
    ):
        with pytest.raises(exceptions.InvalidArgument):
            publisher.publish(topic=target.topic, messages=refused)
    assert len(drain(target)) == 0


def test_other_refusals(publisher, subscriber, target):
    for name in "ab", "1abc", "google", "a/../b", "a b c", "a" * 256:
        with pytest.raises(exceptions.InvalidArgument):
            publisher.create_topic(name=f"{PROJECT}/topics/{name}")
    with pytest.raises(exceptions.AlreadyExists):
        publisher.create_topic(name=target.topic)

    wanted = {"name": f"{PROJECT}/subscriptions/new", "topic": target.topic}
    for change, refusal in (
        ({"topic": f"{PROJECT}/topics/absent"}, exceptions.NotFound),
        ({"ack_deadline_seconds": 601}, exceptions.InvalidArgument),
        ({"filter": "attributes:kind"}, exceptions.MethodNotImplemented),
    ):
        with pytest.raises(refusal):
            subscriber.create_subscription(wanted | change)

    for ack_ids in [], ["x"], ["-1"], ["9" * 30], ["1" * 16] * 30_000:
        with pytest.raises(exceptions.InvalidArgument):
            subscriber.acknowledge(subscription=target.subscription, ack_ids=ack_ids)
