"""The bucket and the dataset on Google Cloud. One that exists is left exactly as it is: it may be Terraform's."""

import logging
from contextlib import suppress

from google.api_core.exceptions import Conflict, Forbidden, NotFound
from google.cloud import bigquery

from headrace.errors import ServiceError, UsageError
from headrace.services.rest import explanation, reason
from headrace.services.storage.bucket import STORAGE, storage_client
from headrace.services.warehouse.bigquery_jobs import BIGQUERY, ONCE, bigquery_client
from headrace.spec import Gcp, Spec
from headrace.target import Target, gcp_settings

log = logging.getLogger(__name__)


def ensure_cloud(spec: Spec, target: Target) -> None:
    gcp = gcp_settings(spec)
    STORAGE.call(f"create the bucket {gcp.bucket}", lambda: _ensure_bucket(gcp, target), target.patience_seconds)
    BIGQUERY.call(f"create the dataset {target.dataset}", lambda: _ensure_dataset(target), target.patience_seconds)


def _ensure_bucket(gcp: Gcp, target: Target) -> None:
    client = storage_client(gcp.project)
    # Listing takes no permission on the bucket itself, and only a bucket that exists can refuse it.
    with suppress(NotFound):
        with suppress(Forbidden):
            next(iter(client.list_blobs(gcp.bucket, max_results=1, prefix=f"archive/{target.name}/", **ONCE)), None)
        return
    bucket = client.bucket(gcp.bucket)
    bucket.iam_configuration.uniform_bucket_level_access_enabled = True
    bucket.iam_configuration.public_access_prevention = "enforced"
    if gcp.kms_key:
        bucket.default_kms_key_name = gcp.kms_key
    try:
        with suppress(Conflict):
            client.create_bucket(bucket, location=gcp.region, **ONCE)
            log.info("Created the bucket %s in %s.", gcp.bucket, gcp.region)
    except Forbidden as error:
        _explain_denial(error, f"bucket {gcp.bucket}", "storage.buckets.create", "roles/storage.admin")
        raise


def _ensure_dataset(target: Target) -> None:
    client = bigquery_client(target.project, target.location)
    dataset = bigquery.Dataset(bigquery.DatasetReference(target.project, target.dataset))
    with suppress(NotFound):
        try:
            _check_dataset(client.get_dataset(dataset.reference, **ONCE), target)
        except Forbidden as error:
            # An account may work with a dataset's tables and yet not see the dataset.
            if reason(error) != "accessDenied":
                raise
        return
    dataset.location = target.location
    if target.kms_key:
        dataset.default_encryption_configuration = bigquery.EncryptionConfiguration(target.kms_key)
    try:
        with suppress(Conflict):
            client.create_dataset(dataset, **ONCE)
            log.info("Created the dataset %s in %s.", target.dataset, target.location)
    except Forbidden as error:
        _explain_denial(error, f"dataset {target.dataset}", "bigquery.datasets.create", "roles/bigquery.user")
        raise


def _check_dataset(dataset: bigquery.Dataset, target: Target) -> None:
    if dataset.location.lower() != str(target.location).lower():
        raise UsageError(
            f"The dataset {target.dataset} is in {dataset.location}, not {target.location}. "
            f"Set gcp.location to {dataset.location}, or gcp.dataset to another name."
        )
    if dataset.default_table_expiration_ms or dataset.default_partition_expiration_ms:
        log.warning(
            "The dataset %s has a default expiration, so BigQuery will delete published days or whole tables. Remove "
            "it from the dataset and from the tables made under it (bq update), or set gcp.dataset to another name.",
            target.dataset,
        )


def _explain_denial(error: Forbidden, what: str, permission: str, role: str) -> None:
    if permission in explanation(error):
        raise ServiceError(
            f"There is no {what}, and this account may not create it. Check its name in the spec, "
            f"apply infra/terraform first, or grant the account {role} on the project."
        ) from error
