"""The process of the local services, which `process.start` runs with their folder and a pipe to report on."""

import json
import logging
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
from headrace.errors import HeadraceError
from headrace.infra.local import storage_write
from headrace.infra.local.broker import Broker
from headrace.infra.local.callers import OwnerOnly
from headrace.infra.local.database import Database
from headrace.infra.local.process import locked, start_failure
from headrace.infra.local.sql_server import SqlServer
from headrace.services.endpoints import Endpoints, last_ports

THREADS = 128
OPTIONS = [
    ("grpc.max_receive_message_length", 32 << 20),
    ("grpc.max_send_message_length", -1),
    ("grpc.so_reuseport", 0),
]


@contextmanager
def serving(home: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            _start(home, stack)
        except OSError as error:
            raise start_failure(home, error) from error
        yield


def _start(home: Path, stack: ExitStack) -> None:
    stack.enter_context(locked(home))
    # Using the same ports again lets a shell that has exported `headrace env` carry on.
    grpc_port, sql_port = last_ports(home)
    # No process has the id 0, so until the file is written again clients take the services to be starting.
    Endpoints(0, grpc_port, sql_port, "").write(home)
    database = stack.enter_context(closing(Database(home)))
    broker = stack.enter_context(closing(Broker(home / "broker")))

    guard = OwnerOnly()
    server = grpc.server(ThreadPoolExecutor(THREADS), interceptors=[guard], options=OPTIONS)
    broker.add_to(server)
    storage_write.add_to(server, database)
    guard.port = grpc_port = server.add_insecure_port(f"127.0.0.1:{_if_free(grpc_port)}")
    server.start()
    stack.callback(lambda: server.stop(0.2).wait())

    def rewrite_files() -> None:
        broker.rewrite_files()
        database.rewrite_file()

    secret = secrets.token_hex(32)
    sql = stack.enter_context(SqlServer(database, secret, _if_free(sql_port), rewrite_files))
    Endpoints(os.getpid(), grpc_port, sql.port, secret).write(home)


def _if_free(port: int) -> int:
    """The port, or else 0, which asks the system for any free one."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        return 0
    return port


def wait_for_signal() -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    # The wait has a timeout, because a signal that lands on another thread does not wake this one.
    while not stop.wait(0.25):
        pass


class _StartReport(logging.Handler):
    """Collects the warnings that are logged during the start, for the command that waits at the end of a pipe."""

    def __init__(self, pipe: int) -> None:
        super().__init__(logging.WARNING)
        self._pipe = pipe
        self._warnings: list[str] = []
        logging.getLogger("headrace").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self._warnings.append(record.getMessage())

    def send(self, error: str | None) -> None:
        logging.getLogger("headrace").removeHandler(self)
        # The services carry on even if the command that started them has been killed.
        with suppress(BrokenPipeError), open(self._pipe, "w") as pipe:
            pipe.write(json.dumps({"warnings": self._warnings, "error": error}) + "\n")


def main(home: Path, pipe: int) -> None:
    os.umask(0o077)
    logs.configure()
    report = _StartReport(pipe)
    with ExitStack() as stack:
        try:
            stack.enter_context(serving(home))
        except HeadraceError as error:
            report.send(str(error))
            sys.exit(str(error))
        report.send(None)
        wait_for_signal()
    # Everything is closed. A client's open stream must not keep a thread, and so the process, alive.
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
