"""A pipeline in a temporary folder, with its own local services, driven through the command line."""

import io
import json
import logging
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest

from headrace import Pipeline, cli
from headrace.display import plain, records
from headrace.infra.local import process
from headrace.infra.provision import provision
from headrace.services import clients
from headrace.spec import load_spec
from headrace.target import Target

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
HEADRACE = str(Path(sys.executable).with_name("headrace"))

needs_shared_data = pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="the public sample files are absent")


def example_spec(name):
    """One of the specs that go with the public sample files."""
    return (SHARED / "examples" / f"{name}.yaml").read_text().replace("../data/", f"{SHARED}/data/")


def limited(command, **limits):
    """The command under these limits, such as RLIMIT_CPU=20.

    `preexec_fn` would fork the tests' process, and gRPC now and then aborts a child that is forked while it is busy.
    """
    settings = "".join(f"resource.setrlimit(resource.{name}, ({most}, {most})); " for name, most in limits.items())
    return [sys.executable, "-c", f"import os, resource, sys; {settings}os.execv(sys.argv[1], sys.argv[1:])", *command]


def encoded(event):
    return event if isinstance(event, bytes) else json.dumps(event).encode()


class Project:
    def __init__(self, folder, spec_text):
        self.folder = folder
        self.home = folder / ".headrace"
        self.processes = []
        self.write_spec(spec_text)

    def write_spec(self, text):
        self.write("pipeline.yaml", text)

    def write(self, name, content):
        """Write text, bytes, or a list of events as JSON Lines."""
        if isinstance(content, list):
            content = b"".join(encoded(event) + b"\n" for event in content)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    @property
    def pipeline(self):
        return Pipeline(self.folder / "pipeline.yaml")

    @property
    def spec(self):
        return load_spec(self.folder / "pipeline.yaml")

    @property
    def target(self):
        return Target.of(self.spec)

    def up(self):
        process.start(self.home)
        provision(self.spec, self.target)

    def close(self):
        for child in self.processes:
            child.kill()
            child.communicate()
        process.stop(self.home)

    def start(self, *arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        command = [HEADRACE, *map(str, arguments)]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=os.environ | (env or {}), **options))
        return self.processes[-1]

    def run(self, *arguments, status=0, env=None, input=None, timeout=200):
        """Run a command and check its exit status; `status=None` accepts any."""
        child = self.start(*arguments, env=env, stdin=subprocess.PIPE)
        stdout, stderr = child.communicate(input, timeout)
        self.processes.remove(child)
        assert "Traceback" not in stderr, stderr
        assert status in (None, child.returncode), f"exit {child.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(arguments, child.returncode, stdout, stderr)

    def call(self, *arguments, status=0):
        """Run a command with --json in this process, which saves importing Beam again. Adds `value` to the result."""
        stdout, stderr = io.StringIO(), io.StringIO()
        handlers = logging.root.handlers[:]
        with chdir(self.folder), redirect_stdout(stdout), redirect_stderr(stderr), pytest.raises(SystemExit) as ended:
            cli.run([*map(str, arguments), "--json"])
        logging.root.handlers[:] = handlers
        assert status in (None, ended.value.code), f"exit {ended.value.code}\n{stdout.getvalue()}\n{stderr.getvalue()}"
        return SimpleNamespace(value=json.loads(stdout.getvalue() or "null"), stderr=stderr.getvalue())

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def query(self, sql):
        """The rows as `headrace query --json` gives them, without the cost of a process."""
        return plain(records(clients.warehouse(self.target).query(sql)))

    def publish(self, events):
        data = pa.array(map(encoded, events), pa.binary())
        clients.pubsub(self.target).publish(
            self.target.topic, pa.table({"data": data, "attributes": pa.nulls(len(data), pa.string())})
        )
