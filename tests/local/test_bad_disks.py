"""Full disks and damaged files. A limit on the size of files stands in for a full disk: writes past it fail."""

import os
import resource
import signal
import subprocess

import pytest

from headrace.errors import HeadraceError
from headrace.infra.local import process
from headrace.infra.local.server import serving
from tests.faults.rig import wait_for
from tests.support.project import HEADRACE, limited

pytestmark = pytest.mark.long

SPEC = "name: orders\ncolumns: {id: STRING, day: DATE, note: STRING}\nkey: id\ntime: day\n"
UNLIMITED = resource.RLIM_INFINITY
#: Under the limit, Python 3.11 would cache part of a module's bytecode, and fail on it ever after.
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}


@pytest.fixture
def home(tmp_path):
    """A site whose services have run once."""
    with serving(tmp_path / "site"):
        pass
    yield tmp_path / "site"
    process.stop(tmp_path / "site")


def test_up_on_a_full_disk_names_the_cause_and_works_once_there_is_room(project):
    p = project(SPEC, up=False)
    p.home.mkdir()
    for room in 0, 5_000:
        command = limited([HEADRACE, "up"], RLIMIT_FSIZE=room)
        up = subprocess.run(command, cwd=p.folder, env=os.environ | NO_BYTECODE, capture_output=True, text=True)
        stderr = up.stderr
        assert up.returncode == 1 and "File too large" in stderr and "Free some disk space" in stderr, stderr
    p.up()
    assert p.query("SELECT * FROM orders") == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("warehouse.duckdb", b"", "replay --all"),
        ("warehouse.duckdb", b"other bytes" * 5_000, "replay --all"),
        ("broker/catalog.json", b'{"version": 1, "topics": []}', "damaged"),
        ("services.json", None, "Is a directory"),
    ],
    ids=["an empty warehouse", "an overwritten warehouse", "the broker's catalog", "a folder for a file"],
)
def test_services_that_cannot_start_name_the_file_and_the_cause(home, name, content, cause):
    (home / name).unlink()
    (home / name).mkdir() if content is None else (home / name).write_bytes(content)
    with pytest.raises(HeadraceError, match=f"{name}.*{cause}"), serving(home):
        pass
    assert not process.running(home)


def test_a_damaged_list_of_ports_is_named_while_the_services_run_and_replaced_when_they_start(home):
    with serving(home):
        (home / "services.json").write_text('{"pid": ')
        with pytest.raises(HeadraceError, match=r"services\.json.*damaged.*headrace down"):
            process.start(home)
    with serving(home):
        assert not process.start(home)


def test_a_process_that_dies_without_a_word_is_described(home, tmp_path, monkeypatch):
    (python := tmp_path / "python").write_text("#!/bin/sh\nkill -KILL $$\n")
    python.chmod(0o700)
    monkeypatch.setattr("sys.executable", str(python))
    with pytest.raises(HeadraceError, match=signal.strsignal(signal.SIGKILL)):
        process.start(home)


def test_up_tells_of_a_log_that_was_cut_short(project):
    p = project(SPEC)
    p.publish([{"id": "a", "day": "2024-03-01"}])
    process.stop(p.home)
    log = max((p.home / "broker").glob("*.log"), key=os.path.getsize)
    log.write_bytes(log.read_bytes()[:-1])
    assert "topics/orders was damaged or cut short" in p.run("up").stderr


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
def test_the_consumer_waits_out_a_full_disk_under_the_archive_and_leaves_no_part_of_an_object(project):
    p = project(SPEC)
    archived, note = lambda: list(p.home.glob("archive/**/*.parquet")), os.urandom(50_000).hex()
    consumer = p.start("consume")
    next(line for line in consumer.stderr if "Consuming" in line)
    resource.prlimit(consumer.pid, resource.RLIMIT_FSIZE, (10_000, UNLIMITED))
    p.publish([{"id": "a", "day": "2024-03-01", "note": note}])
    assert "File too large. Check the archive's disk space" in next(line for line in consumer.stderr if "retry" in line)
    assert not archived() and not p.query("SELECT * FROM orders")

    resource.prlimit(consumer.pid, resource.RLIMIT_FSIZE, (UNLIMITED, UNLIMITED))
    assert wait_for("the row", lambda: p.query("SELECT note FROM orders")) == [{"note": note}]
    assert len(archived()) == 1 and not list(p.home.glob("archive/*/drafts/*"))
