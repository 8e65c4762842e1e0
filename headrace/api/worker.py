"""Calling `Pipeline` in another process, so that a call can be cancelled and a crash costs only that call."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from headrace.errors import HeadraceError, UsageError
from headrace.progress import OnProgress, unwatched

Result = TypeVar("Result")
#: How long a cancelled call has to drain or clean up, once no one waits for it.
GRACE_SECONDS = 20
#: An `on_progress` with this value is replaced by a function that reports to the caller's `on_progress`.
PROGRESS = "<report progress>"
#: A `stop` with this value is replaced by an event that a cancellation sets, for a call that then ends by itself.
STOP = "<set when cancelled>"


class Cancelled(HeadraceError):
    """The call was stopped before it ended."""


class Worker:
    """The process starts with the first call, and stays, so that later calls import nothing. Calls take turns."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._cancelled = False
        #: When the call under way began.
        self.busy_since: float | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def call(
        self,
        work: Callable[[], Result],
        on_log: Callable[[str], object] = unwatched,
        on_progress: OnProgress = unwatched,
    ) -> Result:
        """`work` is pickled, so it is a `partial` of a function or of a method. Its errors are raised here."""
        with self._turn:
            self._cancelled = False
            try:
                if not self.is_running:
                    self._start()
                self.busy_since = time.monotonic()
                self._connection.send(work)
                while (reply := self._connection.recv())[0] in ("log", "progress"):
                    (on_log if reply[0] == "log" else on_progress)(reply[1])
            except (EOFError, OSError):
                reply = "error", HeadraceError("The process that did this work ended. It may have run out of memory.")
                reply = ("error", Cancelled("It was stopped.")) if self._cancelled else reply
                self.close()
            finally:
                self.busy_since = None
            if self._cancelled:
                self.close()
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def cancel(self, at_once: bool = False) -> None:
        """The first request is a Ctrl-C, which lets the call drain or clean up. The second kills it."""
        if self.busy_since is not None and (process := self._process):
            kill, self._cancelled = at_once or self._cancelled, True
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL) if kill else process.send_signal(signal.SIGINT)

    def close(self) -> None:
        """End the process. A call that is under way is cancelled."""
        process, self._process = self._process, None
        if process and process.stdin:
            self._cancelled = True
            process.stdin.close()
            try:
                process.wait(GRACE_SECONDS + 5)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own it is spared the terminal's Ctrl-C, and can be killed with its children.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._connection = Connection(ours.detach())


class _Replies(logging.Handler):
    """Logs and progress come from any thread, so each reply is sent under the handler's lock."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def send(self, kind: str, value: Any) -> None:
        assert self.lock
        with self.lock, suppress(OSError):
            self._connection.send((kind, value))

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", record.getMessage())


def _end_with_the_caller(idle: threading.Event) -> None:
    """Standard input ends when the caller closes the worker or dies."""
    os.read(0, 1)
    if not idle.is_set():
        os.kill(os.getpid(), signal.SIGINT)
        idle.wait(GRACE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def _fill_in(keywords: dict[str, Any], replies: _Replies) -> None:
    if keywords.get("on_progress") == PROGRESS:
        keywords["on_progress"] = lambda progress: replies.send("progress", progress)
    if keywords.get("stop") == STOP:
        keywords["stop"] = stop = threading.Event()
        signal.signal(signal.SIGINT, lambda *_: stop.set())


def _serve(connection: Connection) -> None:
    replies, idle = _Replies(connection), threading.Event()
    logging.basicConfig(level=logging.ERROR, handlers=[replies])
    logging.getLogger("headrace").setLevel(logging.INFO)
    threading.Thread(target=_end_with_the_caller, args=(idle,), daemon=True).start()
    with suppress(KeyboardInterrupt, EOFError, OSError):
        while True:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            idle.set()
            work = connection.recv()
            idle.clear()
            _fill_in(getattr(work, "keywords", {}), replies)
            try:
                replies.send("result", work())
            except HeadraceError as error:
                replies.send("error", (UsageError if isinstance(error, UsageError) else HeadraceError)(str(error)))
            except Exception as error:
                replies.send("log", traceback.format_exc())
                replies.send("error", HeadraceError(f"This is a bug in Headrace; please report it: {error!r}"))
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
