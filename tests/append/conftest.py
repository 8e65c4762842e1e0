from concurrent.futures import ThreadPoolExecutor

import grpc
import pyarrow as pa
import pytest

from headrace.infra.local import storage_write
from headrace.services import backoff, channels
from headrace.target import Target
from tests.faults.proxy import Proxy
from tests.pubsub.host import announced


class Tables:
    """Stands behind the real AppendRows server, keeping what it is given."""

    def __init__(self):
        self.schemas = {"events": pa.schema([("id", pa.int64()), ("text", pa.string())])}
        self.appends = []

    def schema(self, table):
        return self.schemas.get(table)

    def append(self, table, rows):
        self.appends.append(rows)

    def ids(self):
        return sorted(id for rows in self.appends for id in rows["id"].to_pylist())


@pytest.fixture
def tables():
    return Tables()


@pytest.fixture
def proxy(tables):
    server = grpc.server(ThreadPoolExecutor(16), options=channels.LARGE_MESSAGES)
    storage_write.add_to(server, tables)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with Proxy(lambda: f"127.0.0.1:{port}") as proxy:
        yield proxy
    server.stop(0)


@pytest.fixture
def target(proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_WAIT_SECONDS", 0.01)
    with announced(tmp_path, proxy.port):
        yield Target("events", "p", "main", "projects/p/topics/events", str(tmp_path), tmp_path, patience_seconds=1)
