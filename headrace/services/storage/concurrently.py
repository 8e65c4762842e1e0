"""Making many requests of a store at once. Each spends nearly all its time waiting for a reply."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

REQUESTS_AT_ONCE = 32

T = TypeVar("T")
R = TypeVar("R")


@contextmanager
def under_way(call: Callable[[T], R], items: Sequence[T], at_once: int = REQUESTS_AT_ONCE) -> Iterator[Iterator[R]]:
    """The results in order, each as it is ready. Leaving the block waits for the calls that have begun, and no more."""
    if len(items) < 2:
        yield map(call, items)
        return
    pool = ThreadPoolExecutor(at_once)
    try:
        yield pool.map(call, items)
    finally:
        pool.shutdown(cancel_futures=True)


def each(call: Callable[[T], R], items: Sequence[T]) -> list[R]:
    with under_way(call, items) as results:
        return list(results)
