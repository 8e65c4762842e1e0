"""What only Google's own Pub/Sub emulator can judge: seeks, topics with schemas, and its own leases under faults."""

import json
import os
import time
from datetime import UTC, datetime, timedelta

import pytest
from google.pubsub_v1 import PublisherClient, SchemaServiceClient
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.schema_service.transports import SchemaServiceGrpcTransport

from headrace import Pipeline, Publisher
from headrace.cli.deploy import deploy
from headrace.consumer.dataflow.recovery import MARGIN, UNREAD_AGE, WATERMARK_AGE
from headrace.services import clients
from headrace.services.channels import local_channel
from headrace.tables import startup
from tests.faults.faults import BY_NAME
from tests.faults.model import FILES, SPEC
from tests.faults.rig import Rig
from tests.faults.trial import Trial
from tests.pubsub.traffic import batch, data_of, drain
from tests.support import brokers
from tests.support.schemas import avro_encoder, avro_schema

pytestmark = pytest.mark.emulator

TOPIC = "projects/shop-project/topics/orders"
FIRST = avro_schema({"id": "string"})
SECOND = avro_schema({"id": "string", "note": "string"}, note="none")


@pytest.fixture
def cloud_broker(monkeypatch):
    with brokers.emulator() as address, local_channel(address) as channel:
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", address)
        yield channel


@pytest.fixture
def topics(cloud_broker):
    return PublisherClient(transport=PublisherGrpcTransport(channel=cloud_broker))


def publish_apart(target, *bodies):
    """Gives a time from just before each was published."""
    times = []
    for body in bodies:
        time.sleep(1.1)  # A seek's time is cut to whole seconds.
        times.append(datetime.now(UTC))
        clients.pubsub(target).publish(target.topic, batch([body]))
    return times


@pytest.mark.parametrize("known", [True, False])
def test_deploy_after_a_cancel_brings_back_what_the_job_held_and_keeps_what_it_had_not_read(
    topics, cloud_project, dataflow, capsys, known
):
    topics.create_topic({"name": TOPIC, "message_retention_duration": timedelta(days=7)})
    path = cloud_project().folder / "pipeline.yaml"
    target = Pipeline(path, "gcp").target
    pubsub = clients.pubsub(target)
    _, unread, held = publish_apart(target, b"archived", b"unread", b"held")
    pulled = pubsub.pull(target.subscription, 5)
    acks = dict(zip(data_of(pulled.messages), pulled.ack_ids, strict=True))
    pubsub.acknowledge(target.subscription, [acks[b"archived"], acks[b"held"]])
    pubsub.modify_deadline(target.subscription, [acks[b"unread"]], 0)

    # The job ends in the future, so that the margin of safety does not take in every message of this short test.
    start, end = unread - timedelta(hours=1), unread + timedelta(minutes=30)
    job = dataflow.add("orders-consume", "CANCELLED", created=start, ended=end)
    if known:
        dataflow.record(WATERMARK_AGE, job, start, end, lambda _: held + MARGIN)
        dataflow.record(UNREAD_AGE, "orders-consumer", start, end, lambda _: unread + MARGIN)

    deploy(spec_path=path, dry_run=True)
    reach = f"{unread:%Y-%m-%d %H:%M:%S} UTC" if known else "the start of its retention"
    assert f"Would seek the subscription back to {reach}" in capsys.readouterr().out
    waiting = pubsub.pull(target.subscription, 5)
    assert data_of(waiting.messages) == [b"unread"]
    pubsub.modify_deadline(target.subscription, waiting.ack_ids, 0)

    deploy(spec_path=path, as_json=True)
    assert json.loads(capsys.readouterr().out)["previous_job_id"] == job
    assert dataflow.states("orders-consume") == ["CANCELLED", "RUNNING"]
    again = drain(target, 2)
    assert set(data_of(again)) == {b"unread", b"held", *([] if known else [b"archived"])}
    # A message that comes again is the same message, which is why it counts once.
    assert all(message in pulled.messages.to_pylist() for message in again.to_pylist())


@pytest.mark.parametrize("has_schema", [True, False])
def test_each_revision_is_read_as_it_was_written(topics, cloud_broker, cloud_project, has_schema):
    schemas = SchemaServiceClient(transport=SchemaServiceGrpcTransport(channel=cloud_broker))
    name, first, second = (
        "projects/shop-project/schemas/order",
        *({"type_": "AVRO", "definition": each} for each in (FIRST, SECOND)),
    )
    old = schemas.create_schema(parent="projects/shop-project", schema_id="order", schema=first).revision_id
    new = schemas.commit_schema(name=name, schema=second | {"name": name}).revision_id
    topics.create_topic(
        {"name": TOPIC} | ({"schema_settings": {"schema": name, "encoding": "BINARY"}} if has_schema else {})
    )

    shop = cloud_project("columns: {id: STRING, note: STRING}\nkey: id")
    shop.write("1.avsc", FIRST), shop.write("2.avsc", SECOND)
    files = json.dumps({"default": "1.avsc", old: "1.avsc", new: "2.avsc"})
    path = shop.folder / "pipeline.yaml"
    shop.write_spec(f"{path.read_text()}message: {{format: avro, schema: {files}}}")
    with Publisher(path, target="gcp") as events:
        events.publish({"id": "a", "note": "the last file listed"})
        events.publish({"id": "b"}, {"googclient_schemarevisionid": old})
    # Another producer's message names no revision. Only a topic with a schema can tell the new one from the default.
    written, foreign = (SECOND, {"id": "c", "note": "foreign"}) if has_schema else (FIRST, {"id": "c"})
    topics.publish(topic=TOPIC, messages=[{"data": avro_encoder(written)(foreign)}])

    pipeline = Pipeline(path, "gcp")
    job, _ = startup.inspect(pipeline.spec, pipeline.target)
    rows = job.decoder.decode(drain(pipeline.target, 3)).rows.select(["id", "note"]).sort_by("id").to_pylist()
    assert rows == [{"id": "a", "note": "the last file listed"}, {"id": "b", "note": None}, {"note": None} | foreign]


def test_faults_lose_and_double_nothing(cloud_broker, tmp_path):
    faults = [
        "kill the consumer before the archive",
        "start or stop a second consumer",
        "kill the consumer after the dead letter",
        "kill the consumer before the acknowledgement",
        "lose appends' replies",
    ]
    with Rig(tmp_path, SPEC, os.environ["PUBSUB_EMULATOR_HOST"], FILES) as rig:
        trial = Trial(rig, seed=1, events=2_000)
        assert trial.run([BY_NAME[name] for name in faults]) == []
    for outcome in "kept", "duplicates", "rejected":
        assert sum(trial.model.counts(day)[outcome] for day in trial.model.days) > 10
