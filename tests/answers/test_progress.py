"""The progress of a long command."""

import io
import logging
import time

from headrace.cli import progress
from headrace.progress import WorkProgress
from tests.answers.conftest import COLUMNS, event


class Terminal(io.StringIO):
    def isatty(self):
        return True


def show_until(seen):
    with progress.showing_progress() as report:
        report(WorkProgress("Rebuilding", 0.25, 1, 4))
        while "1 of 4 days done, 0:" not in seen():
            time.sleep(0.01)


def test_a_terminal_gets_a_bar(monkeypatch):
    monkeypatch.setattr(progress, "BAR_AFTER_SECONDS", 0)
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    show_until(terminal.getvalue)
    assert "25%" in terminal.getvalue()


def test_a_log_gets_lines(monkeypatch, caplog):
    monkeypatch.setattr(progress, "LINE_EVERY_SECONDS", 0.01)
    caplog.set_level(logging.INFO, "headrace")
    show_until(lambda: caplog.text)
    assert caplog.messages[0].startswith("Rebuilding: ")


def test_a_load_reports_each_day(local_shop):
    steps = []
    local_shop(COLUMNS).load(event("a", 1), event("b", 2), on_progress=steps.append)
    rebuilding = [step for step in steps if step.days]
    assert {(step.days_done, step.days) for step in rebuilding} == {(0, 2), (1, 2), (2, 2)}
    assert [step.share for step in rebuilding] == sorted(step.share for step in rebuilding)
