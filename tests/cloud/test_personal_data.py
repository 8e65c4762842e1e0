"""Erasure and retention with --target gcp, against Cloud Storage, BigQuery and Pub/Sub on loopback."""

from datetime import UTC, datetime, timedelta

import pytest

from headrace.replay.retention import expiry
from headrace.services import in_flight
from headrace.services.storage.bucket import BucketStore
from tests.personal.conftest import holders

pytestmark = pytest.mark.long

GCP = ("--target", "gcp")
ANN, BOB, CY = "ann.marker@example.com", "bob@example.com", "cy.marker@example.com"
SPEC = """
columns: {id: STRING, paid_at: DATETIME, who: STRING, amount: NUMERIC, card: STRING}
key: id
keep: first
time: paid_at
subject: who
rules: {amount is positive: amount > 0}
checks: {sql: {no giants: SELECT who FROM orders WHERE event_date = @run_date AND amount > 1000}}
reports:
  buyers: {lookback: 1d, sql: 'SELECT DISTINCT who FROM orders WHERE event_date BETWEEN @run_date - 1 AND @run_date'}
"""
ROWS = "SELECT id, who, amount FROM orders ORDER BY id"


def order(id, who, amount=1, day="2024-01-15"):
    return {"id": id, "paid_at": f"{day} 10:00:00", "who": who, "amount": amount, "card": "card-number"}


@pytest.fixture
def shop(cloud_project, bigquery, tmp_path_factory, monkeypatch):
    """`places(text)` names the tables and the bucket's objects that hold the text."""
    monkeypatch.setattr(in_flight, "LONGEST_WAIT_SECONDS", 0)  # There is no job to wait for.
    made = cloud_project(SPEC)

    def places(text):
        copy, bucket = tmp_path_factory.mktemp("bucket"), BucketStore(f"gs://{made.spec.gcp.bucket}/", 5)
        for name in bucket.objects(""):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(bucket.read(name))
        rows = {name: bigquery.database.query(f"SELECT * FROM `{name}`") for name in bigquery.database.tables()}
        return [name for name in rows if text in str(rows[name].to_pylist())] + holders(copy, text)

    made.places = places
    made.rows = lambda: [tuple(row.values()) for row in made.call("query", ROWS, *GCP).value]
    made.amend = lambda old, new: made.write_spec((made.folder / "pipeline.yaml").read_text().replace(old, new))
    return made


def test_an_erased_person_is_in_no_table_or_object(shop):
    held = [order("d", ANN, 5000, "2024-01-17"), order("e", BOB, 1, "2024-01-17")]
    orders = [order("a", ANN), order("b", BOB), order("bad", ANN, -1), order("c", CY, 2, "2024-01-16"), *held]
    file = shop.write("orders.jsonl", orders)
    shop.call("load", file, *GCP, status=3)
    assert {"orders_daily", "orders_rejected", "orders_runs", "orders__held_20240117", "buyers"} < {*shop.places(ANN)}

    planned, done = (shop.call("erase", ANN, flag, *GCP).value for flag in ("--dry-run", "--yes"))
    assert planned | {"dry_run": False, "receipt": done["receipt"]} == done
    assert (done["records"], done["rows"], done["files_removed"], done["receipt"][:5]) == (3, 1, 1, "gs://")
    assert shop.places(ANN) == [] and shop.rows() == [("b", BOB, "1"), ("c", CY, "2")]

    assert [day["erased"] for day in shop.call("load", file, *GCP).value] == [2, 0, 1]
    assert shop.places(ANN) == [] and shop.rows() == [("b", BOB, "1"), ("c", CY, "2"), ("e", BOB, "1")]


def test_a_search_on_dataflow_that_fails_leaves_the_erasure_unfinished(shop, dataflow):
    shop.call("load", shop.write("orders.jsonl", [order("a", ANN), order("b", BOB)]), *GCP)
    dataflow.failures = ["The worker lost contact with the service."]
    assert "lost contact" in shop.call("erase", ANN, "--yes", "--runner", "dataflow", *GCP, status=1).stderr
    [job] = dataflow.submitted
    assert job.name.startswith("orders-erase-") and ANN not in str(job)
    assert "has not finished" in shop.call("status", *GCP).value["warnings"][0]


def test_a_sealed_day_keeps_its_rows_through_an_erasure_and_a_switch(shop, monkeypatch):
    now = datetime.now(UTC)
    today = now.date()
    orders = [order("old", ANN), order("b", BOB, 2, today), order("bad", BOB, -1, today), order("c", CY, 3, today)]
    shop.call("load", shop.write("orders.jsonl", orders), *GCP)
    shop.amend("subject:", "retention: {archive: 30d, tables: 30d}\nsubject:")
    shop.amend("card: STRING", "card: {type: STRING, store: false}")
    monkeypatch.setattr(expiry, "now", lambda: now + timedelta(days=31))
    shop.call("replay", "--pending", *GCP)
    status = shop.call("status", *GCP).value
    assert (status["sealed"], status["pending"]) == ([str(today)], [])
    assert shop.places(ANN) == shop.places("card-number") == []

    assert shop.call("erase", CY, "--yes", *GCP).value["rows"] == 1
    shop.call("load", shop.write("late.jsonl", [order("b", BOB, 9, today), order("d", BOB, 4, today)]), *GCP)
    shop.amend("amount: NUMERIC", "amount: INT64")
    shop.call("replay", "--all", *GCP)
    assert shop.places(CY) == [] and shop.rows() == [("b", BOB, 2), ("d", BOB, 4)]
    audit = shop.call("audit", "--date", today, *GCP).value
    assert [audit[key] for key in ("sealed", "raw", "kept", "duplicates", "rejected")] == [True, 4, 2, 1, 1]
