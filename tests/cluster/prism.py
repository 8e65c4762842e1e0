"""Beam's Prism runner in a process of its own, with separate Python workers.

Prism starts one worker for each of a job's environments, so each part of the stream is given an environment.
"""

import subprocess
from contextlib import suppress

import apache_beam as beam
import psutil
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.portable_runner import PortableRunner
from apache_beam.transforms.environments import ExternalEnvironment

from tests.support.project import ROOT

PRISM = ROOT / ".venv-prism" / "prism"
WORKER = ROOT / "tests" / "cluster" / "worker.py"
#: The network namespace is the test's own, so these ports are free.
JOB_PORT, POOL_PORT = 8073, 8074
OPTIONS = [
    "--runner=PortableRunner",
    f"--job_endpoint=localhost:{JOB_PORT}",
    "--environment_type=EXTERNAL",
    f"--environment_config=localhost:{POOL_PORT}",
]
#: Each worker, with the first step that it runs. It runs the following ones too, up to the next worker's.
WORKERS = {"reader": "Start", "archiver": "Batch messages", "writer": "Batch rows"}


class Prism:
    def __init__(self, log):
        self._log = log
        self._process = None

    def start(self):
        with open(self._log, "a") as log:
            command = [PRISM, f"--job_port={JOB_PORT}", "--serve_http=false", "--log_kind=text"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def kill(self):
        """Kill the runner, which loses every job's state and whatever is in flight, and then its workers."""
        self._process.kill()
        self._process.wait()
        for worker in self.workers():
            with suppress(psutil.NoSuchProcess):
                worker.kill()

    def workers(self, name=""):
        found = []
        for child in psutil.Process().children():
            with suppress(psutil.NoSuchProcess):
                if str(WORKER) in (command := child.cmdline()) and command[2].endswith(name):
                    found.append(child)
        return found

    def submit(self, build):
        options = PipelineOptions([*OPTIONS, "--streaming"])
        pipeline = beam.Pipeline(options=options)
        build(pipeline)
        graph = pipeline.to_runner_api(default_environment=ExternalEnvironment(f"localhost:{POOL_PORT}"))
        _share_among_workers(graph)
        return PortableRunner().run_portable_pipeline(graph, options)


def _share_among_workers(graph):
    parts = graph.components
    (shared,) = parts.environments
    for name in WORKERS:
        parts.environments[name].CopyFrom(parts.environments[shared])
    del parts.environments[shared]

    def assign(step, worker):
        if step.environment_id:
            step.environment_id = worker
        for inner in step.subtransforms:
            assign(parts.transforms[inner], worker)

    firsts, worker = {step: name for name, step in WORKERS.items()}, None
    for step in map(parts.transforms.get, parts.transforms[graph.root_transform_ids[0]].subtransforms):
        worker = firsts.pop(step.unique_name, worker)
        assign(step, worker)
    assert not firsts, "the graph has no such steps"
    for strategy in parts.windowing_strategies.values():
        strategy.environment_id = worker
