"""What a folder and a bucket must both do."""

import io
import os
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.services.storage import open_store
from headrace.services.storage.bucket import CHUNK_BYTES, STORAGE, storage_client


@pytest.fixture
def fake_gcs(monkeypatch):
    """fake-gcs-server, with nothing in front of it. `make test-infra` builds it."""
    if not (program := os.environ.get("HEADRACE_TEST_FAKE_GCS")):
        pytest.skip("run by `make test-infra`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", url)
    options = f"-scheme http -host 127.0.0.1 -port {port} -external-url {url} -backend memory -log-level error"
    server = subprocess.Popen([program, *options.split()])
    try:
        STORAGE.call("create the bucket", lambda: storage_client("shop").create_bucket("shop-data", retry=None), 60)
        yield "gs://shop-data/archive/orders"
    finally:
        server.kill()
        server.wait()


@pytest.fixture(params=["folder", "gs://shop-data/archive/orders", "gs://shop-data", "fake_gcs"])
def store(request, tmp_path):
    if request.param == "folder":
        return open_store(str(tmp_path / "archive"), 1)
    if request.param == "fake_gcs":
        return open_store(request.getfixturevalue("fake_gcs"), 1)
    request.getfixturevalue("storage")
    return open_store(request.param, 1)


@pytest.mark.parametrize("content", [b"", b"\x00\xff\r\n--"])
def test_a_name_is_written_once(store, content):
    name = "dt=2024-01-15/café #1 100%.parquet"
    assert store.create(name, content)
    assert not store.create(name, b"second")
    assert store.read(name) == store.open(name).read() == content
    assert store.uri(name).endswith(f"/{name}")


def test_one_of_many_writers_wins(store):
    with ThreadPoolExecutor(4) as pool:
        won = list(pool.map(lambda writer: store.create("claims/one", bytes([writer])), range(4)))
    assert won.count(True) == 1
    assert store.read("claims/one") == bytes([won.index(True)])


def test_a_large_file_is_written_once_and_read_from_anywhere(store, tmp_path):
    table = pa.table({"data": [random.Random(seed).randbytes(CHUNK_BYTES // 4) for seed in range(5)]})
    path = tmp_path / "large.parquet"
    pq.write_table(table, path, row_group_size=2)
    content = path.read_bytes()
    assert store.create("files/large", path)
    assert not store.create("files/large", content[::-1])
    with store.open("files/large") as reader:
        assert pq.read_table(reader) == table
        assert reader.seek(-4, io.SEEK_END) == len(content) - 4
        assert (reader.read(100), reader.read(1)) == (b"PAR1", b"")
        reader.seek(7)
        assert reader.read(5) + reader.read() == content[7:]


def test_a_listing_is_whole_ordered_and_stops_at_the_folder(store):
    names = [f"dt=1/{part}" for part in ("b", "a", "deep/er/c", "e", "d", "g", "f")]
    for size, name in enumerate([*names, "dt=10/x", "dt=1.txt"]):
        store.create(name, b"x" * size)
    expected = sorted((name, size) for size, name in enumerate(names))
    assert list(store.objects("dt=1").items()) == list(store.objects("dt=1/").items()) == expected
    assert store.objects("dt=2") == {}


def test_a_deleted_object_is_missing(store):
    store.create("day/a", b"")
    assert store.exists("day/a") and not store.exists("day")
    store.delete("day/a")
    store.delete("day/a")
    assert not store.exists("day/a")
    assert store.objects("day") == {}
    for read in (store.read, store.open):
        with pytest.raises(FileNotFoundError):
            read("day/a")


def test_a_listing_can_stop_after_the_first_names(store):
    names = ["top/a.txt", "top/a/z", "top/b/a", "top/b/b", "top/c"]
    for name in reversed(names):
        store.create(name, b"")

    assert [list(store.objects("top", most)) for most in (1, 3, 9)] == [names[:1], names[:3], names]
