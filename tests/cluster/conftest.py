import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

import pytest
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

from tests.cluster.prism import POOL_PORT, WORKER, Prism
from tests.support.project import ROOT

SET_INTERFACE_FLAGS, INTERFACE_UP = 0x8914, 1


@pytest.fixture(scope="session", autouse=True)
def worker_pool():
    """Prism and Beam's worker pool listen on every interface, so they start only where loopback is the only one."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these tests with: make test-cluster"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", INTERFACE_UP))
    with pytest.MonkeyPatch.context() as patch:
        # A worker finds its `python` on the path, and imports the source from these tests.
        patch.setenv("PATH", str(Path(sys.executable).parent), os.pathsep)
        patch.setenv("PYTHONPATH", str(ROOT), os.pathsep)
        _, server = BeamFnExternalWorkerPoolServicer.start(True, POOL_PORT, container_executable=str(WORKER))
        yield
        server.stop(0)


@pytest.fixture
def prism(tmp_path):
    runner = Prism(tmp_path / "prism.log")
    runner.start()
    yield runner
    runner.kill()
    print((tmp_path / "prism.log").read_text()[-5_000:])
