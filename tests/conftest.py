import itertools
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import offline
from tests.support.brokers import broker  # noqa: F401
from tests.support.project import Project
from tests.support.quick import Quick

# `make test-cluster`, `make test-install` and `make test-memory` run these.
collect_ignore = ["cluster", "install", "memory"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No test may reach the user's own emulators, except through the `broker` fixture, which has read its variable by now.
for service in ("PUBSUB", "STORAGE", "BIGQUERY", "DATAFLOW"):
    os.environ.pop(f"{service}_EMULATOR_HOST", None)
os.environ.pop("HEADRACE_HOME", None)
os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip each test that starts a process or a server")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    descriptor, refusals = tempfile.mkstemp(prefix="headrace-refusals-")
    os.close(descriptor)
    config.add_cleanup(lambda: os.remove(os.environ.pop(offline.REFUSALS)))
    os.environ[offline.REFUSALS] = refusals
    startup = str(Path(offline.__file__).with_name("startup"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")]))
    offline.install()
    config.addinivalue_line("markers", "emulator: runs on Google's Pub/Sub emulator, in `make test-emulator`")
    if config.getoption("quick"):
        config.pluginmanager.register(Quick())


@pytest.fixture(autouse=True)
def loopback_only(request):
    """Fails a test that tried to reach another machine, even if a library swallowed the refusal."""
    refusals = Path(os.environ[offline.REFUSALS])
    if "[real_project" in request.node.name:  # These run only when the user names a Google Cloud project for them.
        del os.environ[offline.REFUSALS]
    yield
    os.environ[offline.REFUSALS] = str(refusals)
    refused = refusals.read_text().split()
    refusals.write_text("")
    assert not refused, "tests reach loopback only"


@pytest.fixture
def project(tmp_path):
    """Makes a running pipeline from the text of a spec; with `up=False`, only its folder."""
    made, numbers = [], itertools.count()

    def make(spec_text, up=True):
        made.append(Project(tmp_path / f"project{next(numbers)}", spec_text))
        if up:
            made[-1].up()
        return made[-1]

    yield make
    for one in made:
        one.close()
