"""Headrace touches only its own tables, checks see the candidate under any name, and one day stops no other."""

from datetime import timedelta

import pytest

from headrace import Pipeline, timed_names
from headrace.decode.decoder import Decoder
from headrace.errors import UsageError
from headrace.infra.local import memory
from headrace.services import clients
from tests.replay.helpers import SPEC, contents, ids, sales, summary
from tests.support.decoding import archive

pytestmark = pytest.mark.long


def test_a_name_that_another_pipeline_or_a_person_has_is_refused(project):
    p = project(SPEC)
    p.call("load", p.write("a.jsonl", sales(1, 2)))
    p.query("CREATE TABLE notes AS SELECT 1 AS n")
    before = contents(p)
    returns = SPEC.replace("sales", "returns")
    refusals = {
        returns: "totals belongs to the pipeline sales",
        returns.replace("totals:", "Sales_Daily:"): "sales_daily belongs to the pipeline sales",
        SPEC.replace("sales", "sales_live").replace("totals", "sums"): "sales_live belongs to the pipeline sales",
        returns.replace("totals:", "notes:"): "already has a table notes",
    }
    for spec, words in refusals.items():
        with pytest.raises(UsageError, match=words):
            Pipeline(p.write("other.yaml", spec)).up()
    other = Pipeline(p.write("other.yaml", returns.replace("totals:", "refunds:")))
    other.up()
    p.write("other.yaml", returns + "timezone: Asia/Tokyo")
    with pytest.raises(UsageError, match="belongs to the pipeline sales"):
        other.replay(all=True)
    assert contents(p) == before
    assert p.query("SELECT * FROM notes") == [{"n": 1}]


def test_tidy_leaves_tables_that_only_look_like_its_own(project, monkeypatch):
    p = project(SPEC)
    p.call("load", p.write("a.jsonl", sales(1, 1)))
    alike = {"x__e1", "sales_daily__e1", "sales__scratch_1", f"resales__scratch_{timed_names.timed_name()}_rows"}
    for name in alike:
        p.query(f"CREATE TABLE {name} AS SELECT 1 AS n")
    monkeypatch.setattr(timed_names, "ABANDONED_AFTER", timedelta(days=-1))
    assert p.call("tidy").value["tables_dropped"] == 0
    assert alike <= set(clients.warehouse(p.target).tables())


def test_checks_and_reports_see_the_candidate_under_a_qualified_name(project):
    p = project(
        SPEC.replace("FROM sales_daily", "FROM `main.sales_daily`")
        + """checks:
  sql:
    plain: SELECT id FROM main.sales_daily WHERE sales_daily.amount > 5
    hidden: WITH sales AS (SELECT 1 AS x) SELECT s.id FROM `headrace-local`.main . Sales s, sales WHERE s.amount > 5
    report: SELECT n FROM `main`.totals WHERE total > 5
"""
    )
    p.call("load", p.write("good.jsonl", sales(1, 2)))
    assert p.query("SELECT n FROM totals") == [{"n": 2}]
    [day] = p.call("load", p.write("bad.jsonl", sales(2, 1, start=2, amount=9)), status=3).value
    assert all("returned 1 row," in day["findings"][name] for name in ("plain", "hidden", "report"))


def test_a_day_that_the_warehouse_or_the_decoder_fails_on_is_held_alone(project, monkeypatch):
    p = project(SPEC)
    archive(p, sales(1, 1, amount=50) + sales(2, 1, id="boom") + sales(3, 1, start=3))
    p.query("DROP TABLE totals")
    p.query("CREATE TABLE totals (n INT64, total NUMERIC(2, 1), event_date DATE)")
    decode = Decoder.decode

    def decode_or_fail(self, messages, day=None):
        if b"boom" in b"".join(messages["data"].to_pylist()):
            raise MemoryError
        return decode(self, messages, day)

    monkeypatch.setattr(Decoder, "decode", decode_or_fail)
    days = p.call("replay", "--pending", "--force", status=3).value
    assert [day["failed_checks"] for day in days] == [["build_failed"], ["build_failed"], []]
    assert ids(p, "sales_daily") == ["s3"]


def test_rows_that_were_deleted_by_hand_show_in_status_and_are_mended(project):
    p = project(SPEC)
    p.call("load", p.write("a.jsonl", sales(1, 3) + sales(2, 1, start=3)))
    p.query("DELETE FROM sales_daily WHERE id = 's1'")
    status = p.call("status").value
    assert [(day["status"], day["visible"]) for day in status["days"]] == [("pending", 2), ("published", 1)]
    assert "headrace replay --date 2024-03-01" in status["warnings"][0]
    assert summary(p.call("replay", "--pending")) == [("2024-03-01", "published", 3, 3, 0, 0, 0)]


def test_audit_sees_a_view_that_was_changed_by_hand(project):
    p = project(SPEC)
    p.call("load", p.write("a.jsonl", sales(1, 3)))
    p.query("CREATE OR REPLACE VIEW sales AS SELECT * FROM main.sales_daily WHERE id != 's1'")
    assert "headrace up" in p.call("audit", "--date", "2024-03-01", status=3).value["problems"][0]


def test_a_dry_run_across_a_change_of_type_counts_equal_values_as_unchanged(project):
    spec = "name: sales\nkey: [id]\ncolumns: {id: %s, n: %s, r: {type: RECORD, repeated: true, fields: {x: %s}}}"
    p = project(spec % ("INT64", "INT64", "INT64"))
    rows = [{"id": 1, "n": 10, "r": [{"x": 1}]}, {"id": 2, "n": 2.5}, {"id": "03", "n": 7}]
    p.call("load", p.write("a.jsonl", rows), "--date", "2024-03-01")
    p.write_spec(spec % ("STRING", "NUMERIC", "FLOAT64"))
    [day] = p.call("replay", "--all", "--dry-run").value
    assert [row["id"] for row in day["examples"]["added"]] == ["03", "2"]
    assert (day["added"], day["removed"]) == (2, 1)


def test_a_day_that_the_warehouse_has_no_memory_for_is_held_alone(project, monkeypatch):
    monkeypatch.setattr(memory, "USUAL_MEGABYTES", 100)
    monkeypatch.setattr(memory, "HIGHER_MEGABYTES", (120,))
    p = project("name: sales\ntime: day\ncolumns: {id: STRING, day: DATE, image: STRING}", up=False)
    large = [{"id": str(n), "day": "2024-03-01", "image": str(n) * 2_000_000} for n in range(10, 50)]
    with p.pipeline.serving():
        held, published = p.pipeline.load(p.write("a.jsonl", [*large, {"id": "small", "day": "2024-03-02"}]))
        assert "ran out of memory" in held.findings["build_failed"]
        assert (published.status, ids(p)) == ("published", ["small"])
