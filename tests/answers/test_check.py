"""`check` binds and runs a spec's SQL with no services."""

import pytest

from tests.answers.conftest import COLUMNS, event
from tests.support.project import example_spec, needs_shared_data

GCP = "\ngcp: {project: shop-project, region: europe-west1, bucket: shop-data}"


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("views: {v: SELECT nope FROM orders}", 'views.v: there is no column "nope"'),
        ("views: {v: SELECT 1}", "views.v: give every column"),
        ("views: {v: 'SELECT id, id FROM orders'}", "views.v: the query has two columns called id"),
        ("views: {v: SELECT * FROM w, w: SELECT * FROM orders}", "views.v: it reads w"),
        ("views: {v: SELECT @run_date AS d}", "views.v: a view has no @run_date"),
        ("views: {v: SELECT * FROM r}\nreports: {r: SELECT * FROM v}", "reports.r: it reads r through the view v"),
        ("reports: {r: SELECT LENGHT(id) AS n FROM orders}", "reports.r: LENGHT is not supported"),
        ("reports: {r: SELECT id + 1 AS n FROM orders}" + GCP, "reports.r: BigQuery would refuse STRING + INT64"),
        ("reports: {r: SELECT n.m AS n FROM orders}" + GCP, "reports.r: a value of type INT64 has no field m"),
        ("checks: {sql: {c: SELECT id FROM orders WHERE nope}}", "checks.sql.c: "),
        ("current: {by: n, latest: sent, deleted: nope}", "current.deleted: "),
    ],
)
def test_a_mistake_is_named_by_its_key(project, rest, words):
    assert words in project(f"name: orders\n{COLUMNS}{rest}", up=False).call("check", status=2).stderr


def test_strict_fails_on_a_rejection_or_on_whatever_would_hold_a_day(project):
    rest = """
views: {shares: SELECT 1 / (n - 7) AS share FROM orders, outside: SELECT * FROM crm.people}
checks: {sql: {small: SELECT id FROM orders WHERE event_date = @run_date AND n > 100}}
reports: {inverse: SELECT SUM(1 / n) AS s FROM orders WHERE event_date = @run_date}"""
    made = project(f"name: orders\n{COLUMNS}{rest}\nkeep: first", up=False)

    def check(status, *events):
        return made.call("check", made.write("in.jsonl", list(events)), "--strict", status=status).value

    assert "views.outside is skipped" in check(0, event("a", 1), event("a", 1, 500))["notes"][0]
    assert check(3, event("a", 1, "many"))["failed_checks"] == []
    failed = check(3, event("a", 1, 500), event("b", 2, 0), event("c", 3, 7))["failed_checks"]
    assert [(each["date"], each["name"]) for each in failed] == [
        ("2024-01-01", "small"),
        ("2024-01-02", "report inverse"),
        (None, "view shares"),
    ]
    made.call("check", "in.jsonl")
    assert not made.home.exists()


@needs_shared_data
@pytest.mark.parametrize("name", ["games", "orders", "quakes", "trips"])
def test_the_specs_of_the_sample_files_pass(project, name):
    assert project(example_spec(name), up=False).call("check", "--strict").value["name"] == name
