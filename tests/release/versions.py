"""A released Headrace and the working tree's, each in a process of its own."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import tarfile
import tomllib
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
import tenacity
from prometheus_client.parser import text_string_to_metric_families

from headrace.infra.local import process
from tests.support.environments import ROOT, Environment, outside_the_checkout

COMMITS = {"0.1.0": "4744c92", "0.2.0": "262908f"}


def install_release(folder, release="0.1.0"):
    """An environment that holds the release and no other Headrace, so its services and workers are the release's."""
    commit = COMMITS[release]
    try:
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this needs git, and a clone that has commit {commit}")
    environment = Environment(folder)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(environment.packages, filter="data")
    project = tomllib.loads((environment.packages / "pyproject.toml").read_text())["project"]
    groups = {"console_scripts": project["scripts"], **project.get("entry-points", {})}
    lines = [line for group, to in groups.items() for line in (f"[{group}]", *(f"{name} = {to[name]}" for name in to))]
    metadata = environment.packages / f"headrace-{project['version']}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: headrace\nVersion: {project['version']}\n")
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    return environment


@contextmanager
def side_by_side(environment, folder):
    """The release that `environment` holds and the working tree, both at work in `folder`."""
    with ExitStack() as stack:
        stack.callback(process.stop, folder / ".headrace")
        old = stack.enter_context(closing(Version(environment.python, folder, outside_the_checkout())))
        new = stack.enter_context(closing(Version(sys.executable, folder, os.environ)))
        yield SimpleNamespace(old=old, new=new, environment=environment)


class Version:
    """Runs one version's commands in `folder`, and notes the JSON keys and the metrics that they give."""

    def __init__(self, python, folder, variables):
        self.folder = folder
        self.keys = defaultdict(set)
        self.metrics = {}
        command = [python, "-P", Path(__file__).with_name("driver.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._driver = subprocess.Popen(command, cwd=folder, env=variables, **pipes)

    def close(self):
        self._driver.kill()
        self._driver.communicate()

    def ask(self, function, *arguments):
        self._send(function, *arguments)
        return self._reply()

    def run(self, command, *arguments, status=0, variables=None):
        self._send("run", [*command.split(), *map(str, arguments)], variables or {})
        return self._output(status)

    def json(self, command, *arguments, **options):
        return self._noted(command, self.run(command, *arguments, "--json", **options))

    def consume(self, messages):
        """Run the consumer until its metrics say that this many messages have come, then drain it."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._send("run", ["consume", "--metrics-port", str(port), "--json"])
        for attempt in tenacity.Retrying(wait=tenacity.wait_fixed(0.1), stop=tenacity.stop_after_delay(120)):
            with attempt:
                page = requests.get(f"http://127.0.0.1:{port}/metrics", timeout=10).text
                samples = [sample for family in text_string_to_metric_families(page) for sample in family.samples]
                assert {sample.name: sample.value for sample in samples}["headrace_received_total"] >= messages
        self.metrics = {sample.name: sample.labels for sample in samples}
        self._driver.send_signal(signal.SIGTERM)
        return self._noted("consume", self._output(0))

    def _send(self, *request):
        print(json.dumps(request), file=self._driver.stdin, flush=True)

    def _reply(self):
        line = self._driver.stdout.readline()
        assert line, "the command raised: its traceback is in the captured stderr"
        return json.loads(line)

    def _output(self, status):
        done = self._reply()
        assert done["status"] == status, done
        return done["stdout"]

    def _noted(self, command, output):
        value = json.loads(output)
        self.keys[command] |= set(_keys(value))
        return value


def _keys(value, path=""):
    """Paths such as `.days[].status`."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield f"{path}.{key}"
            yield from _keys(child, f"{path}.{key}")
    elif isinstance(value, list):
        for child in value:
            yield from _keys(child, f"{path}[]")
