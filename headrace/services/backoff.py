"""Waiting for other services: the one policy for retrying a call that failed, and for polling until work is done."""

import logging
import math
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import tenacity

from headrace.errors import ServiceError

FIRST_WAIT_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 15.0
FIRST_POLL_SECONDS = 0.02
FOREVER = math.inf

T = TypeVar("T")
log = logging.getLogger(__name__)

#: Before every retry, each of these is called with the name of what failed. The consumer counts retries this way.
listeners: list[Callable[[str], None]] = []


_before_waiting: ContextVar[Callable[[], None]] = ContextVar("before_waiting", default=lambda: None)


@contextmanager
def before_each_wait(check: Callable[[], None]) -> Iterator[None]:
    """Within the block, `check` is called before any call is retried, and can end the retrying by raising."""
    token = _before_waiting.set(check)
    try:
        yield
    finally:
        _before_waiting.reset(token)


def wait_seconds(failures: int) -> float:
    """Waits double up to a cap. Jitter takes off less than half, so below the cap each is longer than the last."""
    return min(LONGEST_WAIT_SECONDS, FIRST_WAIT_SECONDS * 2 ** min(failures - 1, 20)) * random.uniform(0.6, 1.0)


def retry(what: str, call: Callable[[], T], patience_seconds: float) -> T:
    """Repeat `call` while it raises a transient ServiceError, for up to `patience_seconds` from its first failure.

    The time before that failure does not count, so a long job that fails near its end is tried again too. With FOREVER
    every ServiceError is waited out: to a streaming job, a missing table or permission is an outage too.
    """
    first_failure = math.inf

    def out_of_patience(_: tenacity.RetryCallState) -> bool:
        nonlocal first_failure
        now = time.monotonic()
        first_failure = min(first_failure, now)
        return now - first_failure >= patience_seconds

    def report(state: tenacity.RetryCallState) -> None:
        check = _before_waiting.get()
        with before_each_wait(lambda: None):  # The check's own calls may be retried too.
            check()
        error = state.outcome.exception() if state.outcome else None
        log.warning(
            "%s failed (attempt %d), retrying in %.2f s: %s", what, state.attempt_number, state.upcoming_sleep, error
        )
        for listener in listeners:
            listener(what)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, ServiceError) and (error.transient or patience_seconds == FOREVER)
        ),
        wait=lambda state: wait_seconds(state.attempt_number),
        stop=out_of_patience,
        before_sleep=report,
        reraise=True,
    )(call)


def poll(look: Callable[[], T | None], seconds: float, longest_wait_seconds: float = LONGEST_WAIT_SECONDS) -> T | None:
    """Call `look` until it gives something other than None or False, and return that. After `seconds`, return None.

    The waits between the calls grow up to `longest_wait_seconds`. An exception from `look` is passed on at once.
    """
    growing = tenacity.wait_exponential(FIRST_POLL_SECONDS, longest_wait_seconds, exp_base=1.5)
    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda found: found is None or found is False),
        wait=lambda state: min(growing(state), max(0.0, seconds - (state.seconds_since_start or 0.0))),
        stop=tenacity.stop_after_delay(seconds),
        retry_error_callback=lambda _: None,
    )(look)
