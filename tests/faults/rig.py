"""One pipeline on real processes and sockets, with the proxy between its commands and the local services."""

import itertools
import json
import multiprocessing
import os
import signal
import time
from contextlib import suppress

import psutil

from headrace.services import clients
from headrace.services.endpoints import Endpoints
from headrace.spec import load_spec
from headrace.target import Target
from tests.faults import launcher
from tests.faults.proxy import Abort, Proxy

PATIENCE_SECONDS = 120

# Forking spares each of hundreds of processes the seconds it takes to import Beam.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(launcher.PRELOAD)


def wait_for(what, reached):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := reached()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.02)
    return result


class Command:
    def __init__(self, process, output):
        self.process, self._output = process, output

    @property
    def log(self):
        path = self._output.with_suffix(".log")
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def output(self):
        return self._output.with_suffix(".out").read_text()

    @property
    def status(self):
        return self.process.exitcode

    def finish(self, *allowed):
        wait_for(f"{self._output} to end", lambda: self.status is not None)
        assert self.status in (allowed or [0]), f"{self._output} ended with {self.status}:\n{self.log[-3000:]}"
        return self

    def kill(self):
        self.process.kill()
        self.process.join()

    def drain(self):
        self.process.terminate()
        self.finish()


class Rig:
    def __init__(self, folder, spec, broker=None, files=None):
        self.folder = folder
        for name, text in {"pipeline.yaml": spec, **(files or {})}.items():
            (folder / name).write_text(text)
        (folder / "traps").mkdir()
        (folder / "logs").mkdir()
        self.home = folder / ".headrace"
        self.proxy = Proxy(self._locate)
        self._environment = {
            key: value for key, value in os.environ.items() if not key.startswith(("HEADRACE", "PUBSUB"))
        }
        self._environment |= {"PUBSUB_EMULATOR_HOST": broker} if broker else {}
        self._endpoints, self._commands, self._numbers = None, [], itertools.count()
        self.target = Target.of(load_spec(folder / "pipeline.yaml"))

    def __enter__(self):
        self.proxy.__enter__()
        self.up()
        return self

    def __exit__(self, *_):
        for command in self._commands:
            command.kill()
        self.kill_services()
        self.proxy.__exit__()

    def _locate(self):
        if (endpoints := self._endpoints) is None:
            raise Abort()
        return f"127.0.0.1:{endpoints.grpc_port}"

    @property
    def services_pid(self):
        return self._endpoints.pid

    def up(self):
        self.start("up", proxied=False).finish()
        self._endpoints = Endpoints.read(self.home)
        self._services = psutil.Process(self._endpoints.pid)

    def kill_services(self):
        self._endpoints = None
        with suppress(psutil.NoSuchProcess):
            self._services.send_signal(signal.SIGKILL)
            wait_for(
                "the services to die", lambda: self._services.status() == "zombie" and self._services.num_threads() == 1
            )

    def start(self, *arguments, patches=(), proxied=True):
        output = self.folder / "logs" / f"{next(self._numbers):04}-{arguments[0]}"
        settings = [str(each) for each in arguments], self.folder, output, self._environment
        process = _processes.Process(target=launcher.launch, args=(*settings, proxied and self.proxy.port, patches))
        process.start()
        self._commands = [*(each for each in self._commands if each.status is None), Command(process, output)]
        return self._commands[-1]

    def run(self, *arguments):
        return self.start(*arguments).finish()

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").output)

    def consumer(self, *patches):
        consumer = self.start("consume", patches=patches)
        wait_for("a consumer to start", lambda: "Consuming" in consumer.log or consumer.status is not None)
        assert consumer.status in (None, -signal.SIGKILL), consumer.log
        return consumer

    def query(self, sql):
        return list(zip(*clients.warehouse(self.target).query(sql).to_pydict().values(), strict=True))

    def set_trap(self, step, victim=""):
        """Returns whether it has been sprung, as a function."""
        draft = self.folder / "traps" / "draft"
        draft.write_text(str(victim))
        trap = draft.rename(draft.with_name(step))
        return lambda: not trap.exists()
