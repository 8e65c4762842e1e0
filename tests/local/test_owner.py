"""The local services and their files belong to the user who started them."""

import json
import os
import socket
import subprocess
import sys

import pytest

from headrace.errors import HeadraceError
from headrace.infra.local import callers, process
from headrace.services import clients
from headrace.services.endpoints import Endpoints
from tests.consumer.support import SPEC, payment
from tests.support.project import encoded

OTHER_USER = 65_534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another user")

#: It changes user after its imports, since the other user may be unable to read this Python.
CLIENTS = """
import json, os, sys
import grpc, grpc._channel
from google.cloud.bigquery_storage_v1 import types as storage
from google.pubsub_v1 import types
from pyarrow import flight
from headrace.services.channels import local_channel
from headrace.services.warehouse import wire

user, grpc_port, sql_port, topic, subscription, home = json.loads(sys.argv[1])
ticket = flight.Ticket(b"\\n" + wire.dumps(["tables", []]))
os.setgroups([])
os.setgid(user)
os.setuid(user)
channel, prefix = local_channel(f"127.0.0.1:{grpc_port}"), "/google.pubsub.v1."

def unary(method, request):
    channel.unary_unary(prefix + method, type(request).serialize)(request, timeout=30)

def stream(method, request):
    next(channel.stream_stream(method, type(request).serialize)(iter([request]), timeout=30))

calls = {
    "pull": lambda: unary("Subscriber/Pull", types.PullRequest(subscription=subscription, max_messages=9)),
    "stream": lambda: stream(
        prefix + "Subscriber/StreamingPull",
        types.StreamingPullRequest(subscription=subscription, stream_ack_deadline_seconds=10),
    ),
    "acknowledge": lambda: unary("Subscriber/Acknowledge", types.AcknowledgeRequest(subscription=subscription)),
    "publish": lambda: unary("Publisher/Publish", types.PublishRequest(topic=topic, messages=[{"data": b"{}"}])),
    "delete": lambda: unary("Publisher/DeleteTopic", types.DeleteTopicRequest(topic=topic)),
    "append": lambda: stream("/google.cloud.bigquery.storage.v1.BigQueryWrite/AppendRows", storage.AppendRowsRequest()),
    "sql": lambda: flight.connect(f"grpc://127.0.0.1:{sql_port}").do_get(ticket),
    "files": lambda: open(home + "/warehouse.duckdb"),
}
for name, call in calls.items():
    try:
        call()
        print(name, "allowed")
    except Exception as error:
        print(name, error.code().name if isinstance(error, grpc.RpcError) else type(error).__name__)
"""


@needs_root
@pytest.mark.parametrize("system", ["Linux", "another"])
def test_another_user_is_refused_at_every_port_and_the_owner_is_not(project, monkeypatch, system):
    if system != "Linux":
        monkeypatch.delattr(socket, "AF_NETLINK", raising=False)
    p = project(SPEC, up=False)
    with p.pipeline.serving():
        p.publish([payment("a")])
        found, target = Endpoints.read(p.home), p.target
        given = [OTHER_USER, found.grpc_port, found.sql_port, target.topic, target.subscription, str(p.home)]
        done = subprocess.run([sys.executable, "-c", CLIENTS, json.dumps(given)], capture_output=True, text=True)
        assert dict(map(str.split, done.stdout.splitlines())) == {
            **dict.fromkeys(["pull", "stream", "acknowledge", "publish", "delete", "append"], "PERMISSION_DENIED"),
            "sql": "FlightUnauthenticatedError",
            "files": "PermissionError",
        }, done.stderr
        waiting = clients.pubsub(target).pull(target.subscription, 1).messages["data"]
        assert waiting.to_pylist() == [encoded(payment("a"))]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems use a list that may be two seconds old")
def test_a_connection_counts_as_the_owners_only_while_it_is_open():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
        port = server.getsockname()[1]
        client.connect(("127.0.0.1", port))
        connection, peer = server.accept()
        with connection:
            assert callers.is_own(*peer, port)
            client.close()
            assert not callers.is_own(*peer, port)


def test_a_folder_that_existed_is_made_private_also_while_the_services_run(project):
    p = project(SPEC, up=False)
    p.home.mkdir()
    p.home.chmod(0o777)
    with p.pipeline.serving():
        assert p.home.stat().st_mode & 0o777 == 0o700 and (p.home / ".gitignore").read_text() == "*\n"
        p.home.chmod(0o755)
        p.pipeline.up()
        assert p.home.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "change",
    [lambda home: home.chmod(0o1777), pytest.param(lambda home: os.chown(home, OTHER_USER, -1), marks=needs_root)],
)
def test_a_folder_that_is_shared_or_another_users_is_refused_and_left_as_it_is(tmp_path, change):
    (home := tmp_path / "home").mkdir()
    change(home)
    mode = home.stat().st_mode
    with pytest.raises(HeadraceError, match="would not be private"):
        process.start(home)
    assert (home.stat().st_mode, list(home.iterdir())) == (mode, [])
