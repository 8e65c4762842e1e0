"""Starting and stopping the local services. A lock on a file, not a stored pid, says whether they are alive."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from headrace.endpoints import Endpoints
from headrace.errors import HeadraceError, ServiceError

START_SECONDS = 120
STOP_SECONDS = 20


@contextmanager
def claim(home: Path) -> Iterator[None]:
    """Held by the services for as long as they run. The file holds their pid."""
    _make_home(home)
    with open(home / "services.lock", "a") as lock:

        def take() -> bool:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        if not _wait(take, 1):  # `_holder` takes it for a moment too.
            raise HeadraceError(f"The local services are already running in {home}. Stop them: headrace down")
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield


def _holder(home: Path) -> int | None:
    """The services' pid; 0 while they are still writing it; None if they are not running."""
    with suppress(FileNotFoundError, NotADirectoryError), open(home / "services.lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(lock.read() or 0)
    return None


def running(home: Path) -> bool:
    with suppress(ServiceError):
        return _holder(home) == Endpoints.read(home).pid
    return False


def start(home: Path) -> bool:
    """Start the services in the background and wait until they answer. False if they were running."""
    if running(home):
        return False
    _make_home(home)
    with open(home / "services.log", "ab") as log:
        command = [sys.executable, "-P", "-m", "headrace.infra.local.server", str(home)]
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=home, start_new_session=True
        )
    _wait(lambda: running(home) or (child.poll() is not None and _holder(home) is None), START_SECONDS)
    if not running(home):
        last_line = (home / "services.log").read_text(errors="replace").strip().rpartition("\n")[2]
        raise HeadraceError(f"The local services did not start: {last_line}\nMore is in {home / 'services.log'}.")
    return True


def stop(home: Path) -> bool:
    """False if they were not running. Killing them, if they are slow to go, loses nothing."""
    if _holder(home) is None:
        return False
    _wait(lambda: _holder(home) != 0, 1)
    for number in (signal.SIGTERM, signal.SIGKILL):
        if pid := _holder(home):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        if _wait(lambda: _holder(home) is None, STOP_SECONDS):
            return True
    raise HeadraceError(f"The local services in {home} did not stop. If they run in a container, stop that.")


def _make_home(home: Path) -> None:
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            home.mkdir(mode=0o700)
            (home / ".gitignore").write_text("*\n")
        (home / "services.log").touch()
    except OSError as error:
        raise HeadraceError(
            f"Cannot write in {home}: {error.strerror}. Set HEADRACE_HOME to another folder."
        ) from error


def _wait(done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
