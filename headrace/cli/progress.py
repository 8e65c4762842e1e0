"""Showing how far a long command has come: a bar on a terminal, and otherwise a line in the log now and then."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from headrace.progress import OnProgress, WorkProgress

#: A step that ends within this time shows nothing.
BAR_AFTER_SECONDS = 2.0
LINE_EVERY_SECONDS = 10.0
TICK_SECONDS = 0.25

log = logging.getLogger(__name__)


class _Watch:
    """The latest progress, and when the command and its step began."""

    def __init__(self) -> None:
        self.now: WorkProgress | None = None
        self.busy_since = self._step_since = time.monotonic()

    def update(self, progress: WorkProgress) -> None:
        if self.now is None:
            self.busy_since = time.monotonic()
        if self.now is None or self.now.step != progress.step:
            self._step_since = time.monotonic()
        # `load --watch` goes on after its last day, with nothing to show until the next file comes.
        self.now = None if progress.days and progress.days_done == progress.days else progress

    def words(self, now: WorkProgress) -> str:
        days = f"{now.days_done:,} of {now.days:,} days done, " if now.days else ""
        seconds = (time.monotonic() - self._step_since) * (1 - now.share) / (now.share or 1)
        return f"{days}{timedelta(seconds=round(seconds)) if now.share else '-:--:--'} left"


@contextmanager
def showing_progress() -> Iterator[OnProgress]:
    watch, done = _Watch(), threading.Event()
    thread = threading.Thread(target=_draw if sys.stderr.isatty() else _log, args=(watch, done), daemon=True)
    thread.start()
    try:
        yield watch.update
    except KeyboardInterrupt:
        log.warning("Interrupted before the end. To finish, run the same command again.")
        raise
    finally:
        done.set()
        thread.join()


def _log(watch: _Watch, done: threading.Event) -> None:
    while not done.wait(LINE_EVERY_SECONDS):
        if now := watch.now:
            log.info("%s: %s.", now.step, watch.words(now))


def _draw(watch: _Watch, done: threading.Event) -> None:
    bar = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[words]}"),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = bar.add_task("", total=1, words="")
    while not done.wait(TICK_SECONDS):
        if (now := watch.now) and time.monotonic() - watch.busy_since >= BAR_AFTER_SECONDS:
            bar.update(task, description=now.step, completed=now.share, words=watch.words(now))
            bar.start()
        elif bar.live.is_started:
            bar.stop()
    if bar.live.is_started:
        bar.stop()
