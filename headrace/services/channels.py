"""What the clients of Google's services share: local channels, credentials, and errors that name the fix."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Generic, TypeVar

import grpc
from grpc import StatusCode as Code

from headrace.errors import ServiceError

if TYPE_CHECKING:
    from google.auth.credentials import Credentials

T = TypeVar("T")
C = TypeVar("C")

#: Clients and servers both lift gRPC's limits of size. Each service checks its own, and gives a clearer error.
LARGE_MESSAGES = [("grpc.max_send_message_length", -1), ("grpc.max_receive_message_length", -1)]
LOCAL_OPTIONS = [
    *LARGE_MESSAGES,
    ("grpc.enable_http_proxy", 0),
    # With the shared pool, a new channel would inherit an old one's reconnection delay.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
]
TRANSIENT = frozenset(
    {
        Code.ABORTED,
        Code.CANCELLED,
        Code.DEADLINE_EXCEEDED,
        Code.INTERNAL,
        Code.RESOURCE_EXHAUSTED,
        Code.UNAVAILABLE,
        Code.UNKNOWN,
    }
)
SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
START_SERVICES = "Start the local services: headrace up"


def local_channel(address: str) -> grpc.Channel:
    return grpc.insecure_channel(address, options=LOCAL_OPTIONS)


def default_credentials() -> Credentials:
    import google.auth
    from google.auth.exceptions import DefaultCredentialsError

    try:
        return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
    except DefaultCredentialsError as error:
        raise ServiceError(f"No usable Google Cloud credentials were found. {SIGN_IN} ({error})") from None


def broker_fixes(up: str, is_local: bool) -> dict[Code, str]:
    """The next step when a broker lacks a topic or does not answer. `up` is that command as the user would type it."""
    fixes = {Code.NOT_FOUND: f"Create the topics and subscriptions: {up}"}
    if os.environ.get("PUBSUB_EMULATOR_HOST"):
        fixes[Code.UNAVAILABLE] = f"Start the server that PUBSUB_EMULATOR_HOST names, or unset it and run: {up}"
    elif is_local:
        fixes[Code.UNAVAILABLE] = f"Start the local services: {up}"
    return fixes


def status_error(what: str, code: Code, details: str, fixes: Mapping[Code, str] | None = None) -> ServiceError:
    """`what` reads like "Publishing to X". `fixes` gives the next step for the statuses that the caller expects."""
    # gRPC reports credentials that could not be refreshed as an outage.
    if "invalid_grant" in details or "Reauthentication is needed" in details:
        code = Code.UNAUTHENTICATED
    fix = {Code.UNAUTHENTICATED: SIGN_IN, **(fixes or {})}.get(code, "")
    return ServiceError(f"{what} failed: {details.rstrip('.')} ({code.name}). {fix}".rstrip(), code in TRANSIENT)


def service_error(what: str, error: grpc.RpcError, fixes: Mapping[Code, str] | None = None) -> ServiceError:
    return status_error(what, error.code(), error.details() or "no details", fixes)


class Connection(Generic[C]):
    """A client that follows its service across restarts, and its process across a fork. Threads may share it.

    `locate` gives a local address, or None for Google Cloud, and `connect` makes a client for it. The service is
    located before every call, so a port that has passed to another site is never used. If a local service cannot be
    reached and has never answered, the call fails for good. If it has answered before, the failure is transient.
    """

    def __init__(self, locate: Callable[[], str | None], connect: Callable[[str | None], C]) -> None:
        self._locate = locate
        self._connect = connect
        self._current: tuple[str | None, C] | None = None
        self._answered = False
        self._pid = os.getpid()
        self._inherited: list[object] = []

    def attempt(self, what: str, call: Callable[[C], T], fixes: Mapping[Code, str] | None = None) -> T:
        """Try `call` once, turning gRPC's errors into ServiceError."""
        try:
            address = self._locate()
        except ServiceError as error:
            raise ServiceError(str(error), transient=self._answered) from None
        if self._pid != os.getpid():
            # After a fork the client's socket is the parent's, so it must be neither used nor closed.
            self._inherited.append(self._current)
            self._current, self._pid = None, os.getpid()
        current = self._current
        if current is None or current[0] != address:
            current = self._current = address, self._connect(address)
        try:
            result = call(current[1])
        except grpc.RpcError as error:
            if address is None or error.code() != Code.UNAVAILABLE:
                raise service_error(what, error, fixes) from None
            self._current = None
            fix = (fixes or {}).get(Code.UNAVAILABLE, START_SERVICES)
            raise ServiceError(f"{what} failed: nothing answers at {address}. {fix}", self._answered) from None
        self._answered = True
        return result
