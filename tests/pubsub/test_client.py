import dataclasses
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import google.auth
import grpc
import pytest
from google.pubsub_v1 import types
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace import limits, messages
from headrace.errors import ServiceError, UsageError
from headrace.services import backoff, channels, clients
from headrace.services.pubsub import Leases, PubSub, client, fits, leases
from headrace.services.pubsub.replies import Replies
from headrace.services.pubsub.requests import ack_id_groups, publish_requests
from tests.pubsub.host import running
from tests.pubsub.traffic import batch, data_of, drain, numbered

TOPIC = "projects/p/topics/events"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ATTRIBUTES = st.dictionaries(st.sampled_from(["a", "é", "topic"]), st.text(max_size=5), max_size=3)


def test_messages_come_back_as_they_were_sent(anywhere):
    data = [*numbered(2_500), b"", b"\xff\x00", b"x" * 5_000_000]
    attributes = [None] * 2_500 + [{"only": "attributes"}, {"é": "ü", "empty": ""}, None]
    before = datetime.now(UTC) - timedelta(seconds=5)

    clients.pubsub(anywhere).publish(anywhere.topic, batch(data, attributes))
    found = drain(anywhere, len(data))

    assert found.schema == messages.SCHEMA
    assert {row["data"]: json.loads(row["attributes"] or "null") for row in found.to_pylist()} == dict(
        zip(data, attributes, strict=True)
    )
    assert len(set(found["message_id"].to_pylist())) == len(data)
    assert all(before < stamp < before + timedelta(minutes=5) for stamp in found["publish_time"].to_pylist())


def test_one_pull_can_take_several_full_replies_and_waits_for_none_of_the_later(project):
    p = project("name: events\ncolumns: {id: STRING}")
    p.publish(data := numbered(3_000))
    first, rest = (clients.pubsub(p.target).pull(p.target.subscription, 3_600, 2) for _ in range(2))
    assert [data_of(first.messages), data_of(rest.messages)] == [data[:2_000], data[2_000:]]
    assert len({*first.ack_ids, *rest.ack_ids}) == 3_000


def test_leaving_leases_gives_back_what_was_not_acknowledged(anywhere):
    pubsub, subscription = clients.pubsub(anywhere), anywhere.subscription
    with Leases(pubsub, subscription) as held:
        tokens = []
        for data in b"done", b"unfinished":
            pubsub.publish(anywhere.topic, batch([data]))
            tokens.append(held.hold(pubsub.pull(subscription, 10).ack_ids))
        held.acknowledge(tokens[0])

    assert data_of(pubsub.pull(subscription, 5).messages) == [b"unfinished"]


def test_setting_up_again_keeps_the_backlog_and_reports_a_wrong_topic(anywhere):
    pubsub = clients.pubsub(anywhere)
    pubsub.publish(anywhere.topic, batch([b"kept"]))
    pubsub.ensure_topic(anywhere.topic)
    pubsub.ensure_subscription(anywhere.subscription, anywhere.topic)

    assert data_of(drain(anywhere, 1)) == [b"kept"]
    with pytest.raises(ServiceError, match="cannot change its topic"):
        pubsub.ensure_subscription(anywhere.subscription, anywhere.dead_letter_topic)
    with pytest.raises(ServiceError, match=r"NOT_FOUND.*headrace up"):
        pubsub.publish(anywhere.dead_letter_topic, batch([b"lost"]))


def test_held_leases_are_extended(local, target, monkeypatch):
    monkeypatch.setattr(leases, "EXTEND_EVERY_SECONDS", 0.05)
    clients.pubsub(target).publish(target.topic, batch([b"slow"]))
    ack_ids = clients.pubsub(target).pull(target.subscription, 5).ack_ids
    clients.pubsub(target).modify_deadline(target.subscription, ack_ids, 1)

    with Leases(clients.pubsub(target), target.subscription) as held:
        held.hold(ack_ids)
        again = clients.pubsub(target).pull(target.subscription, 1.5)

    assert (again.ack_ids, again.unacknowledged) == ([], 1)


def test_an_outage_does_not_hold_up_leaving_leases(target, caplog):
    patient = PubSub(dataclasses.replace(target, patience_seconds=backoff.FOREVER))
    with Leases(patient, target.subscription) as held:
        held.hold(["1"])
    assert "1 messages will come again" in caplog.text


def test_the_largest_message_that_fits_is_accepted(local, target):
    size = next(size for size in range(limits.REQUEST_BYTES, 0, -1) if fits(bytes(size), {"a": "b"}, target.topic))
    largest = batch([b"x" * size], [{"a": "b"}])
    assert [len(request) for request in publish_requests(target.topic, largest)] == [limits.REQUEST_BYTES]

    clients.pubsub(target).publish(target.topic, largest)
    assert data_of(drain(target)) == data_of(largest)


@pytest.mark.parametrize(
    ("size", "attributes", "complaint"),
    [
        (0, {}, "empty"),
        (limits.REQUEST_BYTES - 10, {}, "the limit is 10,000,000"),
        (1, {"GOOGle": "x"}, "reserved"),
        (1, {"k": "é" * 513}, "1,024 bytes"),
        (1, {"k" * 257: "x"}, "256 bytes"),
        (1, dict.fromkeys(map(str, range(101)), "x"), "101 attributes"),
    ],
)
def test_one_unfit_message_refuses_its_batch(size, attributes, complaint):
    assert not fits(bytes(size), attributes, TOPIC)
    with pytest.raises(UsageError, match=complaint) as raised:
        publish_requests(TOPIC, batch([b"good", bytes(size)], [None, attributes]))
    assert raised.value.row == 1


def test_long_ack_ids_are_split_within_the_limit():
    ack_ids = [f"{number:0200d}" for number in range(6_000)]
    groups = list(ack_id_groups(ack_ids))
    assert [ack_id for group in groups for ack_id in group] == ack_ids
    for group in groups:
        request = types.ModifyAckDeadlineRequest.pb()(subscription="s" * 400, ack_ids=group, ack_deadline_seconds=600)
        assert request.ByteSize() <= limits.ACK_REQUEST_BYTES


@settings(max_examples=50)
@given(st.lists(st.tuples(st.binary(max_size=3), ATTRIBUTES, st.integers(0, 2), st.sampled_from([0, 999, 5_000]))))
def test_a_reply_reads_the_same_whichever_fields_it_leaves_out(sent):
    reply, expected = types.PullResponse.pb()(), []
    for number, (data, attributes, seconds, nanos) in enumerate(sent):
        stamp = {"seconds": seconds, "nanos": nanos}
        message = {"data": data, "attributes": attributes, "message_id": f"m{number}", "publish_time": stamp}
        reply.received_messages.add(ack_id=f"a{number}", message=message, delivery_attempt=number)
        expected.append((data, attributes, f"m{number}", EPOCH + timedelta(0, seconds, nanos // 1000)))

    replies = Replies(reply.SerializeToString())
    table, ack_ids = replies.messages(), replies.ack_ids

    rows = [tuple(row.values()) for row in table.to_pylist()]
    assert [(data, json.loads(text or "{}"), *rest) for data, text, *rest in rows] == expected
    assert ack_ids == [f"a{number}" for number in range(len(sent))]


def test_stopped_services_fail_at_once(target, monkeypatch):
    retries = []
    monkeypatch.setattr(backoff, "listeners", [retries.append])
    with pytest.raises(ServiceError, match=r"not running.*headrace up"):
        clients.pubsub(target).publish(target.topic, batch([b"x"]))
    with running(target.home):
        pass
    with pytest.raises(ServiceError, match=r"not running.*headrace up"):
        clients.pubsub(target).publish(target.topic, batch([b"x"]))
    assert retries == []


def test_a_working_client_follows_a_restart_to_another_port(target, monkeypatch):
    with running(target.home):
        clients.pubsub(target).ensure_topic(target.topic)
        clients.pubsub(target).ensure_subscription(target.subscription, target.topic)
    (target.home / "services.json").unlink()
    retrying = threading.Event()
    monkeypatch.setattr(backoff, "listeners", [lambda _: retrying.set()])

    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(clients.pubsub(target).publish, target.topic, batch([b"patient"]))
        assert retrying.wait(30)
        with running(target.home):
            publishing.result()
            assert data_of(drain(target)) == [b"patient"]


class Scripted(grpc.GenericRpcHandler):
    """Stands for Pub/Sub itself: records each call, and lets `answer` abort it."""

    def __init__(self):
        self.calls = []
        self.answer = lambda method, request, context: b""

    def service(self, details):
        def handle(request, context):
            method = details.method.rpartition("/")[2]
            reply = self.answer(method, request, context)
            self.calls.append((method, request, dict(details.invocation_metadata)["x-goog-request-params"]))
            return reply

        return grpc.unary_unary_rpc_method_handler(handle)


@pytest.fixture
def cloud(target, monkeypatch):
    """A client that takes itself to be on Google Cloud, and the loopback server that it reaches instead."""
    scripted = Scripted()
    server = grpc.server(ThreadPoolExecutor(8), [scripted])
    channel = channels.local_channel(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    server.start()
    monkeypatch.setattr(channels, "default_credentials", google.auth.credentials.AnonymousCredentials)
    monkeypatch.setattr(client.PublisherGrpcTransport, "create_channel", lambda *_, **__: channel)
    yield PubSub(dataclasses.replace(target, home=None)), scripted
    server.stop(None)


def test_only_the_failed_request_of_several_is_sent_again(cloud):
    pubsub, server = cloud
    failures = [grpc.StatusCode.UNAVAILABLE]

    def answer(method, request, context):
        if b"0000002500" in request and failures:
            context.abort(failures.pop(), "busy")
        return b""

    server.answer = answer
    pubsub.publish(TOPIC, batch(numbered(10_500)))

    requests = [types.PublishRequest.pb().FromString(request) for _, request, _ in server.calls]
    assert not failures
    assert sorted(message.data for request in requests for message in request.messages) == numbered(10_500)
    assert {routing for *_, routing in server.calls} == {f"topic={TOPIC}"}


def test_on_google_cloud_topics_retain_and_subscriptions_never_expire(cloud):
    pubsub, server = cloud
    server.answer = lambda method, request, context: (
        context.abort(grpc.StatusCode.NOT_FOUND, "none") if method.startswith("Get") else request
    )
    pubsub.ensure_topic(TOPIC, 3600)
    pubsub.ensure_subscription("projects/p/subscriptions/all", TOPIC)

    topic = types.Topic.pb().FromString(server.calls[0][1])
    subscription = types.Subscription.pb().FromString(server.calls[1][1])
    assert topic.message_retention_duration.seconds == 3600
    assert subscription.HasField("expiration_policy") and not subscription.expiration_policy.HasField("ttl")
    assert [routing for *_, routing in server.calls] == [f"name={TOPIC}", "name=projects/p/subscriptions/all"]


@pytest.mark.parametrize(("seekable", "kept"), [(None, (False, 31 * 86_400)), (3600, (True, 3600))])
def test_on_google_cloud_a_subscription_keeps_messages_as_terraforms_does(cloud, seekable, kept):
    pubsub, server = cloud
    server.answer = lambda method, request, context: (
        context.abort(grpc.StatusCode.NOT_FOUND, "none") if method.startswith("Get") else request
    )
    pubsub.ensure_subscription("projects/p/subscriptions/all", TOPIC, seekable)
    made = types.Subscription.pb().FromString(server.calls[0][1])
    assert (made.retain_acked_messages, made.message_retention_duration.seconds) == kept


def test_a_backlog_that_is_slow_to_come_is_not_taken_for_an_empty_subscription(cloud):
    pubsub, server = cloud
    reply = types.PullResponse(received_messages=[{"ack_id": "1", "message": {"data": b"slow"}}])
    server.answer = lambda *_: time.sleep(client.SHORTEST_PULL_SECONDS + 0.2) or types.PullResponse.serialize(reply)
    assert data_of(pubsub.pull("projects/p/subscriptions/all", 0.1).messages) == [b"slow"]


def test_a_server_that_holds_a_pull_past_its_deadline_gives_an_empty_result(cloud, monkeypatch):
    pubsub, server = cloud
    monkeypatch.setattr(client, "SHORTEST_CLOUD_PULL_SECONDS", 0.3)
    server.answer = lambda *_: time.sleep(0.8) or b""
    pulled = pubsub.pull("projects/p/subscriptions/all", 0.1)
    assert (len(pulled.messages), pulled.ack_ids, pulled.unacknowledged) == (0, [], None)
    assert pulled.waited_seconds > 0.2


@pytest.mark.parametrize(
    ("code", "details", "fix"),
    [
        ("PERMISSION_DENIED", "User not authorized", "roles/pubsub.publisher"),
        ("NOT_FOUND", "Resource not found", "headrace up --target gcp"),
        ("UNAVAILABLE", "Getting metadata from plugin failed: invalid_grant", "gcloud auth application-default login"),
    ],
)
def test_a_refusal_names_its_fix(cloud, code, details, fix):
    pubsub, server = cloud
    server.answer = lambda method, request, context: context.abort(grpc.StatusCode[code], details)
    with pytest.raises(ServiceError, match=fix) as raised:
        pubsub.publish(TOPIC, batch([b"x"]))
    assert not raised.value.transient


def test_missing_credentials_name_their_fix(target, monkeypatch):
    def none_found(**_):
        raise google.auth.exceptions.DefaultCredentialsError("none")

    monkeypatch.setattr(google.auth, "default", none_found)
    with pytest.raises(ServiceError, match="gcloud auth application-default login"):
        PubSub(dataclasses.replace(target, home=None)).publish(TOPIC, batch([b"x"]))
