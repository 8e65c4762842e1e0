"""A pipeline with local services of its own, and measuring one contender's process against it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.events import SPEC, Answer
from headrace.infra.local import process
from headrace.infra.provision import provision
from headrace.services import clients
from headrace.services.endpoints import Endpoints
from headrace.spec import load_spec
from headrace.target import Target

ROOT = Path(__file__).parents[1]


@dataclass
class Measured:
    events: int
    #: The whole process, and the part of it after its imports.
    seconds: float
    work_seconds: float
    #: With that of the local services.
    cpu_seconds: float
    peak_bytes: int
    services_peak_bytes: int
    report: dict

    @property
    def rate(self) -> float:
        return self.events / self.seconds

    @property
    def work_rate(self) -> float:
        return self.events / self.work_seconds


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spec = load_spec(folder / "pipeline.yaml")
        self.target = Target.of(self.spec)
        self.home = folder / ".headrace"

    def subscribe(self, name: str) -> str:
        """A further subscription, so that a peer reads the same messages from the same broker."""
        subscription = f"projects/{self.target.project}/subscriptions/{name}"
        clients.pubsub(self.target).ensure_subscription(subscription, self.target.topic)
        return subscription

    def start(self, *arguments: object, python: str = sys.executable, module: str = "peers") -> subprocess.Popen:
        environment = os.environ | {"PYTHONPATH": str(ROOT), "PUBSUB_EMULATOR_HOST": str(self.target.grpc_address())}
        command = [python, "-m", f"benchmarks.{module}", *map(str, arguments)]
        with (self.folder / "errors.log").open("wb") as errors:
            return subprocess.Popen(command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, stderr=errors)

    def measure(self, label: str, events: int | None, *arguments: object, **options: str) -> Measured:
        """With `events` None, the contender says how many it got through."""
        services = psutil.Process(Endpoints.read(self.home).pid)
        cpu_before, began = sum(services.cpu_times()[:2]), time.perf_counter()
        child = self.start(*arguments, **options)
        family, peak, services_peak = psutil.Process(child.pid), 0, 0
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            peak, services_peak = max(peak, _resident(family)), max(services_peak, services.memory_info().rss)
            time.sleep(0.1)
        seconds, (_, status, usage) = time.perf_counter() - began, ended
        if status or child.stdout is None:
            raise SystemExit(f"{label} failed:\n{(self.folder / 'errors.log').read_text()[-3000:]}")
        report = json.loads(child.stdout.read().splitlines()[-1])
        cpu = usage.ru_utime + usage.ru_stime + sum(services.cpu_times()[:2]) - cpu_before
        result = Measured(events or report["events"], seconds, report["seconds"], cpu, peak, services_peak, report)
        print(
            f"  {label:<34}{result.events:>11,}{seconds:>8.1f}{result.work_seconds:>8.1f}{result.work_rate:>11,.0f}"
            f"{cpu / result.events * 1e6:>9.1f}{peak / 1e6:>8,.0f}{services_peak / 1e6:>10,.0f}",
            flush=True,
        )
        return result

    def verify(self, table: str, answer: Answer) -> None:
        [found] = (
            clients.warehouse(self.target).query(f"SELECT COUNT(*) AS n, SUM(user_id) AS ids FROM {table}").to_pylist()
        )
        verify(table, [found["n"], found["ids"]], [answer.rows, answer.user_ids])


HEADINGS = (
    f"  {'':<34}{'events':>11}{'whole s':>8}{'work s':>8}{'work ev/s':>11}{'CPU µs':>9}{'MB':>8}{'server MB':>10}"
)


def verify(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise SystemExit(f"Wrong result from {what}: {found}, expected {expected}.")


def _resident(parent: psutil.Process) -> int:
    try:
        return sum(member.memory_info().rss for member in (parent, *parent.children(recursive=True)))
    except psutil.NoSuchProcess:
        return 0


@contextmanager
def rig(spec: str = SPEC, files: dict[str, bytes] | None = None) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as name:
        (Path(name) / "pipeline.yaml").write_text(spec)
        for path, content in (files or {}).items():
            (Path(name) / path).write_bytes(content)
        made = Rig(Path(name))
        process.start(made.home)
        try:
            provision(made.spec, made.target)
            yield made
        finally:
            process.stop(made.home)
