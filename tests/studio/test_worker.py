import os
import queue
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

from headrace import Pipeline
from headrace.api.worker import Cancelled, Worker
from headrace.errors import HeadraceError, UsageError

STUBBORN = """
import logging, time
try:
    logging.getLogger("headrace").info("begun")
    time.sleep(600)
except KeyboardInterrupt:
    logging.getLogger("headrace").info("cleaning up")
    time.sleep(600)
"""


@pytest.fixture
def worker():
    yield (made := Worker())
    made.close()


def test_an_error_keeps_the_process_and_a_crash_replaces_it(worker, tmp_path):
    first = worker.call(os.getpid)
    with pytest.raises(UsageError, match="Cannot read the spec"):
        worker.call(partial(getattr, Pipeline(tmp_path / "absent.yaml"), "spec"))
    assert worker.call(os.getpid) == first
    with pytest.raises(HeadraceError, match="The process that did this work ended"):
        worker.call(partial(os._exit, 1))
    second = worker.call(os.getpid)
    worker.close()
    assert second != first and not psutil.pid_exists(second)


def test_the_first_cancel_lets_a_call_clean_up_and_the_second_kills_it(worker):
    lines = queue.Queue()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(worker.call, partial(exec, STUBBORN), lines.put)
        for expected in ("begun", "cleaning up"):
            assert lines.get(timeout=60) == expected
            worker.cancel()
        with pytest.raises(Cancelled):
            call.result()
    assert worker.call(partial(sum, [1, 2])) == 3
