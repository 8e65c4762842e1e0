"""The local services' process: `python -m infra.local.server FOLDER`."""

import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import grpc

from headrace import logs
from headrace.endpoints import Endpoints
from headrace.errors import HeadraceError, ServiceError
from headrace.infra.local import storage_write
from headrace.infra.local.broker import Broker
from headrace.infra.local.database import Database
from headrace.infra.local.process import claim
from headrace.infra.local.sql_server import SqlServer

THREADS = 128
OPTIONS = [
    ("grpc.max_receive_message_length", 32 << 20),
    ("grpc.max_send_message_length", -1),
    ("grpc.so_reuseport", 0),
]


@contextmanager
def serving(home: Path) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(claim(home))
        last = Endpoints(0, 0, 0, "")
        with suppress(ServiceError):
            last = Endpoints.read(home)
        database = stack.enter_context(closing(Database(home)))
        broker = stack.enter_context(closing(Broker(home / "broker")))

        server = grpc.server(ThreadPoolExecutor(THREADS), options=OPTIONS)
        broker.add_to(server)
        storage_write.add_to(server, database)
        grpc_port = server.add_insecure_port(f"127.0.0.1:{_if_free(last.grpc_port)}")
        server.start()
        stack.callback(lambda: server.stop(0.2).wait())

        secret = secrets.token_hex(32)
        sql = stack.enter_context(SqlServer(database, secret, _if_free(last.sql_port)))
        Endpoints(os.getpid(), grpc_port, sql.port, secret).write(home)
        yield


def _if_free(port: int) -> int:
    """Keeping the last run's ports lets running clients, and an exported `headrace env`, carry on."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return 0
    return port


def wait_for_signal() -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    # A signal that lands on another thread does not wake this one.
    while not stop.wait(0.25):
        pass


if __name__ == "__main__":
    logs.configure()
    try:
        with serving(Path(sys.argv[1])):
            wait_for_signal()
    except HeadraceError as error:
        sys.exit(str(error))
    os._exit(0)  # Everything is closed; a client's open stream must not keep a thread, and so the process, alive.
