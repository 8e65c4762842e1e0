"""Turning Ctrl-C and SIGTERM into a request to stop."""

import logging
import os
import signal
import sys
import threading

log = logging.getLogger(__name__)


def unwind_on_sigterm() -> None:
    """Let SIGTERM end the command as Ctrl-C does, so that it can cancel its batch job and remove what it staged."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def stop_on_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def drain_on_signal() -> threading.Event:
    """The first signal sets the event. The second ends the process at once."""
    stop, signalled = threading.Event(), False

    def handle(*_: object) -> None:
        nonlocal signalled
        if signalled:
            log.error("Stopped without draining. What was not acknowledged will be delivered again.")
            os._exit(1)
        signalled = True
        log.info("Draining. Signal again to exit at once.")
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop
