import json
import os
import uuid
from dataclasses import replace

import pytest

from headrace import Pipeline
from headrace.infra.local.server import serving
from headrace.services.endpoints import Endpoints
from tests.support.bigquery import FakeBigQuery
from tests.support.dataflow import FakeDataflow
from tests.support.pubsub import GuardedPubSub
from tests.support.storage import FakeStorage

BUCKET = "shop-data"
IMAGE = "europe-west1-docker.pkg.dev/shop-project/images/headrace:1"
KEY = "projects/shop-project/locations/europe-west1/keyRings/ring/cryptoKeys/key"
CHANGES = "^(POST|PUT|PATCH|DELETE)(?!.*:testIamPermissions)"
ORDERS = "columns: {id: STRING, paid_at: TIMESTAMP, amount: NUMERIC}\nkey: id\ntime: paid_at"


@pytest.fixture
def storage(monkeypatch):
    server = FakeStorage(BUCKET)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
    yield server
    server.close()


@pytest.fixture
def bigquery(storage, tmp_path_factory, monkeypatch):
    server = FakeBigQuery(tmp_path_factory.mktemp("bigquery"), storage)
    reference = {"projectId": "shop-project", "datasetId": "orders"}
    server.datasets["orders"] = {"datasetReference": reference, "location": "europe-west1"}
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", server.url)
    yield server
    server.close()


@pytest.fixture
def loopback_target(bigquery, cloud_spec):
    """Clients are kept for each target, so each test's has an archive of its own."""
    target = cloud_spec()[1]
    return replace(target, archive_root=f"{target.archive_root}/{uuid.uuid4().hex}", patience_seconds=3)


@pytest.fixture
def dataflow(storage, monkeypatch):
    server = FakeDataflow()
    monkeypatch.setenv("DATAFLOW_EMULATOR_HOST", server.url)
    yield server
    server.close()


@pytest.fixture
def cloud_spec(tmp_path):
    """Writes a spec with these keys added to its `gcp` section, and gives the spec and its target."""

    def write(name="orders", body=ORDERS, **gcp):
        settings = {"project": "shop-project", "region": "europe-west1", "bucket": BUCKET, "image": IMAGE} | gcp
        settings = {key: value for key, value in settings.items() if value is not None}
        path = tmp_path / "pipeline.yaml"
        path.write_text(f"name: {name}\n{body}\ngcp: {json.dumps(settings)}\n")
        return (pipeline := Pipeline(path, "gcp")).spec, pipeline.target

    return write


@pytest.fixture
def cloud_broker(tmp_path, monkeypatch):
    with serving(tmp_path / "broker"):
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", f"127.0.0.1:{Endpoints.read(tmp_path / 'broker').grpc_port}")
        yield


@pytest.fixture
def cloud_project(project, bigquery, cloud_broker):
    """Makes the folder of a pipeline whose Google Cloud is all on loopback, and provisions it from nothing.

    Clients are kept for each target, so each test's has a bucket of its own.
    """

    def make(body=ORDERS):
        gcp = {"project": "shop-project", "region": "europe-west1", "bucket": uuid.uuid4().hex, "image": IMAGE}
        made = project(f"name: orders\ngcp: {json.dumps(gcp)}\n{body}\n", up=False)
        Pipeline(made.folder / "pipeline.yaml", "gcp").up()
        return made

    bigquery.datasets.clear()
    return make


@pytest.fixture
def denied(cloud_project, storage, bigquery, dataflow):
    """The permissions that the caller lacks, on every service. Pub/Sub heeds them if the test uses `pubsub`."""
    storage.denied = bigquery.denied = dataflow.denied = set()
    return storage.denied


@pytest.fixture
def pubsub(denied, monkeypatch):
    front = GuardedPubSub(os.environ["PUBSUB_EMULATOR_HOST"], denied)
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", front.address)
    yield front
    front.close()
