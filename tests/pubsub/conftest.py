import secrets

import pytest

from headrace.services import clients
from headrace.spec import load_spec
from headrace.target import Target
from tests.pubsub.host import Host, running


@pytest.fixture
def spec_path(tmp_path):
    path = tmp_path / "pipeline.yaml"
    path.write_text(f"name: events_{secrets.token_hex(4)}\ncolumns: {{id: STRING, day: DATE}}\nkey: id\ntime: day\n")
    return path


@pytest.fixture
def target(spec_path):
    """Nothing is running yet."""
    return Target.of(load_spec(spec_path))


@pytest.fixture
def local(target):
    """The local broker in this process, with the target's topic and subscription. Gives its address."""
    with running(target.home) as address:
        set_up(target)
        yield address


@pytest.fixture
def host(target):
    """As `local`, in a process that can be killed."""
    with Host(target.home) as started:
        set_up(target)
        yield started


@pytest.fixture
def anywhere(broker, target, request, monkeypatch):
    """The target, set up on each broker in turn."""
    if broker is None:
        request.getfixturevalue("local")
    else:
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", broker)
        set_up(target)
    return target


def set_up(target):
    clients.pubsub(target).ensure_topic(target.topic, retention_seconds=3600)
    clients.pubsub(target).ensure_subscription(target.subscription, target.topic)
