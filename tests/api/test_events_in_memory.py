"""Events, an Arrow table or a DataFrame in place of a file."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from headrace.errors import UsageError
from tests.support.project import ROOT

SPEC = """
name: orders
key: [id]
time: at
columns: {id: STRING, at: TIMESTAMP, total: NUMERIC}
rules: {the total is positive: total > 0}
"""
NOON = datetime(2024, 1, 15, 12, tzinfo=UTC)
EVENTS = [{"id": "a", "at": NOON, "total": Decimal("10.25")}, {"id": "b", "at": NOON, "total": Decimal("-1")}]


@pytest.mark.parametrize("given", [list, iter, pa.Table.from_pylist, pa.RecordBatch.from_pylist])
def test_a_spec_is_tested_with_no_file_and_no_services(project, given):
    made = project(SPEC, up=False)

    result = made.pipeline.check(given(EVENTS))

    assert [(row["id"], row["total"]) for row in result.rows] == [("a", Decimal("10.25"))]
    assert [(each["row"], each["reason"]) for each in result.rejections] == [(2, "the total is positive")]
    assert not made.home.exists()


def test_one_event_and_broken_bytes(project):
    pipeline = project(SPEC, up=False).pipeline

    assert pipeline.check(EVENTS[0]).kept == 1
    assert pipeline.check([b'{"id": ', EVENTS[0]]).reasons == {"not valid JSON": 1}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (7, "Expected a path"),
        ([], "empty"),
        ([EVENTS[0], 7], "Event 2 is of type int"),
        (['{"id": 1}', '{"id": 2}'], "as a dict"),
        ([b'{\n"id": 1}'], "not one line"),
        ([{"id": object()}], "'id' is of type object"),
    ],
)
def test_what_is_no_event_is_refused(project, given, cause):
    with pytest.raises(UsageError, match=cause):
        project(SPEC, up=False).pipeline.check(given)


@pytest.mark.skipif(not (ROOT / ".venv/examples/pandas").is_dir(), reason="pandas is not installed")
def test_a_filtered_dataframe_with_missing_values(project):
    made = project("name: orders\ncolumns: {id: INT64, total: NUMERIC}", up=False)
    script = """
import pandas, headrace
frame = pandas.DataFrame({"id": [1, 2, 3, 4], "total": [0.1, 5, None, 7]})
result = headrace.Pipeline().check(frame[frame.id != 2])
assert [(row["id"], row["total"] and float(row["total"])) for row in result.rows] == [(1, 0.1), (3, None), (4, 7)]
assert not result.unnamed_fields
"""
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT / ".venv/examples")])
    subprocess.run([sys.executable, "-c", script], cwd=made.folder, env=os.environ | {"PYTHONPATH": path}, check=True)


def test_from_init_to_a_held_day_with_no_file_and_no_up(project):
    made = project("", up=False)
    made.pipeline.spec_path.unlink()
    pipeline = made.pipeline

    def day(number, rows):
        return [{"id": f"{number}-{n}", "at": NOON.replace(day=number), "total": n} for n in range(rows)]

    pipeline.init(day(15, 100))
    with pytest.raises(UsageError, match="no CSV"):
        pipeline.load(made.write("empty/.keep", "").parent)
    assert not made.home.exists()
    results = [pipeline.load(rows)[0] for rows in (pa.Table.from_pylist(day(15, 100)), day(16, 30))]

    assert [(each.kept, each.failed_checks) for each in results] == [(100, []), (30, ["volume_band"])]
    assert made.query("SELECT SUM(total) AS total FROM events_daily") == [{"total": 4950}]
    assert pipeline.publish(day(17, 3)).published == 3
    assert pipeline.down()
    assert [each.raw for each in pipeline.load(day(16, 30))] == [30]


def test_the_manuals_test_passes(project, monkeypatch):
    monkeypatch.chdir(project(SPEC.replace("at", "paid_at").replace("total > 0", "id != ''"), up=False).folder)
    section = (ROOT / "docs/python.md").read_text().partition("## Testing a spec")[2]
    names = {}

    exec(section.split("```")[1].removeprefix("python"), names)

    names["test_an_order_needs_its_time"]()
