"""The commands with --target gcp, against Cloud Storage, BigQuery, Pub/Sub and Dataflow on loopback."""

import json
from datetime import date

import pytest
from sqlglot import exp

from headrace.services.storage.bucket import BucketStore
from headrace.sql import parse
from tests.support.bigquery import CALLER, OWNERS_ONLY

pytestmark = pytest.mark.long

GCP = ("--target", "gcp")
SPEC = """
columns:
  id: STRING
  paid_at: TIMESTAMP
  amount: NUMERIC
  order: INT64
  notes: JSON
  lines: {type: RECORD, repeated: true, fields: {sku: STRING, extra: JSON}}
key: id
time: paid_at
keep: {latest: order}
rules: {amount is positive: amount > 0}
checks:
  max_rejected: 0.3
  sql: {no giants: SELECT id FROM orders WHERE event_date = @run_date AND amount > 1000}
reports:
  takings: SELECT SUM(amount) AS total FROM orders WHERE event_date = @run_date
"""


def order(id, day, amount, **more):
    return {"id": id, "paid_at": f"2024-01-{day}T10:00:00Z", "amount": amount, "order": 1} | more


def deliver(folder, name, *orders):
    BucketStore(folder, 5).create(name, "".join(json.dumps(one) + "\n" for one in orders).encode())


def summary(result):
    keys = "date", "status", "raw", "kept", "duplicates", "rejected"
    return [tuple(run[key] for key in keys) for run in result.value]


def test_files_in_a_bucket_become_checked_rows_in_bigquery(cloud_project, bigquery, dataflow):
    shop = cloud_project(SPEC)
    inbox = f"gs://{shop.spec.gcp.bucket}/in/"
    lines = [{"sku": "tea", "extra": {"gift": True}}]
    deliver(inbox, "one.jsonl", order("a", 15, "19.99"), order("b", 15, 5), order("bad", 15, -1))
    deliver(inbox, "two.jsonl", order("b", 15, 6, order=2, notes={"n": 2**53 + 1}, lines=lines), order("c", 16, 2000))

    loaded = summary(shop.call("load", inbox, *GCP, status=3))
    assert loaded == [("2024-01-15", "published", 4, 2, 1, 1), ("2024-01-16", "held", 1, 1, 0, 0)]
    replayed = summary(shop.call("replay", "--date", "2024-01-15", "--to", "2024-01-16", "--force", *GCP))
    assert replayed == [loaded[0], ("2024-01-16", "published", 1, 1, 0, 0)]

    rows = "SELECT id, amount, notes, lines, total FROM orders JOIN takings USING (event_date) ORDER BY id"
    assert shop.call("query", rows, *GCP).value == [
        {"id": "a", "amount": "19.99", "notes": None, "lines": [], "total": "25.99"},
        {"id": "b", "amount": "6", "notes": {"n": 2**53 + 1}, "lines": lines, "total": "25.99"},
        {"id": "c", "amount": "2000", "notes": None, "lines": [], "total": "2000"},
    ]
    audit = shop.call("audit", "--date", "2024-01-15", *GCP).value
    assert (audit["kept"], audit["missing"], audit["extra"]) == (2, 0, 0)
    lasting = {"headrace__owners", "orders__beaten", "orders__duplicates"}
    assert {name for name in bigquery.database.tables() if "__" in name} == lasting

    shop.write_spec((shop.folder / "pipeline.yaml").read_text().replace("key: id", "key: [id, order]"))
    assert summary(shop.call("replay", "--all", "--force", *GCP))[0] == ("2024-01-15", "published", 4, 3, 0, 1)
    assert bigquery.database.query("SELECT id FROM orders ORDER BY id")["id"].to_pylist() == [*"abbc"]
    assert bigquery.tables["orders_daily"]["timePartitioning"]["field"] == "event_date"
    query, bounds = bigquery.functions["orders__days"]
    assert bigquery.database.query(query, dict.fromkeys(bounds, date(2024, 1, 15))).num_rows == 3

    dataflow.failures = ["The worker lost contact with the service."]
    failed = shop.call("replay", "--date", "2024-01-15", "--runner", "dataflow", *GCP, status=1)
    assert "lost contact" in failed.stderr
    assert dataflow.submitted[0].name.startswith("orders-replay-")


def test_small_days_are_published_together_and_copies_that_differ_are_found(cloud_project, dataflow):
    shop = cloud_project(SPEC.replace("keep: {latest: order}\n", ""))
    inbox = f"gs://{shop.spec.gcp.bucket}/in/"
    orders = [order(f"o{day}", day, day, notes=[day], lines=[{"sku": "tea"}]) for day in range(11, 16)]
    deliver(inbox, "all.jsonl", *orders * 3, order("bad", 12, -1), order("o15", 15, 99))

    loaded = summary(shop.call("load", inbox, *GCP, status=3))
    assert [day[1:] for day in loaded[1:3]] == [("published", 4, 1, 2, 1), ("published", 3, 1, 2, 0)]
    assert loaded[4] == ("2024-01-15", "held", 4, 1, 3, 0)
    assert summary(shop.call("replay", "--date", "2024-01-11", "--to", "2024-01-14", *GCP)) == loaded[:4]

    rows = "SELECT notes, total FROM orders JOIN takings USING (event_date) ORDER BY id"
    assert shop.call("query", rows, *GCP).value == [{"notes": [day], "total": str(day)} for day in range(11, 15)]
    runs = "SELECT COUNT(*) AS n, COUNTIF(is_current) AS standing FROM orders_runs"
    assert shop.call("query", runs, *GCP).value == [{"n": 9, "standing": 4}]


def test_a_range_of_days_is_read_with_a_constant_filter_on_every_table(cloud_project, bigquery):
    shop = cloud_project(SPEC + "unique: per_day")
    inbox = f"gs://{shop.spec.gcp.bucket}/in/"
    deliver(inbox, "one.jsonl", *(order(name, day, 1) for day in (14, 15, 16, 17) for name in "ab"))
    shop.call("load", inbox, *GCP)
    bigquery.database.query(
        "INSERT INTO orders_live (id, `order`, event_date, _key, _message_id, _publish_time, _epoch) "
        "SELECT id, 2, event_date, _key, 'later', _publish_time, 'e1' FROM orders_daily WHERE id = 'b' AND "
        "event_date > '2024-01-15'"
    )

    query, (first, last) = bigquery.functions["orders__days"]
    rows = bigquery.database.query(query, {first: date(2024, 1, 15), last: date(2024, 1, 16)}).to_pylist()
    found = sorted((row["event_date"].day, row["id"], row["order"]) for row in rows)
    assert found == [(15, "a", 1), (15, "b", 1), (16, "a", 1), (16, "b", 2)]
    for table in parse(query).find_all(exp.Table):
        conditions = [each.sql("bigquery") for each in table.parent_select.args["where"].this.flatten()]
        assert f"event_date BETWEEN @{first} AND @{last}" in conditions, table


def test_a_switch_keeps_row_access_policies_and_policy_tags(cloud_project, bigquery):
    columns = "{id: STRING, n: INT64, buyer: {type: RECORD, fields: {email: STRING}}}"
    shop = cloud_project(f"columns: {columns}\nkey: id\nkeep: first")
    shop.call("load", shop.write("a.jsonl", [{"id": "a", "n": 1}, {"id": "a", "n": 2}]), "--date", "2024-01-15", *GCP)
    policies = {"own": ("n = 1", ["user:ada@example.com"]), "jobs": ("TRUE", [CALLER])}
    bigquery.policies["orders_daily"] = dict(policies)
    tag = {"names": ["projects/shop/locations/eu/taxonomies/1/policyTags/2"]}

    def email():
        return bigquery.tables["orders_daily"]["schema"]["fields"][2]["fields"][0]

    email()["policyTags"] = tag
    spec = (shop.folder / "pipeline.yaml").read_text()
    shop.write_spec(spec.replace("n: INT64", "m: {type: INT64, from: n}").replace("key: id", "key: [id, m]"))
    assert "Unrecognized name: n. Change or drop that policy" in shop.call("replay", "--all", *GCP, status=1).stderr

    shop.write_spec(spec.replace("n: INT64", "n: NUMERIC").replace("key: id", "key: [id, n]"))
    bigquery.denied = OWNERS_ONLY
    assert "roles/bigquery.dataOwner" in shop.call("replay", "--all", *GCP, status=1).stderr
    assert len(bigquery.database.query("SELECT id FROM orders")) == 1

    bigquery.denied = set()
    shop.call("replay", "--all", *GCP)
    assert len(bigquery.database.query("SELECT id FROM orders")) == 2
    assert {name: found for name, found in bigquery.policies.items() if found} == {"orders_daily": policies}
    assert email()["policyTags"] == tag


def test_an_editor_of_the_dataset_can_switch_tables_that_have_no_policies(cloud_project, bigquery):
    bigquery.denied = OWNERS_ONLY
    shop = cloud_project("columns: {id: STRING, n: INT64}\nkey: id\nkeep: first")
    shop.call("load", shop.write("a.jsonl", [{"id": "a", "n": 1}, {"id": "a", "n": 2}]), "--date", "2024-01-15", *GCP)
    shop.write_spec((shop.folder / "pipeline.yaml").read_text().replace("key: id", "key: [id, n]"))
    shop.call("replay", "--all", *GCP)
    assert bigquery.database.query("SELECT n FROM orders ORDER BY n")["n"].to_pylist() == [1, 2]


def test_a_lookup_column_may_have_the_name_of_its_table(cloud_project, bigquery):
    shop = cloud_project("columns: {id: STRING, shop: STRING}\nkey: id")
    bigquery.database.save("store", "SELECT 's1' AS store, 'Leeds' AS city")
    lookup = "lookups: {stores: {table: store, match: {shop: store}, take: {city: city}}}"
    shop.write_spec((shop.folder / "pipeline.yaml").read_text() + lookup)
    shop.call("load", shop.write("a.jsonl", [{"id": "a", "shop": "s1"}]), "--date", "2024-01-15", *GCP)
    assert shop.call("query", "SELECT id, city FROM orders", *GCP).value == [{"id": "a", "city": "Leeds"}]


def test_a_message_in_two_spellings_counts_once_and_its_day_outlives_its_archive(cloud_project):
    shop = cloud_project("columns: {id: STRING, paid_at: TIMESTAMP, amount: NUMERIC, notes: JSON}\ntime: paid_at")
    message = {"message_id": "1", "publish_time": "2024-01-15 10:00:00 UTC", "data": order("a", 15, 2, notes=[1])}
    shop.write("old.jsonl", "\n".join(json.dumps(message, sort_keys=ordered) for ordered in (False, True)))
    published = [("2024-01-15", "published", 1, 1, 0, 0)]
    assert summary(shop.call("load", "--messages", "old.jsonl", *GCP)) == published
    store = BucketStore(f"gs://{shop.spec.gcp.bucket}/archive/orders", 5)
    for name in store.objects("e1/dt=2024-01-15"):
        store.delete(name)

    assert summary(shop.call("replay", "--date", "2024-01-15", "--force", *GCP)) == published

    assert shop.call("status", *GCP).value["sealed"] == ["2024-01-15"]
    assert shop.call("query", "SELECT id, notes FROM orders", *GCP).value == [{"id": "a", "notes": [1]}]
