"""What a transform prints, and how it ends, affects its own event alone."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from headrace import limits
from headrace.decode.transform import Transform
from headrace.errors import UsageError
from headrace.services.backoff import poll
from headrace.spec import parse_spec
from tests.messages.support import decoder_of, outcomes

COLUMNS = "columns: {n: INT64}"
OBEYING = """
import ctypes, os, re, signal, subprocess, sys, threading, time
def change(event):
    exec(event.get("do", ""), globals())
    return event
"""


def around(doing, spec=COLUMNS, source=OBEYING):
    """The outcome of an event on which the transform does this. Those around it must be unharmed."""
    before, middle, after = outcomes(spec, [{"n": 1}, {"n": 2, "do": doing}, {"n": 3}], transform=source)
    assert (before, after) == ({"n": 1}, {"n": 3})
    return middle


def transform_of(source):
    return Transform(parse_spec(f"name: events\n{COLUMNS}\ntransform: t.py:change"), {"t.py": source.encode()})


@pytest.mark.parametrize(
    ("doing", "reason"),
    [
        ("os._exit(0)", "exited with status 0"),
        ("ctypes.string_at(0)", "was ended by SIGSEGV"),
        ("os.killpg(0, signal.SIGKILL)", "was ended by SIGKILL"),
        ("os.closerange(0, 100); os._exit(3)", "exited with status 3"),
        ("raise KeyboardInterrupt", "raised KeyboardInterrupt (line 4)"),
        ("input()", "raised EOFError (line 4: EOF when reading a line)"),
    ],
)
def test_a_transform_that_ends_rejects_that_event(doing, reason):
    assert around(doing) == f"the transform {reason}"


@pytest.mark.parametrize(
    "doing", ["time.sleep(600)", "re.match('(a+)+b', 'a' * 99)", "while True: print('x')", "os.kill(0, signal.SIGSTOP)"]
)
def test_a_transform_that_never_returns_rejects_that_event(doing, monkeypatch):
    monkeypatch.setattr(limits, "TRANSFORM_SECONDS", 1)
    assert around(doing) == "the transform did not return within 1 s"


def test_the_time_limit_is_for_each_event_and_not_for_the_batch(monkeypatch):
    monkeypatch.setattr(limits, "TRANSFORM_SECONDS", 1)
    events = [{"n": n, "do": "time.sleep(0.05)"} for n in range(30)]
    assert outcomes(COLUMNS, events, transform=OBEYING) == [{"n": n} for n in range(30)]


def test_many_endings_in_one_batch_leave_every_other_event_in_its_place():
    events = [{"n": n} | ({"do": "os._exit(1)"} if n in (0, 1, 5, 9) else {}) for n in range(10)]
    found = outcomes(COLUMNS, events, transform=OBEYING)
    assert found == ["the transform exited with status 1" if "do" in each else each for each in events]


def test_an_event_is_not_blamed_for_what_an_earlier_one_left_behind():
    source = "import os\nseen = []\ndef change(event):\n    if 2 in seen: os._exit(1)\n    seen.append(event['n'])\n"
    assert around("", source=source + "    return event") == {"n": 2}


def test_an_event_that_hung_is_not_waited_for_again(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TRANSFORM_SECONDS", 1)
    transform, mark = transform_of(OBEYING), tmp_path / "tries"
    hanging = b'{"do": "os.write(os.open(%r, os.O_WRONLY | os.O_CREAT | os.O_APPEND), b\'x\'); time.sleep(600)"}'
    for _ in range(2):
        assert transform([hanging % str(mark), b"{}"]) == ["the transform did not return within 1 s", b"{}"]
    assert mark.read_text() == "x"


def test_a_thread_whose_event_hangs_holds_up_no_other(tmp_path):
    transform, freed = transform_of(OBEYING), tmp_path / "freed"
    waiting = b'{"do":"while not os.path.exists(%r): time.sleep(0.01)"}' % str(freed)
    freeing = b'{"do":"os.mkdir(%r)"}' % str(freed)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(transform, [[waiting], [freeing]])) == [[waiting], [freeing]]


def test_whatever_is_printed_goes_to_the_log_and_nowhere_else(capfd, caplog):
    doing = "print('é'); os.write(1, b'raw \\xff\\n'); os.write(2, b'error\\n'); subprocess.run(['echo', 'child'])"
    record = json.dumps({"do": doing}, separators=(",", ":"), ensure_ascii=False).encode()
    assert transform_of("print('loading')" + OBEYING)([record]) == [record]
    assert caplog.messages == [f"t.py printed: {line}" for line in ("loading", "é", "raw \ufffd", "error", "child")]
    assert capfd.readouterr() == ("", "")


def test_a_flood_of_printing_is_cut_short(caplog):
    record = b'{"do":"print(str(1) * 5_000_000)"}'
    assert transform_of(OBEYING)([record]) == [record]
    first, last = caplog.messages
    assert (first.count("1"), last) == (limits.PRINTED_BYTES, "t.py printed more, which is left out.")


@pytest.mark.parametrize("spec", ["columns: {n: INT64, do: {type: STRING, store: false}}", f"{COLUMNS}\nsubject: n"])
def test_nothing_printed_is_logged_under_a_spec_with_personal_data(spec, caplog):
    assert around("print('secret'); os._exit(1)", spec) == "the transform exited with status 1"
    assert caplog.messages == ["What t.py prints is not logged, since the spec has `subject` or `store: false`."]


@pytest.mark.parametrize(
    ("source", "words"),
    [("import os; os._exit(0)", "exited with status 0"), ("import time; time.sleep(600)", "did not return within 2 s")],
)
def test_a_file_that_ends_or_hangs_as_it_is_loaded_is_refused(source, words, monkeypatch):
    monkeypatch.setattr(limits, "TRANSFORM_LOAD_SECONDS", 2 if "sleep" in source else 60)
    with pytest.raises(UsageError, match=f"t.py {words} as it was loaded"):
        decoder_of(COLUMNS, source)


def has_ended(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_the_process_ends_with_its_transform_and_a_killed_one_is_replaced():
    transform = transform_of("import os\ndef change(event): return {'n': os.getpid()}")
    first = int(transform([b"{}"])[0][5:-1])
    os.kill(first, signal.SIGKILL)
    second = int(transform([b"{}"])[0][5:-1])
    assert first != second and not has_ended(second)
    del transform
    assert has_ended(second)


def test_a_busy_process_ends_when_its_parent_is_killed(tmp_path):
    source = f"import os\ndef change(event):\n    os.symlink(str(os.getpid()), '{tmp_path}/pid')\n    9**9**9**9"
    code = f"from tests.messages.test_transform_process import *; transform_of({source!r})([b'{{}}'])"
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        assert poll((tmp_path / "pid").is_symlink, 60, 0.1)
        parent.kill()
    assert poll(lambda: has_ended(int(os.readlink(tmp_path / "pid"))), 60, 0.1)


def test_each_command_gives_clean_json_and_rejects_the_one_event(project):
    spec = "name: events\nkey: n\ntime: at\ncolumns: {n: INT64, at: DATE}\ntransform: t.py:change"
    p = project(spec, up=False)
    p.write("t.py", "import os; os.write(1, b'loading')" + OBEYING)
    events = [{"n": n, "at": "2024-01-15", "do": do} for n, do in enumerate(["print('{')", "os._exit(0)", ""])]
    p.up()
    p.publish(events)
    counts = p.json("consume", "--until-idle")
    assert (counts["written"], counts["rejected"]) == (2, 1)
    path = p.write("in.jsonl", events)
    assert p.call("check", path).value["kept"] == 2
    for command in (["replay", "--pending"], ["load", path]):
        assert p.call(*command).value[0]["kept"] == 2
    assert p.query("SELECT n FROM events ORDER BY n") == [{"n": 0}, {"n": 2}]
    assert {each.outcome for each in p.pipeline.trace("2024-01-15", "n = 1")} == {"rejected"}
    assert p.query("SELECT DISTINCT reason FROM events_rejected") == [{"reason": "the transform exited with status 0"}]
