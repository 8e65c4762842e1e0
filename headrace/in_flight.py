"""Waiting for the messages that a consumer had looked at before an erasure was recorded, but had not yet stored."""

import fcntl
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

from headrace.backoff import poll
from headrace.target import Target

#: On Google Cloud, a consumer looks for new erasures this often. Locally it looks before each batch.
LOOK_EVERY_SECONDS = 5
#: What is stored later than this, as after an outage, is removed by the next rebuild of its day.
LONGEST_WAIT_SECONDS = 60.0


def _lock_file(target: Target) -> Path:
    return target.site / f"{target.name}.rounds"


def mark(target: Target, stack: ExitStack) -> None:
    """Until the stack is closed, `wait` waits. A consumer on Google Cloud has no such means, and does nothing here."""
    if target.is_local:
        with suppress(OSError):  # A full disk must not stop the consumer.
            fcntl.flock(stack.enter_context(_lock_file(target).open("ab")), fcntl.LOCK_SH)


def wait(target: Target, window: timedelta | None) -> bool:
    """False if a local consumer is known to be still at work on such messages."""
    if not target.is_local:
        time.sleep(LONGEST_WAIT_SECONDS + 2 * (window or timedelta()).total_seconds())
        return True
    with _lock_file(target).open("ab") as lock:
        # Later rounds lock a new file, so that a busy consumer cannot keep this one locked for ever.
        _lock_file(target).unlink(missing_ok=True)

        def is_free() -> bool:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        return bool(poll(is_free, LONGEST_WAIT_SECONDS, 0.5))
