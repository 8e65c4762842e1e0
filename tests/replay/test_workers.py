import os

import psutil
import pytest

from headrace.replay.stage import steps as staging
from headrace.replay.stage import workers
from tests.replay.helpers import SPEC, sales
from tests.support.decoding import archive


@pytest.fixture
def three_days(project):
    p = project(SPEC)
    archive(p, sales(1, 5) + sales(2, 6, start=10) + sales(3, 7, start=20, amount=2))
    return p


@pytest.fixture
def all_work_is_large(monkeypatch):
    monkeypatch.setattr(workers, "WORTH_A_PROCESS_BYTES", 1)
    monkeypatch.setattr(staging, "SHARED_BYTES", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


def totals(p):
    return [row["total"] for row in p.query("SELECT total FROM totals ORDER BY event_date")]


def test_the_batch_job_runs_in_beams_own_worker_processes(three_days):
    options = ["--beam-option=--direct_running_mode=multi_processing", "--beam-option=--direct_num_workers=2"]
    three_days.run("replay", "--pending", *options)
    assert totals(three_days) == ["5", "6", "14"]


def test_large_work_is_shared_with_another_process(three_days, all_work_is_large, monkeypatch):
    here, read = [], staging.objects.read
    monkeypatch.setattr(staging.objects, "read", lambda store, items: (here.append(items[0]), read(store, items))[1])

    three_days.call("replay", "--pending")

    assert sorted(item.day.day for item in here) == [1, 3]
    assert totals(three_days) == ["5", "6", "14"]


def test_nothing_is_published_when_a_worker_is_killed(three_days, all_work_is_large, monkeypatch):
    def kill_the_other(*arguments, read=staging.objects.read):
        for child in psutil.Process().children():
            if "headrace.replay.stage.workers" in child.cmdline():
                child.kill()
        return read(*arguments)

    monkeypatch.setattr(staging.objects, "read", kill_the_other)

    assert "lost a worker process" in three_days.call("replay", "--pending", status=1).stderr
    assert totals(three_days) == []


def test_ctrl_c_inside_a_step_is_no_crash(three_days, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(staging.pq, "write_table", interrupted)

    assert "Traceback" not in three_days.call("replay", "--pending", status=130).stderr
    assert totals(three_days) == []


def test_with_options_for_beam_the_same_steps_run_as_its_pipeline(three_days):
    three_days.call("replay", "--pending", "--beam-option=--direct_num_workers=1")
    assert totals(three_days) == ["5", "6", "14"]
