"""The local broker alone, which starts faster than all the local services."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc

from headrace.infra.local.broker import Broker
from headrace.infra.local.process import locked
from headrace.services.channels import LARGE_MESSAGES
from headrace.services.endpoints import Endpoints


class Host:
    def __init__(self, home):
        self.home = home
        self.folder = home / "broker"
        self.port = 0

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        self.process = subprocess.Popen(
            [sys.executable, "-P", __file__, self.home, str(self.port)], stdout=subprocess.PIPE
        )
        with self.process.stdout as output:
            self.port = int(output.readline())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


@contextmanager
def announced(home, port):
    """Tells clients that the site's services run in this process, on this port."""
    with locked(home):
        Endpoints(os.getpid(), port, 0, "").write(home)
        yield


@contextmanager
def running(home, port=0):
    """A broker in this process, which says where it is as the local services do."""
    broker = Broker(home / "broker")
    server = grpc.server(ThreadPoolExecutor(16), options=LARGE_MESSAGES)
    broker.add_to(server)
    port = server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    try:
        with announced(home, port):
            yield f"127.0.0.1:{port}"
    finally:
        broker.close()
        server.stop(None).wait()


if __name__ == "__main__":
    with running(Path(sys.argv[1]), int(sys.argv[2])) as address:
        print(address.rpartition(":")[2], flush=True)
        signal.pause()
