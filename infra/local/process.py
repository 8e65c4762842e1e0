"""Starting and stopping the local services. A lock on a file, not a stored pid, says whether they are alive."""

import errno
import fcntl
import json
import logging
import os
import select
import signal
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from headrace.errors import HeadraceError
from headrace.services.backoff import poll
from headrace.services.endpoints import LOCK_FILE, REWRITE_MARK, Endpoints, NotRunning, lock_holder
from headrace.target import Target

LOG_FILE = "services.log"
START_SECONDS = 120
STOP_SECONDS = 20
#: After an erasure or an expiry, stopping includes a copy of the whole warehouse.
REWRITE_SECONDS = 3_600
LONGEST_POLL_SECONDS = 0.05

log = logging.getLogger(__name__)


@contextmanager
def locked(home: Path) -> Iterator[None]:
    """The services hold this lock for as long as they run. The file holds their pid."""
    _make_home(home)
    with open(home / LOCK_FILE, "ab", buffering=0) as lock:

        def take() -> bool:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        # One try is not enough, because `lock_holder` takes the lock for a moment too.
        if not poll(take, 1, LONGEST_POLL_SECONDS):
            raise HeadraceError(f"The local services are already running in {home}. Stop them: headrace down")
        lock.truncate(0)
        lock.write(b"%d\n" % os.getpid())
        yield


def running(home: Path) -> bool:
    try:
        Endpoints.read(home)
    except NotRunning:
        return False
    return True


def start(home: Path) -> bool:
    """Start the services in the background and wait until they answer. False if they were running.

    What they warn of while they start, such as a damaged file, is logged here as a warning.
    """
    _make_home(home)
    if lock_holder(home) is None or not _await_other_start(home):
        problem = _launch(home)
        # Of two commands that start the services at once, one fails to get the lock and waits for the other.
        if problem and not _await_other_start(home):
            raise HeadraceError(problem)
        return True
    return False


def stop(home: Path) -> bool:
    """False if they were not running. If they are slow to stop they are killed, which loses nothing."""
    stopped = lock_holder(home) is not None and _stop(home)
    if (home / REWRITE_MARK).exists():
        log.warning(
            "Erased or expired values may still be in the warehouse's file. Run `headrace up` and `headrace down` to "
            "write it anew. If this comes again, read %s.",
            home / LOG_FILE,
        )
    return stopped


def _stop(home: Path) -> bool:
    poll(lambda: lock_holder(home) != 0, 1, LONGEST_POLL_SECONDS)
    for number in (signal.SIGTERM, signal.SIGKILL):
        if pid := lock_holder(home):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        rewriting = number == signal.SIGTERM and (home / REWRITE_MARK).exists()
        if poll(
            lambda: lock_holder(home) is None, REWRITE_SECONDS if rewriting else STOP_SECONDS, LONGEST_POLL_SECONDS
        ):
            return True
    raise HeadraceError(f"The local services in {home} did not stop. If they run in a container, stop that.")


def start_failure(home: Path, error: OSError) -> HeadraceError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    path = error.filename2 or error.filename or home
    return HeadraceError(
        f"The local services cannot use {path}: {error.strerror or error}. "
        f"{'Free some disk space' if full else 'Mend that'} and try again, or set HEADRACE_HOME to another folder."
    )


def _launch(home: Path) -> str | None:
    """Start the services' process, and return why it failed, if it did.

    The process reports through a pipe, because on a full disk it cannot write to its log.
    """
    log_path = home / LOG_FILE
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        with open(writing, "wb"), open(log_path, "ab") as output:
            logged_before = output.tell()
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "headrace.infra.local.server", str(home), str(writing)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[writing],
                cwd=home,
                start_new_session=True,
            )
        if not select.select([pipe], [], [], START_SECONDS)[0]:
            raise _too_slow(home)
        line = pipe.readline()
    if not line:
        status = child.wait()
        ending = f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
        last_line = log_path.read_bytes()[logged_before:].decode(errors="replace").strip().rpartition("\n")[2]
        return f"The local services did not start: their process {ending}. {last_line}\nMore is in {log_path}."
    report = json.loads(line)
    for warning in report["warnings"]:
        log.warning("%s", warning)
    if report["error"]:
        child.wait()
    return report["error"]


def _await_other_start(home: Path) -> bool:
    """Wait while the lock is held by services that do not answer yet. True if they then run."""

    def settled() -> bool:
        with suppress(HeadraceError):
            return running(home) or lock_holder(home) is None
        return False

    # Services that are starting mend `services.json` at once. If it stays unreadable, `running` raises the cause.
    poll(settled, 1, LONGEST_POLL_SECONDS)
    if not poll(lambda: running(home) or lock_holder(home) is None, START_SECONDS, LONGEST_POLL_SECONDS):
        raise _too_slow(home)
    return running(home)


def _too_slow(home: Path) -> HeadraceError:
    return HeadraceError(
        f"The local services have not answered in {START_SECONDS} s. Read {home / LOG_FILE}, then run `headrace up` "
        "to wait longer, or `headrace down` to stop them."
    )


def make_folders(target: Target) -> None:
    """Call this before starting a target's services. An environment's folder is inside that of the others."""
    root = target.local_root
    _make_private(root)
    if not target.site.exists() and (root / "archive" / target.name).exists():
        log.warning(
            "The environment %s has data of its own, and starts empty. What %s holds is there without --env. "
            "If an earlier version stored it under --env, the changelog says how to move it.",
            *(target.environment, root),
        )


def _make_home(home: Path) -> None:
    _make_private(home)
    try:
        (home / LOG_FILE).open("ab").close()
    except OSError as error:
        raise start_failure(home, error) from error


def _make_private(folder: Path) -> None:
    """No other user can reach anything in the folder, whoever made it and whatever the modes of its files."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.stat()
        if found.st_uid != os.geteuid() or found.st_mode & stat.S_ISVTX:
            raise HeadraceError(
                f"{folder} belongs to another user, or is shared as /tmp is, so the data in it would not be private. "
                "Run this as its owner, make it yours with chown, or set HEADRACE_HOME to a new folder."
            )
        if found.st_mode & 0o077:
            folder.chmod(found.st_mode & 0o700)
        if not any(folder.iterdir()):
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise start_failure(folder, error) from error
