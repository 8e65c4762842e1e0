"""Pub/Sub servers that are not ours, so that the client is not only tested against our own reading of the API.

Each context manager gives a host:port for PUBSUB_EMULATOR_HOST, or skips the test, saying why.
"""

import fcntl
import hashlib
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import pytest
import yaml

from headrace.services.backoff import poll

ROOT = Path(__file__).parents[2]
PSTEST_MAIN = Path(__file__).parent / "pstest" / "main.go"
DEBIAN_GOPATH = Path("/usr/share/gocode")
INSTALLED_EMULATOR = Path("/usr/lib/google-cloud-sdk/platform/pubsub-emulator/bin/cloud-pubsub-emulator")
EMULATOR_PORT = 8085
EMULATOR_READY = "Server started"
#: Read on import, before any test changes it.
EXTERNAL_HOST = os.environ.get("PUBSUB_EMULATOR_HOST")


@contextmanager
def pstest():
    """Google's fake server, from its Go client library."""
    with subprocess.Popen([_built_pstest()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()


@contextmanager
def emulator():
    """Google's emulator: the installed one, or else the one in the image that docker-compose.yaml names."""
    service = yaml.safe_load((ROOT / "docker-compose.yaml").read_text())["services"]["pubsub"]
    if INSTALLED_EMULATOR.exists() and shutil.which("java"):
        started = _installed_emulator()
    elif _has_docker_engine():
        started = _emulator_in_container(service)
    else:
        pytest.skip("Google's emulator needs Java and the apt package google-cloud-cli-pubsub-emulator, or Docker")
    with started as port:
        yield f"127.0.0.1:{port}"


@contextmanager
def _installed_emulator():
    """It gets none of the user's environment, so it has no credentials to find."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [INSTALLED_EMULATOR, "--host=127.0.0.1", f"--port={port}"]
    settings = {"PATH": os.environ["PATH"], "JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    with NamedTemporaryFile("r") as log, subprocess.Popen(command, env=settings, stdout=log, stderr=log) as server:
        try:
            output = Path(log.name).read_text
            poll(lambda: EMULATOR_READY in output() or server.poll() is not None, 120, 0.2)
            assert EMULATOR_READY in output(), output()
            yield port
        finally:
            server.kill()


@contextmanager
def _emulator_in_container(service):
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    container = (
        DockerContainer(service["image"])
        .with_command(service["command"])
        .with_bind_ports(EMULATOR_PORT, ("127.0.0.1", None))
        .waiting_for(LogMessageWaitStrategy(EMULATOR_READY))
    )
    with container:
        yield container.get_exposed_port(EMULATOR_PORT)


@contextmanager
def external():
    """The server that was named when the run started. It outlives the test, so use names of your own on it."""
    if not EXTERNAL_HOST:
        pytest.skip("PUBSUB_EMULATOR_HOST is not set")
    yield EXTERNAL_HOST


BROKERS = {"local": nullcontext, "pstest": pstest, "emulator": emulator, "external": external}


@pytest.fixture(
    params=[pytest.param(name, marks=pytest.mark.emulator if name == "emulator" else ()) for name in BROKERS]
)
def broker(request):
    """None for the local services' own broker, otherwise a host:port."""
    with BROKERS[request.param]() as address:
        yield address


def _built_pstest():
    if not shutil.which("go") or not (DEBIAN_GOPATH / "src/cloud.google.com/go/pubsub/pstest").is_dir():
        pytest.skip("pstest needs Go and its source: apt-get install golang-go golang-google-cloud-dev")
    folder = ROOT / ".pytest_cache" / "pstest"
    folder.mkdir(parents=True, exist_ok=True)
    binary = folder / hashlib.sha256(PSTEST_MAIN.read_bytes()).hexdigest()[:16]
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.exists():
            settings = {"GO111MODULE": "off", "GOPATH": str(DEBIAN_GOPATH), "CGO_ENABLED": "0"}
            draft = binary.with_suffix(".new")
            subprocess.run(["go", "build", "-o", draft, PSTEST_MAIN], env=os.environ | settings, check=True)
            draft.replace(binary)
    return binary


@cache
def _has_docker_engine():
    import docker

    try:
        docker.from_env(timeout=5).close()
    except docker.errors.DockerException:
        return False
    return True
