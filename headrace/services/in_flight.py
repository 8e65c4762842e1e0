"""Waiting for the messages that a consumer had judged before an erasure or a new plan, but had not yet stored."""

import fcntl
import logging
import os
import time
import uuid
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

from headrace.errors import HeadraceError
from headrace.services.backoff import poll
from headrace.target import Target

#: On Google Cloud, a consumer looks for new erasures and a new plan this often. Locally it looks before each batch.
LOOK_EVERY_SECONDS = 5
#: What is stored later than this, as after an outage, is removed by the next rebuild of its day.
LONGEST_WAIT_SECONDS = 60.0

log = logging.getLogger(__name__)


def _lock_file(target: Target) -> Path:
    return target.site / f"{target.name}.rounds"


def mark(target: Target, stack: ExitStack) -> None:
    """Until the stack is closed, `wait` waits. A consumer on Google Cloud has no such means, and does nothing here."""
    with suppress(OSError):  # A full disk must not stop the consumer.
        while target.is_local:
            fcntl.flock(lock := stack.enter_context(_lock_file(target).open("ab")), fcntl.LOCK_SH)
            if os.fstat(lock.fileno()).st_nlink:  # Otherwise `wait` removed it just before it was locked.
                return


def wait(target: Target, window: timedelta | None) -> bool:
    """False if a local consumer is known to be still at work on such messages."""
    if not target.is_local:
        time.sleep(LONGEST_WAIT_SECONDS + 2 * (window or timedelta()).total_seconds())
        return True
    # Later rounds lock a new file, so that a busy consumer cannot keep this one locked for ever. It stays until it is
    # free, so that a command which is run again, or at the same time, waits for it too.
    current = _lock_file(target)
    with suppress(FileNotFoundError):
        current.rename(f"{current}.{uuid.uuid4().hex}")
    earlier = list(target.site.glob(f"{current.name}.*"))
    return bool(poll(lambda: all(map(_remove_if_free, earlier)), LONGEST_WAIT_SECONDS, 0.5))


def _remove_if_free(path: Path) -> bool:
    with suppress(FileNotFoundError), path.open("rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        path.unlink()
    return True


def require_ended(target: Target, window: timedelta | None) -> None:
    """Wait until no consumer can still store a column that the applied plan keeps out of the tables."""
    if not target.is_local:
        log.info("Waiting about a minute for any running job to take up the spec.")
    if not wait(target, window):
        raise HeadraceError(
            "A consumer is stalled, and may yet store a column that has `store: false`. Let it carry on or stop it, "
            f"and then clear the column: {target.command('up')}"
        )
