"""Keeping the gRPC port to the user who runs the services.

Pub/Sub's clients send an emulator no credentials. But every caller is on this machine, so the system knows who owns
the other end of its connection.
"""

import os
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import grpc
import psutil

REFUSAL = "These local services answer only the user who started them. Start your own: headrace up"
#: Without Linux's table of sockets the list of connections is slow to make, so it is used for this long.
LISTED_SECONDS = 2

# These are from linux/sock_diag.h and linux/inet_diag.h.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST, _ESTABLISHED = 4, 20, 1, 1
_HEADER = struct.Struct("=IHH8x")
#: A reply's type, and then the socket's state and its owner.
_ANSWER = struct.Struct("=4xH10xxB62xI")


class OwnerOnly(grpc.ServerInterceptor):
    """Refuses each call of another user. Set `port` before the server starts."""

    port = 0

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        if (handler := continuation(details)) is None:
            return None
        kinds = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
        return handler._replace(**{kind: self._guarded(serve) for kind in kinds if (serve := getattr(handler, kind))})

    def _guarded(self, serve: Callable[[Any, grpc.ServicerContext], Any]) -> Callable[[Any, grpc.ServicerContext], Any]:
        def guarded(request: Any, context: grpc.ServicerContext) -> Any:
            host, _, port = context.peer().removeprefix("ipv4:").rpartition(":")
            if not is_own(host, int(port), self.port):
                context.abort(grpc.StatusCode.PERMISSION_DENIED, REFUSAL)
            return serve(request, context)

        return guarded


def is_own(host: str, port: int, server_port: int) -> bool:
    """Whether this process's user holds an open connection from that address to the server."""
    with suppress(OSError, AttributeError):  # Only Linux has such sockets, and only there the constant.
        if (owner := _owner(host, port, server_port)) is not None:
            return owner == os.geteuid()
    # A connection that is newer than the list is not on it, so a refusal always rests on a fresh one.
    if (host, port) not in _own_connections(server_port, time.monotonic() // LISTED_SECONDS):
        _own_connections.cache_clear()
    return (host, port) in _own_connections(server_port, time.monotonic() // LISTED_SECONDS)


def _owner(host: str, port: int, server_port: int) -> int | None:
    """Ask Linux about the one socket, which takes a hundredth of the time that reading /proc/net/tcp does.

    This gives -1 for a socket that is closing, which Linux may show as root's, and None if Linux has no answer.
    """
    ends = struct.pack("!HH16s16s", port, server_port, socket.inet_aton(host), socket.inet_aton("127.0.0.1"))
    question = struct.pack("=BB2xi36sIii", socket.AF_INET, socket.IPPROTO_TCP, -1, ends, 0, -1, -1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(question), _SOCK_DIAG_BY_FAMILY, _REQUEST) + question)
        kind, state, owner = _ANSWER.unpack_from(kernel.recv(8_192).ljust(_ANSWER.size))
    if kind != _SOCK_DIAG_BY_FAMILY:
        return None
    return int(owner) if state == _ESTABLISHED else -1


@lru_cache(maxsize=1)
def _own_connections(server_port: int, _period: float) -> set[tuple[str, int]]:
    """The addresses from which this user's processes are connected to the server, on any system."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            for each in process.net_connections("tcp") if process.uids().effective == os.geteuid() else []:
                # An IPv6 socket shows an IPv4 address after a prefix.
                if each.raddr and (each.raddr.ip.rpartition(":")[2], each.raddr.port) == ("127.0.0.1", server_port):
                    found.add((each.laddr.ip.rpartition(":")[2], each.laddr.port))
    return found
