"""The user's `transform`: a Python function from one event to another.

It runs in a process of its own, a batch of records at a time. So whatever it prints, and however it ends, only the
record that it was working on is affected.
"""

import logging
import mmap
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import IO, Any

import msgspec
import xxhash

from headrace import limits
from headrace.decode import transform_worker
from headrace.decode.transform_worker import LENGTH, Result
from headrace.errors import UsageError
from headrace.spec import Spec

#: Each thread that transforms needs a process to itself, and a worker on Dataflow can have many threads.
MOST_PROCESSES = 8
#: A process that has not answered is looked at this often.
TICK_SECONDS = 0.1
#: A command decodes a record several times, so those that hung or crashed are remembered: this many, until there has
#: been no new one for this long. A later redrive is then tried afresh.
REMEMBERED_FAILURES = 10_000
REMEMBERED_SECONDS = 60

log = logging.getLogger(__name__)


class Transform:
    """Threads may share it. Its processes end when it is freed."""

    def __init__(self, spec: Spec, files: Mapping[str, bytes]) -> None:
        """The source comes from the plan, so a worker needs no copy of the file. Raises UsageError if it is unfit."""
        assert spec.transform is not None
        self._path, _, function = spec.transform.rpartition(":")
        # An exception's own words may hold a value of the event, and so may whatever is printed.
        self._loading = (self._path, function, files[self._path], not spec.unstored)
        self._output = _Output(self._path, is_private=bool(spec.unstored or spec.subject))
        self._failures: dict[bytes, str] = {}
        self._failed_at = 0.0
        self._room = threading.Semaphore(MOST_PROCESSES)
        self._idle = [self._start()]

    def __call__(self, records: list[bytes]) -> list[Result]:
        """One result for each record. A part in which the process fails is done again, around the record at fault."""
        results: list[Result] = [None] * len(records)
        rows = list(range(len(records)))
        if time.monotonic() - self._failed_at > REMEMBERED_SECONDS:
            self._failures.clear()
        if self._failures:
            results = [self._failures.get(xxhash.xxh3_128_digest(record)) for record in records]
            rows = [row for row in rows if results[row] is None]
        parts = [rows]
        while parts:
            if not (rows := parts.pop()):
                continue
            try:
                answers = self._attempt([records[row] for row in rows])
            except _Failure as failure:
                parts += [rows[failure.place + 1 :], rows[: failure.place]]
                row = rows[failure.place]
                if failure.is_certain:
                    results[row] = f"the transform {failure}"
                    if len(self._failures) < REMEMBERED_FAILURES:
                        self._failed_at = time.monotonic()
                        self._failures[xxhash.xxh3_128_digest(records[row])] = f"the transform {failure}"
                else:
                    parts.append([row])
            else:
                for row, answer in zip(rows, answers, strict=True):
                    results[row] = answer
        return results

    def _attempt(self, records: list[bytes]) -> list[Result]:
        with self._room:
            try:
                process = self._idle.pop()
            except IndexError:
                process = None
            if process is None or not process.is_running():
                process = self._start()
            results = process.ask(records, limits.TRANSFORM_SECONDS)
            self._idle.append(process)
            return results

    def _start(self) -> "_Process":
        process = _Process(self._output)
        try:
            problems = process.ask(self._loading, limits.TRANSFORM_LOAD_SECONDS)
        except _Failure as failure:
            problems = [f"{failure} as it was loaded. Mend the file."]
        if problems:
            process.stop()
            raise UsageError(f"transform: {self._path} {problems[0]}")
        return process


class _Failure(Exception):
    """The process ended or hung while it was at the record with this place in the request."""

    def __init__(self, how: str, place: int, is_certain: bool) -> None:
        super().__init__(how)
        self.place = place
        #: An earlier record, or a signal from outside, may have ended a process. The record then gets a new one.
        self.is_certain = is_certain


class _Output:
    """Passes on to the log what the transform prints."""

    def __init__(self, path: str, is_private: bool) -> None:
        self._path, self._is_private, self._explained = path, is_private, False

    def write(self, printed: bytes) -> None:
        if not self._is_private:
            for line in printed[: limits.PRINTED_BYTES].decode(errors="replace").splitlines():
                log.warning("%s printed: %s", self._path, line)
            if len(printed) > limits.PRINTED_BYTES:
                log.warning("%s printed more, which is left out.", self._path)
        elif printed and not self._explained:
            self._explained = True
            log.warning("What %s prints is not logged, since the spec has `subject` or `store: false`.", self._path)


class _Process:
    def __init__(self, output: _Output) -> None:
        self._output, self._requests = output, 0
        with ExitStack() as mine, ExitStack() as theirs:
            self._connection, connected = socket.socketpair()
            mine.enter_context(self._connection)
            theirs.enter_context(connected)
            lifeline, held = os.pipe()
            theirs.callback(os.close, lifeline)
            mine.callback(os.close, held)
            shared = theirs.enter_context(_unnamed_file())
            shared.truncate(8)
            self._progress = memoryview(mmap.mmap(shared.fileno(), 0)).cast("q")
            descriptors = [connected.fileno(), lifeline, shared.fileno()]
            settings = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8:replace"}
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-u", transform_worker.__file__, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
                # With a fixed seed, a set has the same order in the stream and in a replay.
                env={"PYTHONHASHSEED": "0", **os.environ, **settings},
                start_new_session=True,  # Ctrl-C then reaches only the parent, which drains.
            )
            assert self._child.stdout is not None
            self._printed = mine.enter_context(self._child.stdout).fileno()
            mine.callback(_kill, self._child)
            self.stop = weakref.finalize(self, mine.pop_all().close)

    def is_running(self) -> bool:
        """This is also false in a forked copy of this process, which so starts one of its own."""
        return self._child.poll() is None

    def ask(self, request: object, seconds: float) -> Any:
        """The reply. Raises _Failure if the process ends, or stays at one record for `seconds`."""
        printed = bytearray()
        self._progress[0] = 0
        self._requests += 1
        try:
            self._connection.settimeout(seconds)
            with suppress(OSError):  # The wait for the reply finds out what became of the process.
                transform_worker.send(self._connection, request)
            return self._reply(printed, seconds)
        except BaseException:
            self.stop()
            raise
        finally:
            self._output.write(bytes(printed))

    def _reply(self, printed: bytearray, seconds: float) -> Any:
        reply, watched = bytearray(), select.poll()
        for descriptor in (self._connection.fileno(), self._printed):
            watched.register(descriptor, select.POLLIN)
        place, waited, looked_at = 0, 0.0, time.monotonic()
        while len(reply) < LENGTH.size or len(reply) < LENGTH.size + LENGTH.unpack_from(reply)[0]:
            has_ended, size = not self.is_running(), len(reply)
            for descriptor, _ in watched.poll(0 if has_ended else TICK_SECONDS * 1_000):
                if not (piece := _read(descriptor)):
                    watched.unregister(descriptor)
                    with suppress(subprocess.TimeoutExpired):  # A process that closes its files is usually ending.
                        self._child.wait(TICK_SECONDS)
                elif descriptor != self._printed:
                    reply += piece
                elif len(printed) <= limits.PRINTED_BYTES:
                    printed += piece
            now = time.monotonic()
            # Time in which this process did not run either, as when the machine slept, does not count.
            waited, looked_at = waited + min(now - looked_at, 5 * TICK_SECONDS), now
            if place != self._progress[0] or size != len(reply):
                place, waited = self._progress[0], 0.0
            if has_ended and size == len(reply):
                # The first request loaded the transform.
                raise _Failure(_ending(self._child.returncode), place, self._requests <= 2 and place == 0)
            if waited > seconds:
                raise _Failure(f"did not return within {seconds:g} s", place, is_certain=True)
        return msgspec.msgpack.decode(memoryview(reply)[LENGTH.size :])


def _unnamed_file() -> IO[bytes]:
    """Linux can make one in memory, even when the disk is full."""
    return open(os.memfd_create("progress"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 18)
    except ConnectionResetError:
        return b""


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by {next((each.name for each in signal.Signals if each == -status), 'a signal')}"


def _kill(child: "subprocess.Popen[bytes]") -> None:
    """Whatever the transform has started goes with it."""
    if child.poll() is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
