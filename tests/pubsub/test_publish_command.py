import gzip
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from headrace.cli.publish import publish
from headrace.errors import ServiceError, UsageError
from tests.pubsub.traffic import data_of, drain

HEADRACE = Path(sys.executable).with_name("headrace")


def write(folder, name, content):
    (folder / name).write_bytes(content)
    return str(folder / name)


def test_files_are_published_in_order(local, target, tmp_path):
    lines = [b'{"id":"%d"}' % number for number in range(30_000)]
    write(tmp_path, "a.jsonl.gz", gzip.compress(b"\n".join(lines)))
    write(tmp_path, "b.csv", b"id,day\nlast,2024-01-15\n")

    done = subprocess.run([HEADRACE, "publish", "a.jsonl.gz", "b.csv", "--json"], cwd=tmp_path, capture_output=True)

    assert (done.returncode, done.stderr, json.loads(done.stdout)) == (0, b"", {"published": 30_001})
    *first, last = data_of(drain(target))
    assert first == lines
    assert json.loads(last) == {"id": "last", "day": "2024-01-15"}


def test_a_slow_pipe_is_sent_as_it_comes_and_an_interrupt_is_a_failure(local, target, tmp_path):
    command = [HEADRACE, "publish", "-"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:
        for line in b'{"id":"1"}', b'{"id":"2"}':
            process.stdin.write(line + b"\n")
            assert data_of(drain(target, 1)) == [line]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
        assert b"Interrupted. Confirmed as published so far" in process.stderr.read()


def test_a_failure_says_how_far_it_got(local, target, spec_path, tmp_path):
    good = write(tmp_path, "good.jsonl", b'{"id":"1"}\n{"id":"2"}\n')
    large = write(tmp_path, "large.jsonl", b'{"id":"%b"}\n' % (b"x" * 9_999_980))
    with pytest.raises(UsageError, match=r"(?s)large.jsonl, event 1: .*so far: 2\. Running the command again is safe"):
        publish([good, large], spec_path=spec_path)
    assert data_of(drain(target)) == [b'{"id":"1"}', b'{"id":"2"}']


def test_mistakes_are_refused_before_anything_is_sent(local, target, spec_path, tmp_path):
    good = write(tmp_path, "good.jsonl", b'{"id":"1"}\n')
    (tmp_path / "empty").mkdir()
    for paths, complaint in (
        ([good, str(tmp_path / "absent.csv")], "absent.csv: no such file"),
        ([str(tmp_path / "empty")], "no CSV"),
        ([write(tmp_path, "days.csv", b"id,day\n1,03/04/2024\n")], "03/04/2024"),
    ):
        with pytest.raises(UsageError, match=complaint):
            publish(paths, spec_path=spec_path)
    assert len(drain(target)) == 0


def test_stopped_services_are_named(spec_path, tmp_path):
    with pytest.raises(ServiceError, match="headrace up"):
        publish([write(tmp_path, "good.jsonl", b'{"id":"1"}\n')], spec_path=spec_path)


def test_the_command_is_light_to_import():
    program = "import sys, headrace.cli.publish; print(*{'pyarrow', 'grpc', 'apache_beam'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""
