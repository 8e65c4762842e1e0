"""Finding the local services of a site, which is the folder that holds their data.

The services hold a lock on `services.lock` for as long as they run, and write their ports to `services.json`. The ports
count only while that lock is held. A copy of the folder has both files but not the lock, and the ports of stopped
services may since have gone to another site.
"""

import fcntl
import json
import os
import shlex
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from headrace.errors import ServiceError

#: The folder in which each environment has a home of its own.
ENVIRONMENTS = "environments"
LOCK_FILE = "services.lock"
PORTS_FILE = "services.json"
#: While this file exists, the warehouse's file may hold deleted values. The services write it anew when they stop.
REWRITE_MARK = "warehouse.rewrite"
#: Version 2 adds `site`.
VERSION = 2


class NotRunning(ServiceError):
    """The site's services are stopped, or are still starting."""


@dataclass(frozen=True)
class Endpoints:
    """How to reach the local services. The file holds a secret, so only its owner can read it."""

    pid: int
    #: This port serves both Pub/Sub and the Storage Write API.
    grpc_port: int
    sql_port: int
    secret: str

    @classmethod
    def read(cls, home: Path) -> Self:
        """The endpoints of the services that run in `home` at this moment. Call it again before each request."""
        try:
            if pid := lock_holder(home):
                stored = _stored(home)
                if stored["pid"] == pid:
                    return cls(pid, int(stored["grpc_port"]), int(stored["sql_port"]), str(stored["secret"]))
        except (OSError, ValueError, LookupError, TypeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is damaged"
            raise ServiceError(
                f"Cannot read {home / PORTS_FILE}, which says where the local services are: {cause}. "
                "As the user who started them, run `headrace down` and then `headrace up`."
            ) from None
        raise NotRunning(f"The local services are not running in {home}. Start them: {up_command(home)}")

    def write(self, home: Path) -> None:
        draft = home / f"{PORTS_FILE}.new"
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            json.dump({"version": VERSION, "site": _site(home), **asdict(self)}, file)
        draft.replace(home / PORTS_FILE)


def up_command(home: Path) -> str:
    """The command that starts the services of `home`, as a user would type it."""
    flag = f" --env {shlex.quote(unquote(home.name))}" if home.parent.name == ENVIRONMENTS else ""
    return f"headrace up{flag}"


def lock_holder(home: Path) -> int | None:
    """The process id of the services that run in `home`. It is 0 while they are writing it, and None if none run."""
    try:
        with open(home / LOCK_FILE, "rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(text) if (text := lock.read().strip()).isdigit() else 0
            # Closing the file would not be enough if another thread had forked in the meantime.
            fcntl.flock(lock, fcntl.LOCK_UN)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise ServiceError(f"Cannot read {home / LOCK_FILE}: {error.strerror}. Check its permissions.") from None
    return None


def last_ports(home: Path) -> tuple[int, int]:
    """The gRPC and SQL ports that this very folder last used, or zeros. A copy does not inherit the original's."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (stored := _stored(home))["site"] == _site(home):
            return int(stored["grpc_port"]), int(stored["sql_port"])
    return 0, 0


def _stored(home: Path) -> Any:
    return json.loads((home / PORTS_FILE).read_bytes())


def _site(home: Path) -> list[str | int]:
    """The path tells a folder from its copy, and the inode does so when the copy is put in the original's place."""
    return [str(home.resolve()), home.stat().st_ino]
