import json
from contextlib import ExitStack
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from headrace.archive.catalog import Catalog
from headrace.archive.epoch import Archive
from headrace.cli.dead_letters import app
from headrace.messages import SCHEMA
from headrace.replay.holds import moves
from headrace.services import clients
from headrace.services.dead_letters import reading, send
from headrace.spec import load_spec
from headrace.tables import startup
from headrace.target import Target
from tests.pubsub.host import running
from tests.support.brokers import pstest


class Office:
    """A pipeline's topics, with no warehouse and no consumer."""

    day = date(2024, 3, 1)
    time = datetime(2024, 3, 1, 12, 0, 0, 123456, UTC)

    def __init__(self, folder):
        self.spec_path = folder / "pipeline.yaml"
        self.spec_path.write_text("name: notes\ncolumns: {id: STRING}")
        self.target = Target.of(load_spec(self.spec_path))

    def messages(self, data, attributes=None, first_id=0):
        ids = [str(first_id + n) for n in range(len(data))]
        columns = [
            data,
            [attributes and json.dumps(attributes, ensure_ascii=False, sort_keys=True)] * len(data),
            ids,
            [self.time] * len(data),
        ]
        return pa.table(columns, schema=SCHEMA)

    def archive(self, messages):
        """Files the messages as undated, under a time rule that is no longer the current one."""
        store, count = clients.store(self.target), len(messages)
        Catalog().change(store, rules=["new", "old"])
        Archive(store, "e1", "old").write(messages, pa.repeat(self.day, count), np.zeros(count, bool))

    def reject(self, messages, reason):
        send(self.target, messages, pa.repeat(reason, len(messages)), pa.repeat(self.day, len(messages)))

    def take(self, subscription):
        pulled = clients.pubsub(self.target).pull(subscription, 0.2)
        clients.pubsub(self.target).acknowledge(subscription, pulled.ack_ids)
        return pulled.messages

    def run(self, *arguments):
        return CliRunner().invoke(app, [*arguments, "--spec", str(self.spec_path)], catch_exceptions=False)

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)


@pytest.fixture
def office(request, tmp_path, monkeypatch):
    """On the local broker, unless the test asks for "pstest"."""
    office = Office(tmp_path)
    target = office.target
    monkeypatch.setattr(reading, "PULL_SECONDS", 0.1)
    # A redrive first asks the warehouse and the archive whether events have changed day. These tests have no warehouse.
    monkeypatch.setattr(startup, "inspect", lambda *_: (None, None))
    monkeypatch.setattr(moves, "refuse_any", lambda _: None)
    with ExitStack() as stack:
        if getattr(request, "param", None) == "pstest":
            monkeypatch.setenv("PUBSUB_EMULATOR_HOST", stack.enter_context(pstest()))
            monkeypatch.setattr(reading, "IDLE_SECONDS", 0.9)
        else:
            target.home.mkdir()
            stack.enter_context(running(target.home))
        for topic, subscription in [
            (target.topic, target.subscription),
            (target.dead_letter_topic, target.dead_letter_subscription),
        ]:
            clients.pubsub(target).ensure_topic(topic)
            clients.pubsub(target).ensure_subscription(subscription, topic)
        yield office
