"""These tests only raise the audit events that a connection would raise. None is made to any other machine."""

import os
import subprocess
import sys

import grpc
import pytest

from tests.support import offline

#: Each event, with its arguments for a host.
EVENTS = {
    "socket.connect": lambda host: (None, (host, 443)),
    "socket.sendto": lambda host: (None, (host, 443)),
    "socket.sendmsg": lambda host: (None, (host, 443)),
    "socket.getaddrinfo": lambda host: (host, 443, 0, 0, 0),
    "socket.gethostbyname": lambda host: (host,),
    "socket.gethostbyaddr": lambda host: (host,),
    "socket.getnameinfo": lambda host: ((host, 443),),
    "grpc.insecure_channel": lambda host: (f"[{host}]:443" if ":" in host else f"{host}:443",),
    "grpc.secure_channel": lambda host: (f"[{host}]:443" if ":" in host else f"{host}:443",),
}


@pytest.fixture
def refusals(tmp_path, monkeypatch):
    """A file of their own for the refusals that a test expects."""
    assert offline.REFUSALS in os.environ
    path = tmp_path / "refusals"
    path.touch()
    monkeypatch.setenv(offline.REFUSALS, str(path))
    return path


@pytest.mark.parametrize("event", EVENTS)
def test_only_loopback_passes(event, refusals):
    for host in ("127.0.0.1", "::1", "localhost"):
        sys.audit(event, *EVENTS[event](host))
    others = ["192.0.2.1", "2001:db8::1", "localhost.invalid"]
    for host in others:
        with pytest.raises(PermissionError, match="loopback only"):
            sys.audit(event, *EVENTS[event](host))
    assert refusals.read_text().split() == others


def test_a_grpc_channel_is_checked_before_it_is_made(monkeypatch):
    checked = []
    monkeypatch.setattr(offline, "_check", checked.append)
    grpc.insecure_channel("127.0.0.1:1").close()
    grpc.secure_channel(target="localhost:1", credentials=grpc.local_channel_credentials()).close()
    # A worker of pytest-xdist is itself a started process, so it can have the guard twice.
    assert set(checked) == {"127.0.0.1", "localhost"}


def test_a_python_process_that_a_test_starts_is_guarded_too(refusals, tmp_path):
    script = """
import contextlib, sys
with contextlib.suppress(PermissionError):
    sys.audit("socket.connect", None, ("192.0.2.1", 443))
assert "grpc" not in sys.modules
import grpc
sys.addaudithook(lambda event, arguments: event.startswith("grpc.") and print(*arguments))
grpc.insecure_channel("127.0.0.1:1").close()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True)
    assert refusals.read_text().split() == ["192.0.2.1"]
    assert done.stdout.split() == ["127.0.0.1:1"]
