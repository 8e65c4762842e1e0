"""`load --watch`: each new, complete file in a folder is loaded once."""

import fcntl
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from headrace import files
from headrace.errors import ServiceError, UsageError
from headrace.files import paths
from headrace.replay.load.delivery import receive
from headrace.replay.load.loader import Loader
from headrace.replay.load.readings import without_partition
from headrace.replay.runs.record import Run

POLL_SECONDS = 0.5
RETRY_SECONDS = 10.0
log = logging.getLogger(__name__)

#: A file's path, size and time of last change.
Version = tuple[str, int, int]


def watch(
    folder: str, options: files.ReadOptions, settle_seconds: float, start: Callable[[], Loader], stop: threading.Event
) -> Iterator[Run]:
    """`start` is called for each file, so that each meets the spec as it then is."""
    if not Path(folder).is_dir():
        raise UsageError(f"--watch needs a local folder; {folder} is not one. For a bucket, see docs/google-cloud.md.")
    log.info("Watching %s. Ctrl-C stops.", folder)
    due: dict[Version, float] = {}
    named: set[str] = set()
    while not stop.is_set():
        now = time.monotonic()
        wanted, skipped = paths.scan(folder, options)
        if new := [path for path in skipped if path not in named and not paths.is_unfinished(path)]:
            log.warning("%s", paths.skipped_note(new))
        named, found = set(skipped), {file.path: file for file in wanted}
        due = {version: due.get(version, now + settle_seconds) for version in _versions(found)}
        for version in due:
            if due[version] > now or stop.is_set() or _being_written(version[0]) or version != _version(version[0]):
                continue
            try:
                yield from _load_once(start(), found[version[0]])
                due[version] = float("inf")
            except (ServiceError, UsageError) as error:
                log.error("%s\n%s will be tried again.", error, version[0])
                due[version] = time.monotonic() + RETRY_SECONDS
        stop.wait(POLL_SECONDS)


def _load_once(loader: Loader, file: files.DataFile) -> Iterator[Run]:
    """A file is noted as done after its rebuild, so a watcher that is killed in between finishes when it restarts."""
    job = loader.rebuild.job
    with loader.at_work() as means:
        try:
            with means.workers, receive(job.spec, file, loader.options, loader.day) as delivery:
                # A file that was watched before its partition's values were read is not new either.
                earlier = [delivery.content_id] if without_partition(job.archive, delivery) else []
                if any(map(job.archive.loads.watched, [delivery.file_id, *earlier])):
                    return
                load = loader.archive(means, delivery)
        except UsageError as error:
            log.error("%s\nNothing was loaded from %s. It will be read again if it changes.", error, file.path)
            return
        yield from loader.publish(means, [load])
    job.archive.loads.finish_watching(delivery.file_id)
    for problem in loader.problems:
        log.error("%s", problem)


def _version(path: str) -> Version | None:
    with suppress(FileNotFoundError):
        status = os.stat(path)
        return path, status.st_size, status.st_mtime_ns
    return None


def _versions(found: Iterable[str]) -> list[Version]:
    """Oldest first."""
    return sorted(filter(None, map(_version, found)), key=lambda version: version[2])


def _being_written(path: str) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Elsewhere, settling is the only sign."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    try:
        with open(path, "rb") as file:
            # A writer that opens the file during the lease causes a signal. SIGURG is ignored; SIGIO would kill us.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
