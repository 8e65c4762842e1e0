import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest

from headrace import Publisher, messages
from headrace.errors import ServiceError, UsageError
from headrace.services import clients
from tests.pubsub.host import running
from tests.pubsub.traffic import data_of, drain, numbered


def test_values_are_sent_exactly(local, target, spec_path):
    event = {
        "price": Decimal("12345678901234567890.123456789"),
        "at": datetime(2024, 1, 15, 10, 0, 0, 5, UTC),
        "nested": [{"day": date(2024, 2, 29), "raw": b"\xff\x00"}],
        "numbers": (2**63 - 1, np.int64(3), np.float64(0.1), True, None),
    }
    with Publisher(spec_path) as events:
        events.publish(event, {"source": "café"})
        events.publish("é")
        events.publish(b"\xff")

    found = drain(target)
    assert json.loads(data_of(found)[0], parse_float=Decimal) == {
        "price": event["price"],
        "at": "2024-01-15T10:00:00.000005+00:00",
        "nested": [{"day": "2024-02-29", "raw": "/wA="}],
        "numbers": [2**63 - 1, 3, Decimal("0.1"), True, None],
    }
    assert data_of(found)[1:] == ["é".encode(), b"\xff"]
    assert found["attributes"].to_pylist() == ['{"source": "café"}', None, None]


def test_a_bad_event_is_refused_alone(local, target, spec_path):
    circular = {}
    circular["self"] = circular
    with Publisher(spec_path) as events:
        for event, attributes, complaint in (
            ({"fare": float("nan")}, None, "'fare' is nan"),
            ({"a": [{"fare": Decimal("Infinity")}]}, None, "'fare' is Infinity"),
            ({"fare": np.float32("nan")}, None, "'fare' is nan"),
            ({"tags": {1}}, None, "'tags' is of type set"),
            ({"text": "\ud800"}, None, "UTF-8"),
            (circular, None, "contains itself"),
            ([{"id": 1}], None, "one at a time"),
            (b"", None, "empty"),
            (bytes(10_000_000), None, "the limit is"),
            (b"x", {"count": 1}, "must be str"),
            (b"x", {"text": "\ud800"}, "UTF-8"),
            (b"x", {"goog": "x"}, "reserved"),
        ):
            with pytest.raises(UsageError, match=complaint):
                events.publish(event, attributes)
        events.publish(b"good")

    assert data_of(drain(target)) == [b"good"]
    with pytest.raises(UsageError, match="closed"):
        events.publish(b"late")


def test_a_lone_event_is_sent_without_a_flush(local, target, spec_path):
    with Publisher(spec_path) as events:
        events.publish(b"alone")
        assert data_of(clients.pubsub(target).pull(target.subscription, 15).messages) == [b"alone"]


def test_threads_share_a_publisher_and_keep_their_own_order(local, target, spec_path, monkeypatch):
    monkeypatch.setattr(messages, "BATCH_MESSAGES", 500)
    shares = [numbered(2_000, start=2_000 * thread) for thread in range(4)]
    with Publisher(spec_path) as events, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda share: [events.publish(data) for data in share], shares))

    found = data_of(drain(target))
    assert events.published == len(found) == 8_000
    assert [[data for data in found if share[0] <= data <= share[-1]] for share in shares] == shares


def test_an_outage_holds_the_caller_back_and_loses_nothing(host, target, spec_path, monkeypatch):
    monkeypatch.setattr(messages, "BATCH_MESSAGES", 100)
    taken, full = [], threading.Event()

    def publish_all():
        for data in numbered(1_000):
            events.publish(data)
            taken.append(data)
            if len(taken) == 100:
                full.set()

    with Publisher(spec_path) as events, ThreadPoolExecutor() as pool:
        host.kill()
        publishing = pool.submit(publish_all)
        assert full.wait(30)
        with pytest.raises(TimeoutError):
            publishing.result(0.3)
        assert len(taken) == 100
        host.start()
        publishing.result()

    assert data_of(drain(target)) == numbered(1_000)


def test_leaving_the_block_raises_and_the_events_can_still_be_sent(target, spec_path):
    with pytest.raises(ServiceError, match=r"headrace up\n1 event is not confirmed"), Publisher(spec_path) as events:
        events.publish(b"kept")

    with running(target.home):
        clients.pubsub(target).ensure_topic(target.topic)
        clients.pubsub(target).ensure_subscription(target.subscription, target.topic)
        events.flush()
        assert data_of(drain(target)) == [b"kept"]


def test_a_program_that_forgets_to_flush_still_sends(local, target, spec_path):
    program = "from headrace import Publisher; Publisher().publish('last words')"
    subprocess.run([sys.executable, "-c", program], cwd=spec_path.parent, check=True)
    assert data_of(drain(target)) == [b"last words"]
