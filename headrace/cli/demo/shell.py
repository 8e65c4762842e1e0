"""Running commands as a user would, in a folder and on services that last only as long as the demo."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from headrace.cli.output import say
from headrace.errors import HeadraceError
from headrace.infra.local import process
from headrace.services.warehouse.local import LocalWarehouse

#: These would point the demo at a user's own broker or data.
_NOT_INHERITED = ("PUBSUB_EMULATOR_HOST", "HEADRACE_HOME", "HEADRACE_LOG_FORMAT")


@dataclass(frozen=True)
class Shell:
    folder: Path

    def show(self, *arguments: str, status: int = 0) -> None:
        say(f"  $ headrace {subprocess.list2cmdline(arguments)}")
        done = self._run(arguments, status)
        for line in done.stdout.splitlines() or done.stderr.splitlines()[-1:]:
            say(f"  {line}")

    def json(self, *arguments: str) -> Any:
        return json.loads(self._run((*arguments, "--json"), 0).stdout)

    def query(self, sql: str) -> list[dict[str, Any]]:
        return LocalWarehouse(self.folder / ".headrace", 0).query(sql).to_pylist()

    def _run(self, arguments: tuple[str, ...], status: int) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [sys.executable, "-m", "headrace", *arguments],
            cwd=self.folder,
            env={name: value for name, value in os.environ.items() if name not in _NOT_INHERITED},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode != status:
            raise HeadraceError(
                f"`headrace {arguments[0]}` exited {done.returncode}, not {status}:\n{done.stdout}{done.stderr}"
            )
        return done


@contextmanager
def temporary_shell(keep: bool) -> Iterator[Shell]:
    """With `keep`, the folder stays if the demo gets to its end."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with ExitStack() as removal:
        folder = Path(tempfile.mkdtemp(prefix="headrace-demo-")).resolve()
        removal.callback(shutil.rmtree, folder)
        (folder / "pipeline.yaml").write_bytes((files("headrace.cli.demo") / "pipeline.yaml").read_bytes())
        try:
            yield Shell(folder)
        finally:
            process.stop(folder / ".headrace")
        if keep:
            removal.pop_all()
