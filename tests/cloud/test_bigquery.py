"""What is sent to BigQuery, and what happens when requests and jobs fail."""

import time
from contextlib import nullcontext
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.errors import Conflict, QueryError, ServiceError
from headrace.services import clients
from headrace.services.warehouse import Table
from headrace.services.warehouse import bigquery as module
from tests.cloud.conftest import KEY
from tests.support.bigquery import CALLER
from tests.support.http import CUT, LOST, Refusal

RUNS = pa.schema([("run", pa.string()), ("day", pa.date32())])
INSERT = "INSERT INTO runs (run) VALUES ('one')"
BUSY = Refusal(503, "backendError", "Backend error")
TOO_FAST = Refusal(403, "rateLimitExceeded", "Exceeded rate limits: too many table update operations for this table")
ABORT = Refusal(400, "invalidQuery", "Query error: Transaction is aborted due to concurrent update against table runs")


@pytest.fixture
def warehouse(loopback_target):
    clients.warehouse(loopback_target).ensure_table(Table("runs", RUNS, "day", ("run",)))
    return clients.warehouse(loopback_target)


def runs(warehouse):
    return warehouse.query("SELECT run FROM runs ORDER BY run")["run"].to_pylist()


def job_ids(bigquery):
    return [request.json["jobReference"]["jobId"] for request in bigquery.received("POST .*/jobs")]


def test_a_statement_runs_once_however_its_requests_fail(warehouse, bigquery):
    bigquery.fail("POST .*/jobs", TOO_FAST, LOST)
    bigquery.fail("GET .*/jobs/", Refusal(404, "notFound", "Not found: Job"), BUSY)
    bigquery.fail("GET .*/queries/", CUT)
    warehouse.query(INSERT)
    assert not bigquery.faults_left
    assert len(set(job_ids(bigquery))) == 1
    assert runs(warehouse) == ["one"]


def test_a_job_that_cannot_be_watched_is_not_started_again(warehouse, bigquery, loopback_target):
    bigquery.fail("GET .*/jobs/", *[BUSY] * 6)
    clients.warehouse(replace(loopback_target, patience_seconds=1)).query(INSERT)
    assert len(set(job_ids(bigquery))) == 1
    assert runs(warehouse) == ["one"]


def test_a_job_that_ends_in_a_passing_failure_is_run_again_under_a_new_id(warehouse, bigquery):
    bigquery.job_failures = [BUSY, TOO_FAST]
    warehouse.query(INSERT)
    assert len(set(job_ids(bigquery))) == 3
    assert runs(warehouse) == ["one"]


def test_an_aborted_transaction_is_run_again(warehouse, bigquery):
    bigquery.job_failures = [ABORT, ABORT]
    warehouse.transact([INSERT], {}, "TRUE")
    assert runs(warehouse) == ["one"]


def test_a_transaction_that_is_always_aborted_is_a_conflict(warehouse, bigquery, loopback_target):
    bigquery.job_failures = [ABORT] * 20
    with pytest.raises(Conflict, match="nothing was written"):
        clients.warehouse(replace(loopback_target, patience_seconds=0.05)).transact([INSERT], {}, "TRUE")


def test_a_transaction_that_may_have_committed_is_not_run_again(warehouse, bigquery):
    bigquery.job_failures = [BUSY]
    with pytest.raises(ServiceError, match="may have taken effect"):
        warehouse.transact([INSERT], {}, "TRUE")
    assert len(job_ids(bigquery)) == 1


def test_a_result_that_fails_on_a_later_page_is_still_whole(warehouse, bigquery):
    bigquery.page_size = 2
    bigquery.fail("queries/.*pageToken", None, BUSY)
    result = warehouse.query("SELECT n FROM UNNEST([1, 2, 3, 4, 5]) AS n ORDER BY n")
    assert result["n"].to_pylist() == [1, 2, 3, 4, 5]
    assert not bigquery.faults_left


def test_tables_are_listed_across_pages(warehouse, bigquery):
    bigquery.page_size = 2
    for name in "abcd":
        warehouse.ensure_table(Table(name, RUNS))
    assert warehouse.tables() == [*"abcd", "runs"]


def test_a_table_is_partitioned_and_clustered_and_requires_nothing(warehouse, bigquery):
    table = bigquery.tables["runs"]
    assert table["timePartitioning"] == {"type": "DAY", "field": "day"}
    assert table["clustering"] == {"fields": ["run"]}
    assert [field["mode"] for field in table["schema"]["fields"]] == ["NULLABLE"] * 2


def test_a_column_is_added_once_despite_a_race_and_a_lost_reply(warehouse, bigquery):
    bigquery.fail("PATCH", Refusal(412, "conditionNotMet", "Precondition check failed."), LOST)
    warehouse.ensure_table(Table("runs", RUNS.append(pa.field("kept", pa.int64()))))
    assert warehouse.schema("runs").names == ["run", "day", "kept"]
    assert ["if-match" in request.headers for request in bigquery.received("PATCH")] == [True, True]


def test_a_view_never_replaces_a_table(warehouse):
    with pytest.raises(ServiceError, match="TABLE that Headrace did not make"):
        warehouse.ensure_view("runs", "SELECT 1 AS one")


@pytest.fixture
def uris(loopback_target, tmp_path):
    for number in range(5):
        pq.write_table(pa.Table.from_pylist([{"run": str(number)}], RUNS), tmp_path / "part")
        clients.store(loopback_target).create(f"staging/{number}", tmp_path / "part")
    return [clients.store(loopback_target).uri(f"staging/{number}") for number in range(5)]


def test_many_files_are_loaded_in_groups_each_once_into_a_table_that_expires(warehouse, bigquery, uris, monkeypatch):
    monkeypatch.setattr(module, "URIS_PER_LOAD", 2)
    bigquery.fail("POST .*/tables", LOST)
    bigquery.fail("POST .*/jobs", None, LOST)
    bigquery.job_failures = [None, None, BUSY]
    warehouse.stage("staged", RUNS, uris)
    assert [len(job["configuration"]["load"]["sourceUris"]) for job in bigquery.jobs.values()] == [2, 2, 1, 1]
    assert warehouse.query("SELECT run FROM staged ORDER BY run")["run"].to_pylist() == list("01234")
    assert int(bigquery.tables["staged"]["expirationTime"]) > time.time() * 1000


def test_a_load_that_fails_names_the_file(warehouse, uris):
    with pytest.raises(ServiceError, match=r"Cannot load staged.*staging/gone"):
        warehouse.stage("staged", RUNS, [*uris, uris[0].replace("staging/0", "staging/gone")])


def test_all_that_is_stored_is_under_the_specs_key(loopback_target, bigquery, uris):
    warehouse = clients.warehouse(replace(loopback_target, kms_key=KEY))
    warehouse.ensure_table(Table("runs", RUNS))
    warehouse.stage("staged", RUNS, uris)
    warehouse.save("saved", "SELECT * FROM staged")
    warehouse.copy("saved", "copied")
    warehouse.query("-- how many?\n(select COUNT(*) AS n FROM copied)")
    for name in ("runs", "staged"):
        assert bigquery.tables[name]["encryptionConfiguration"] == {"kmsKeyName": KEY}
    jobs = zip(["load", "query", "copy", "query"], bigquery.jobs.values(), strict=True)
    assert all(job["configuration"][kind]["destinationEncryptionConfiguration"] for kind, job in jobs)
    warehouse.query(INSERT)
    warehouse.transact([INSERT], {}, "TRUE")
    assert runs(warehouse) == ["one", "one"]


def test_a_name_may_bring_its_own_dataset_and_project(warehouse):
    assert [warehouse.ref(name) for name in ("zones", "maps.zones", "city-data.maps.zones")] == [
        "`shop-project.orders.zones`",
        "`shop-project.maps.zones`",
        "`city-data.maps.zones`",
    ]


@pytest.mark.parametrize("by_job", [False, True], ids=["request", "job"])
@pytest.mark.parametrize(
    ("refusal", "fix"),
    [
        (Refusal(403, "accessDenied", "Access Denied: no bigquery.jobs.create permission"), "roles/bigquery.jobUser"),
        (Refusal(403, "billingNotEnabled", "Billing has not been enabled for this project."), "gcloud billing"),
        (Refusal(403, "quotaExceeded", "Quota exceeded: partition modifications"), "Quotas"),
        (Refusal(400, "invalid", "The project shop has not enabled BigQuery."), "enable bigquery.googleapis.com"),
        (Refusal(404, "notFound", "Not found: Dataset shop:orders was not found in location EU"), r"gcp\.location"),
    ],
)
def test_a_refusal_names_the_fix_and_is_not_blamed_on_the_sql(warehouse, bigquery, refusal, fix, by_job):
    if by_job:
        bigquery.job_failures = [refusal]
    else:
        bigquery.fail("POST .*/jobs", refusal)
    with pytest.raises(ServiceError, match=fix):
        warehouse.query("SELECT 1 AS one")


def test_sql_that_is_refused_before_it_becomes_a_job_is_a_query_error(warehouse, bigquery):
    bigquery.fail("POST .*/jobs", Refusal(400, "invalidQuery", "Syntax error: Unexpected end of script at [1:7]"))
    with pytest.raises(QueryError, match=r"^Syntax error"):
        warehouse.query("SELECT")


def test_a_table_takes_over_policies_that_have_changed_since(warehouse, bigquery):
    for name in ("old", "new"):
        warehouse.save(name, "SELECT 1 AS n")
    for policies in ({"a": ("n = 1", ["user:a"]), "b": ("TRUE", ["user:b"])}, {"a": ("n = 2", ["user:c"])}, {}):
        bigquery.policies["old"] = dict(policies)
        warehouse.protect_like("new", "old")
        assert bigquery.policies["new"] == policies


def test_a_table_that_is_copied_over_keeps_its_policies_whichever_request_fails(warehouse, bigquery):
    policies = {"own": ("n = 1", ["user:a"]), "all": ("TRUE", [CALLER])}
    for name, value in ("old", 1), ("new", 2):
        warehouse.save(name, f"SELECT {value} AS n")
    bigquery.policies["old"] = dict(policies)
    for failing in ("DELETE .*/old/rowAccessPolicies", "POST .*/jobs", None):
        warehouse.protect_like("new", "old")
        if failing:
            bigquery.fail(failing, Refusal(403, "quotaExceeded", "Exceeded quota"))
        with pytest.raises(ServiceError) if failing else nullcontext():
            warehouse.copy("new", "old")
        assert all(rule in bigquery.policies["old"].values() for rule in policies.values())
    assert bigquery.policies["old"] == bigquery.policies["new"] == policies
    assert warehouse.query("SELECT n FROM old").to_pylist() == [{"n": 2}]


def test_a_result_goes_on_from_the_page_that_failed(loopback_target, bigquery):
    bigquery.page_size = 10
    pieces = clients.warehouse(loopback_target).stream("SELECT n FROM UNNEST(GENERATE_ARRAY(1, 45)) AS n ORDER BY n")
    given = [next(pieces), next(pieces)]
    bigquery.fail("GET .*/queries/", CUT, BUSY)
    assert [n for piece in (*given, *pieces) for n in piece["n"].to_pylist()] == list(range(1, 46))
    assert not bigquery.faults_left
