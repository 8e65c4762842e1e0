"""Publishing events from Python."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Self

import pyarrow as pa

from headrace import messages
from headrace.codecs.python_events import Event, encode
from headrace.errors import HeadraceError, ServiceError, UsageError
from headrace.producer.outgoing import Outgoing, attribute_text
from headrace.services import clients
from headrace.services.pubsub.requests import USUAL_REQUEST_BYTES, Unfit, message_problem
from headrace.spec import load_spec
from headrace.target import Target

LINGER_SECONDS = 0.01
#: A fork waits this long for requests that are under way. One that takes longer is waiting out an outage.
FORK_WAIT_SECONDS = 2.0

log = logging.getLogger(__name__)


class Publisher:
    """Sends events to a pipeline's topic, in batches, in the background. Thread-safe.

        with Publisher("pipeline.yaml") as events:
            events.publish({"id": "a1", "paid_at": datetime.now(UTC)})

    An event is safe once `flush` has returned or the block has been left. An outage is retried for a minute, and then
    `publish` or `flush` raises ServiceError. The events already taken are kept, and the next call tries them again.

    After a fork, the child's copy starts empty. What was taken before the fork is the parent's to send.
    """

    def __init__(
        self, spec_path: str | os.PathLike[str] = "pipeline.yaml", target: str = "local", env: str | None = None
    ) -> None:
        spec = load_spec(spec_path, env)
        self._target = Target.of(spec, target)
        self._outgoing = Outgoing(spec, self._target)
        self._closed = False
        self._start_empty()
        _publishers.add(weakref.ref(self, _publishers.discard))

    def _start_empty(self) -> None:
        self._lock = threading.Lock()
        #: The sending thread holds this while it is inside Arrow or gRPC, whose own locks a fork would leave locked.
        self._in_request = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._awaited = threading.Event()
        # Events stay here until they are accepted.
        self._data: list[bytes] = []
        self._attributes: list[str | None] = []
        self._bytes = 0
        self._published = 0
        self._sending = False
        self._failure: Exception | None = None

    @property
    def published(self) -> int:
        """How many events Pub/Sub has accepted."""
        return self._published

    def publish(self, event: Event, attributes: Mapping[str, str] | None = None) -> None:
        """Take an event, waiting while too many are unsent. If this raises, the event was not taken.

        Bytes are sent as they are. A mapping, or JSON as text, is encoded in the spec's format.
        """
        data, attributes = encode(event), attributes or {}
        if self._outgoing.encodes and not isinstance(event, bytes | bytearray | memoryview):
            self._outgoing.accepted(attributes)
            data, attributes = self._outgoing.encoded(data, attributes)
        attributes = self._outgoing.accepted(attributes) if attributes else attributes
        text = attribute_text(attributes)
        suspect = attributes or not 0 < len(data) <= USUAL_REQUEST_BYTES
        if suspect and (problem := message_problem(data, attributes, self._target.topic)):
            raise Unfit(problem)
        with self._lock:
            while self._failure or len(self._data) >= messages.BATCH_MESSAGES or self._bytes >= messages.BATCH_BYTES:
                self._await_progress()
            if self._closed:
                raise UsageError("This Publisher is closed. Publish inside its `with` block, or make another.")
            self._data.append(data)
            self._attributes.append(text)
            self._bytes += len(data) + len(text or "")
            if not self._sending:
                self._start_sending()

    def flush(self) -> None:
        """Return once every event taken so far is accepted."""
        with self._lock:
            self._failure = None  # Try again, since the outage may be over by now.
            goal = self._published + len(self._data)
            while self._published < goal:
                self._await_progress()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _await_progress(self) -> None:
        if failure := self._failure:
            self._failure = None
            if not isinstance(failure, HeadraceError):
                raise failure
            unsent = "1 event is" if len(self._data) == 1 else f"{len(self._data):,} events are"
            raise ServiceError(f"{failure}\n{unsent} not confirmed as published. Sending again is safe.") from None
        if not self._sending:
            self._start_sending()
        self._awaited.set()
        self._changed.wait()

    def _start_sending(self) -> None:
        # The thread runs only while there is work. It is no daemon, so a program that forgets to flush sends all.
        threading.Thread(target=self._send, name="publisher", daemon=False).start()
        self._sending = True

    def _send(self) -> None:
        while True:
            self._awaited.wait(LINGER_SECONDS)
            with self._lock:
                self._awaited.clear()
                if not self._data:
                    self._sending = False
                    return
                data, attributes = self._data[:], self._attributes[:]
                size = self._bytes
            try:
                with self._in_request:
                    self._request(data, attributes)
            except Exception as error:  # Raised again in the caller's thread.
                log.error("Publishing stopped with %d unsent: %s", len(self._data), error)
                with self._lock:
                    self._failure, self._sending = error, False
                    self._changed.notify_all()
                return
            with self._lock:
                del self._data[: len(data)], self._attributes[: len(data)]
                self._bytes -= size
                self._published += len(data)
                self._changed.notify_all()

    def _request(self, data: list[bytes], attributes: list[str | None]) -> None:
        batch = pa.table({"data": pa.array(data, pa.binary()), "attributes": pa.array(attributes, pa.string())})
        if not self._published:
            clients.pubsub(self._target).require_subscribed()
        clients.pubsub(self._target).publish(self._target.topic, batch)


_publishers: set[weakref.ref[Publisher]] = set()
#: `held` has the locks that this thread took for the fork that it is making.
_forking = threading.local()


def _living() -> list[Publisher]:
    return [publisher for reference in _publishers.copy() if (publisher := reference())]


def _before_fork() -> None:
    deadline = time.monotonic() + FORK_WAIT_SECONDS
    locks = (publisher._in_request for publisher in _living())
    _forking.held = [lock for lock in locks if lock.acquire(timeout=max(0, deadline - time.monotonic()))]


def _after_fork_in_parent() -> None:
    for lock in _forking.held:
        lock.release()


def _after_fork_in_child() -> None:
    for publisher in _living():
        publisher._start_empty()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
