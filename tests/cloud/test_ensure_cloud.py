"""The bucket and the dataset that `up --target gcp` needs."""

import pytest

from headrace.errors import QueryError, ServiceError, UsageError
from headrace.infra.cloud import ensure_cloud
from tests.cloud.conftest import CHANGES, KEY
from tests.support.http import LOST, Refusal


def test_what_is_missing_is_created_private_and_then_left_alone(cloud_spec, storage, bigquery):
    bigquery.fail("POST .*/datasets", LOST)
    for _ in range(2):
        ensure_cloud(*cloud_spec(bucket="new-bucket", dataset="fresh", location="EU", kms_key=KEY))
    (bucket,) = (request.json for request in storage.received(CHANGES))
    assert (bucket["name"], bucket["location"]) == ("new-bucket", "europe-west1")
    assert bucket["encryption"] == {"defaultKmsKeyName": KEY}
    assert bucket["iamConfiguration"]["publicAccessPrevention"] == "enforced"
    (dataset,) = (request.json for request in bigquery.received(CHANGES))
    assert (dataset["location"], dataset["defaultEncryptionConfiguration"]) == ("EU", {"kmsKeyName": KEY})


def test_an_account_that_may_not_inspect_them_goes_on(cloud_spec, storage, bigquery):
    storage.fail("GET", *[Refusal(403, "forbidden", "Permission denied")] * 3)
    bigquery.fail("GET", Refusal(403, "accessDenied", "Permission bigquery.datasets.get denied"))
    ensure_cloud(*cloud_spec())
    assert not storage.received(CHANGES) + bigquery.received(CHANGES)


def test_an_account_that_may_not_create_them_is_told_who_can(cloud_spec, storage, bigquery):
    storage.fail("POST", Refusal(403, "forbidden", "me does not have storage.buckets.create access"))
    with pytest.raises(ServiceError, match=r"no bucket new-bucket.*terraform.*roles/storage\.admin"):
        ensure_cloud(*cloud_spec(bucket="new-bucket"))
    bigquery.fail("POST", Refusal(403, "accessDenied", "User does not have bigquery.datasets.create permission"))
    with pytest.raises(ServiceError, match=r"no dataset fresh.*terraform.*roles/bigquery\.user"):
        ensure_cloud(*cloud_spec(dataset="fresh"))


def test_a_disabled_api_is_named(cloud_spec, bigquery):
    bigquery.fail("GET", Refusal(403, "accessNotConfigured", "BigQuery API has not been used in project 1 before"))
    with pytest.raises(ServiceError, match=r"gcloud services enable bigquery\.googleapis\.com"):
        ensure_cloud(*cloud_spec())


def test_a_dataset_in_another_location_names_the_setting(cloud_spec, bigquery):
    with pytest.raises(UsageError, match=r"Set gcp\.location to europe-west1"):
        ensure_cloud(*cloud_spec(location="US"))


@pytest.mark.parametrize("setting", ["defaultTableExpirationMs", "defaultPartitionExpirationMs"])
def test_a_dataset_that_would_delete_published_days_is_warned_of(cloud_spec, bigquery, caplog, setting):
    ensure_cloud(*cloud_spec())
    assert "expiration" not in caplog.text
    bigquery.datasets["orders"][setting] = "5184000000"
    ensure_cloud(*cloud_spec())
    assert "has a default expiration" in caplog.text


def test_up_has_bigquery_try_the_checks(cloud_project):
    with pytest.raises(QueryError, match=r"checks\.sql\.paid: .*amont"):
        cloud_project("columns: {amount: NUMERIC}\nchecks: {sql: {paid: SELECT 1 FROM orders WHERE amont < 0}}")
