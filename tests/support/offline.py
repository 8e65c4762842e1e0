"""Refuses every Python socket, name look-up and gRPC channel that is not for loopback.

It uses the standard library alone, because startup/sitecustomize.py loads it into each Python process that a test
starts. A library may swallow a refusal, so each is also written to a file, which conftest.py reads after each test.
"""

import functools
import ipaddress
import os
import sys
from importlib.machinery import PathFinder

#: The variable that names that file. The guard is off while it is not set.
REFUSALS = "HEADRACE_TEST_REFUSALS"


def install():
    sys.addaudithook(_audit)
    if "grpc" in sys.modules:
        _add_audit_events(sys.modules["grpc"])
    else:
        sys.meta_path.insert(0, _GrpcFinder)


def _audit(event, arguments):
    match event, arguments:
        case "socket.getaddrinfo" | "socket.gethostbyname" | "socket.gethostbyaddr", (host, *_):
            _check(host)
        case "socket.getnameinfo", ((host, *_),):
            _check(host)
        case "socket.connect" | "socket.sendto" | "socket.sendmsg", (_, (host, *_)):
            _check(host)
        case "grpc.insecure_channel" | "grpc.secure_channel", (target, *_) if not target.startswith("unix:"):
            _check(target.rsplit(":", 1)[0].strip("[]"))


def _check(host):
    if REFUSALS in os.environ and not _is_loopback(host):
        with open(os.environ[REFUSALS], "a") as refusals:
            print(host, file=refusals)
        raise PermissionError(f"Tests reach loopback only, not {host}")


def _is_loopback(host):
    if host in (None, "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _add_audit_events(grpc):
    """gRPC opens its sockets in C, where Python's audit events do not see them."""
    for module in (grpc, grpc.aio):
        for name in ("insecure_channel", "secure_channel", "server"):
            setattr(module, name, _audited(f"grpc.{name}", getattr(module, name)))


def _audited(event, function):
    @functools.wraps(function)
    def call(*arguments, **options):
        sys.audit(event, *(arguments[:1] or [options.get("target")]))
        return function(*arguments, **options)

    return call


class _GrpcFinder:
    """Waits for gRPC to be imported, so that a process that does not use it does not load it."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name != "grpc" or not (spec := PathFinder.find_spec(name, path)):
            return None
        run = spec.loader.exec_module

        def run_and_watch(module):
            run(module)
            _add_audit_events(module)

        spec.loader.exec_module = run_and_watch
        return spec
