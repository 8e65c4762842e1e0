"""Work on daemon threads. An executor's thread would keep the process alive during an outage."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    """One thread, which does its work in order.

    Work that needs much memory should always get the same one. The allocator keeps some of what each thread has used.
    """

    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        threading.Thread(target=self._run, daemon=True).start()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._waiting.put((work, future))
        return future

    def close(self) -> None:
        """The thread ends once it has done what it was given."""
        self._waiting.put(None)

    def _run(self) -> None:
        for work, future in iter(self._waiting.get, None):
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)


def in_background(work: Callable[[], T]) -> Future[T]:
    thread = Background()
    future = thread.submit(work)
    thread.close()
    return future
