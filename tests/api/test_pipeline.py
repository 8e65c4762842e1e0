"""`Pipeline` as a program uses it."""

import dataclasses
import inspect
import re
import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest

from headrace import Pipeline
from headrace.api import results
from headrace.api.results import LoadError
from headrace.errors import UsageError
from tests.replay.helpers import SPEC, sales
from tests.support.project import ROOT

MANUAL = (ROOT / "docs/python.md").read_text()


def test_the_manuals_program_prints_nothing_and_leaves_logging_and_signals_alone(project):
    p = project("name: orders\nkey: [id]\ntime: paid_at\ncolumns: {id: STRING, paid_at: TIMESTAMP}", up=False)
    p.write("in/a.csv", "id,paid_at\nb,2024-01-16\nc,never\n")
    program = re.search(r"```python\n(.*?)pipeline.down", MANUAL, re.DOTALL)[1]
    p.write(
        "program.py",
        "import logging, signal, threading\n"
        "handlers = lambda: (list(map(signal.getsignal, range(1, 32))), logging.root.handlers[:])\n"
        f"before = handlers()\n{program}"
        "stop = threading.Event()\n"
        "[day] = pipeline.load('in', watch=True, settle_seconds=0, stop=stop, on_day=lambda _: stop.set())\n"
        "assert pipeline.audit(day.date).adds_up and pipeline.status().pending\n"
        "assert table['id'].to_pylist() == ['a1'] and handlers() == before\n",
    )
    done = subprocess.run([sys.executable, "program.py"], cwd=p.folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_results_are_typed_and_parameters_are_never_sql(project, monkeypatch, tmp_path):
    p = project(SPEC)
    monkeypatch.chdir(p.folder)
    pipeline = Pipeline()
    monkeypatch.chdir(tmp_path)
    hostile = "x' OR TRUE --"
    with pytest.raises(LoadError, match=r"absent\.csv") as failure:
        pipeline.load([p.write("a.jsonl", sales(1, 2) + sales(1, 1, id=hostile, amount="2.5")), "absent.csv"])
    [day] = failure.value.days
    assert (day.date, day.status, day.kept) == (date(2024, 3, 1), "published", 3)
    table = pipeline.query(
        "SELECT amount FROM sales WHERE id = @id AND event_date = @on", {"id": hostile, "on": day.date}
    )
    assert table.to_pylist() == [{"amount": Decimal("2.5")}]


@pytest.mark.parametrize(
    ("method", "arguments", "words"),
    [
        ("replay", {}, "Choose the days"),
        ("replay", {"date": "1 March"}, "YYYY-MM-DD"),
        ("replay", {"pending": True, "runner": "spark"}, "local or dataflow"),
        ("load", {"files": "a.csv", "run_id": "a b"}, "--run-id"),
        ("status", {"days": 0}, "--days"),
        ("deploy", {}, "--target gcp"),
    ],
)
def test_a_wrong_argument_is_named_before_any_service_is_needed(tmp_path, method, arguments, words):
    (tmp_path / "pipeline.yaml").write_text(SPEC)
    with pytest.raises(UsageError, match=words):
        getattr(Pipeline(tmp_path / "pipeline.yaml"), method)(**arguments)


def test_every_method_and_argument_is_in_the_manual():
    for name, member in vars(Pipeline).items():
        if not name.startswith("_"):
            assert f"`{name}" in MANUAL
            for argument in list(inspect.signature(member).parameters)[1:] if callable(member) else []:
                assert re.search(rf"\b{argument}\b", MANUAL), f"{name}({argument})"


def test_every_result_that_the_manual_names_can_be_imported():
    names = set(re.findall(r"^\| `\w+\(.*?\| (?:A list of )?`([A-Z]\w+)`", MANUAL, re.MULTILINE))
    assert {"Audit", "DayResult"} <= names
    assert all(dataclasses.is_dataclass(getattr(results, name)) for name in names)
