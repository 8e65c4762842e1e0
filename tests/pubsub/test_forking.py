"""A Publisher that is made before a fork, as gunicorn and Celery make it."""

import json
import subprocess
import sys

import pytest

from tests.pubsub.traffic import data_of, drain

PROGRAM = """
import os, signal, sys, time
from headrace import Publisher

events, state = Publisher(sys.argv[1]), sys.argv[2]

def send(name):
    for number in range(50):
        events.publish({"id": f"{name} {number}"})

def in_child(name, work=lambda: None):
    if pid := os.fork():
        return pid
    signal.alarm(60)
    send(name)
    events.flush()
    assert events.published == 50
    work()
    if state == "queued":
        sys.exit()
    os._exit(0)

def finish(pid):
    assert os.waitpid(pid, 0)[1] == 0

children = []
for number in range(4):
    if state != "unused":
        send(f"before {number}")
    if state == "flushed":
        events.flush()
    if state == "sending":
        time.sleep(0.01 + number / 1000)
    children.append(in_child(f"child {number}", lambda: finish(in_child(f"grandchild {number}"))))
send("during")
events.flush()
for pid in children:
    finish(pid)
send("after")
events.close()
"""


@pytest.mark.parametrize("state", ["unused", "queued", "sending", "flushed"])
def test_parent_and_children_each_publish_their_own_events_once(local, target, spec_path, state):
    done = subprocess.run([sys.executable, "-c", PROGRAM, spec_path, state], capture_output=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, b"")
    kinds = ["child", "grandchild", *["before"] * (state != "unused")]
    senders = ["during", "after", *(f"{kind} {number}" for kind in kinds for number in range(4))]
    received = [json.loads(data)["id"] for data in data_of(drain(target))]
    assert sorted(received) == sorted(f"{sender} {number}" for sender in senders for number in range(50))
