"""Batch work on this machine, shared between this process and one more for each further core.

Beam's own parallel modes are not the default here, since they open ports on every interface and do not notice a
worker that was killed. Nor is ProcessPoolExecutor: it either forks, which gRPC does not survive, or imports the user's
script again in each worker.
"""

import io
import logging
import os
import pickle
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, TypeVar

from headrace.errors import HeadraceError
from headrace.plan.job import Job

MOST_PROCESSES = 4
#: A process takes about as long to start as this much of the archive takes to decode.
WORTH_A_PROCESS_BYTES = 8_000_000

Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers:
    """The other processes. Each calls `work(item, job, folder)`, and is ended with the block."""

    def __init__(self, job: Job, folder: str) -> None:
        self._job, self._folder = job, folder
        self.others: list[Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for other in self.others:
            other.stop()

    def start_for(self, size: int, most: int = MOST_PROCESSES) -> None:
        """Have as many processes as this many bytes of the archive call for, counting this one."""
        count = min(os.cpu_count() or 1, MOST_PROCESSES, most, size // WORTH_A_PROCESS_BYTES)
        while len(self.others) + 1 < count:
            self.others.append(Worker(self._job, self._folder))

    def share(self, work: Callable[[Item, Job, str], Result], item: Item) -> Future[Result]:
        """Give the item to a process that has no other waiting for it, or else do it here and now."""
        for other in self.others:
            if other.unfinished < 2:
                return other.submit(work, item)
        done: Future[Result] = Future()
        done.set_result(work(item, self._job, self._folder))
        return done


class Worker:
    """It has its own session, so Ctrl-C reaches only the parent. -P keeps the user's folder off its path."""

    def __init__(self, job: Job, folder: str) -> None:
        self._job, self._folder = job, folder
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        self._asking = ThreadPoolExecutor(1)
        self._latest: list[Future[Any]] = []

    @property
    def unfinished(self) -> int:
        self._latest = [each for each in self._latest if not each.done()]
        return len(self._latest)

    def submit(self, work: Callable[[Item, Job, str], Result], item: Item) -> Future[Result]:
        self._latest.append(self._asking.submit(self._ask, (work, item, self._job, self._folder)))
        return self._latest[-1]

    def stop(self) -> None:
        self._process.kill()
        self._asking.shutdown(cancel_futures=True)
        with suppress(BrokenPipeError), self._process:
            pass

    def _ask(self, request: object) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None and replies is not None
        try:
            pickle.dump(request, requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            while isinstance(reply := pickle.load(replies), logging.LogRecord):
                logging.getLogger(reply.name).log(reply.levelno, "%s", reply.msg)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            raise failed(f"lost a worker process (status {status}; -9 often means that memory ran out)") from None
        if isinstance(reply, HeadraceError):
            raise reply
        return reply


def failed(how: str) -> HeadraceError:
    return HeadraceError(f"The batch job {how}, and nothing was published. Run the command again.")


class _ToParent(logging.Handler):
    """Sends a worker's log records, and its replies between them."""

    def __init__(self, pipe: io.BufferedWriter) -> None:
        super().__init__()
        self._pipe, self._sending = pipe, threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        self.send(logging.makeLogRecord({"name": record.name, "levelno": record.levelno, "msg": record.getMessage()}))

    def send(self, value: object) -> None:
        with self._sending:
            pickle.dump(value, self._pipe, pickle.HIGHEST_PROTOCOL)
            self._pipe.flush()


def _exit_with_parent() -> None:
    hung_up = select.poll()
    hung_up.register(0, select.POLLHUP)
    hung_up.poll()
    os._exit(1)


def _serve(parent: _ToParent) -> None:
    logging.root.addHandler(logging.NullHandler())  # The parent reports what goes wrong.
    logging.getLogger("headrace").addHandler(parent)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # The parent has been killed.
        while True:
            work, *arguments = pickle.load(sys.stdin.buffer)
            try:
                parent.send(work(*arguments))
            except HeadraceError as error:
                parent.send(HeadraceError(str(error)))


if __name__ == "__main__":
    with open(os.dup(1), "wb") as _replies:
        os.dup2(2, 1)  # Whatever a library prints must not get in among the replies.
        _serve(_ToParent(_replies))
