"""What an account is told that lacks a grant, and that nothing has been changed by then."""

import json
import shlex
import uuid

import pytest

from headrace import Pipeline
from headrace.errors import ServiceError
from tests.cloud.conftest import CHANGES, ORDERS
from tests.support.bigquery import CALLER
from tests.support.http import Refusal

WORKERS = "workers@shop-project.iam.gserviceaccount.com"
ON_PROJECT = "gcloud projects add-iam-policy-binding shop-project --member=user:YOUR_EMAIL --role=roles/"
ON_DATASET = "bq query --nouse_legacy_sql " + shlex.quote(
    'GRANT `roles/bigquery.dataEditor` ON SCHEMA `shop-project.orders` TO "user:YOUR_EMAIL"'
)


@pytest.fixture
def shop(pubsub, cloud_spec, tmp_path):
    def make(body=ORDERS, **gcp):
        cloud_spec(body=body, **{"bucket": uuid.uuid4().hex, "service_account": WORKERS} | gcp)
        return Pipeline(tmp_path / "pipeline.yaml", "gcp")

    return make


@pytest.fixture
def refusal(pubsub, storage, bigquery, dataflow):
    """The lines of a command's refusal that are to be run, once it is seen to have changed nothing."""

    def lines(command):
        for calls in (pubsub.calls, storage.requests, bigquery.requests, dataflow.requests):
            calls.clear()
        with pytest.raises(ServiceError, match="nothing was changed") as refused:
            command()
        sent = [request for server in (storage, bigquery, dataflow) for request in server.received(CHANGES)]
        jobs = [request.json.get("configuration", {}) for request in sent]
        assert all(job.get("dryRun") or job["query"]["query"].startswith("SELECT") for job in jobs)
        assert set(pubsub.calls) <= {"GetTopic", "GetSubscription", "TestIamPermissions"}
        return {line.strip() for line in str(refused.value).splitlines() if line.startswith(" ") and "#" not in line}

    return lines


def test_up_names_every_grant_that_it_needs_to_create_things_and_needs_none_of_them_later(shop, denied, refusal):
    creating = {"storage.buckets", "bigquery.datasets", "pubsub.topics", "pubsub.subscriptions"}
    pipeline = shop()
    denied |= {f"{kind}.create" for kind in creating}
    assert refusal(pipeline.up) == {ON_PROJECT + role for role in ("storage.admin", "bigquery.user", "pubsub.editor")}

    denied.clear()
    pipeline.up()
    denied |= {f"{kind}.create" for kind in creating}
    pipeline.up()


def test_up_names_the_grants_on_what_exists(shop, denied, refusal, bigquery):
    reference = {"projectId": "shop-project", "datasetId": "orders"}
    bigquery.datasets["orders"] = {"datasetReference": reference, "location": "europe-west1"}
    pipeline = shop(bucket="shop-data", topic="projects/other/topics/events")
    denied |= {"bigquery.tables.create", "storage.objects.list", "pubsub.topics.attachSubscription"}
    denied |= {"pubsub.topics.get"}
    member = "--member=user:YOUR_EMAIL --role=roles/"
    assert refusal(pipeline.up) == {
        ON_DATASET,
        f"gcloud storage buckets add-iam-policy-binding gs://shop-data {member}storage.objectUser",
        f"gcloud pubsub topics add-iam-policy-binding projects/other/topics/events {member}pubsub.subscriber",
        ON_PROJECT + "pubsub.viewer",
    }


@pytest.mark.parametrize("dry_run", [True, False])
def test_deploy_names_its_grants_and_asks_for_the_seeks_only_when_it_must_seek(
    shop, denied, refusal, dataflow, dry_run
):
    pipeline = shop()
    pipeline.up()
    denied |= {"dataflow.jobs.create", "iam.serviceAccounts.actAs", "bigquery.tables.update", "bigquery.jobs.create"}
    assert refusal(lambda: pipeline.deploy(dry_run=dry_run)) == {
        ON_DATASET,
        ON_PROJECT + "dataflow.developer",
        ON_PROJECT + "bigquery.jobUser",
        f"gcloud iam service-accounts add-iam-policy-binding {WORKERS} --member=user:YOUR_EMAIL "
        "--role=roles/iam.serviceAccountUser",
    }

    denied.clear()
    denied.add("pubsub.subscriptions.consume")
    assert pipeline.deploy(dry_run=True).seek_time is None
    dataflow.add("orders-consume", "CANCELLED")
    (line,) = refusal(lambda: pipeline.deploy(dry_run=dry_run))
    assert line.startswith(f"gcloud pubsub subscriptions add-iam-policy-binding {pipeline.target.subscription} ")


def test_an_answer_that_is_missing_or_in_doubt_stops_nothing(shop, denied, bigquery, caplog):
    pipeline = shop(bucket="shop-data", dataset=f"d{uuid.uuid4().hex}")
    denied.add("storage.objects.create")  # This is also the answer to an account that may write in one folder.
    disabled = Refusal(403, "accessNotConfigured", "The API has not been used in project 1 before")
    bigquery.fail("POST /v1/projects", disabled)
    pipeline.up()
    assert "gcloud services enable cloudresourcemanager.googleapis.com" in caplog.text
    assert "--role=roles/storage.objectUser" in caplog.text


@pytest.mark.long
@pytest.mark.parametrize("table", ["orders_daily", "takings"])
def test_commands_that_must_see_every_row_stop_at_a_policy_that_hides_some(shop, refusal, bigquery, tmp_path, table):
    report = "reports: {takings: SELECT id FROM orders WHERE event_date = @run_date}"
    pipeline, file = shop(f"{ORDERS}\nsubject: id\n{report}"), tmp_path / "a.jsonl"
    file.write_text("".join(json.dumps({"id": id, "paid_at": "2024-01-15T10:00:00Z"}) + "\n" for id in "ab"))
    pipeline.up()
    pipeline.load(file)
    bigquery.policies[table] = {"own": ("id = 'a'", [CALLER])}
    assert pipeline.query(f"SELECT id FROM {table}").to_pylist() == [{"id": "a"}]

    grant = f"CREATE ROW ACCESS POLICY headrace ON `shop-project.orders.{table}` GRANT TO ('user:YOUR_EMAIL') FILTER"
    for command in (
        lambda: pipeline.erase("b"),
        lambda: pipeline.erase("b", dry_run=True),
        lambda: pipeline.load(file),
        lambda: pipeline.replay("2024-01-15"),
        lambda: pipeline.audit("2024-01-15"),
        pipeline.tidy,
    ):
        assert refusal(command) == {f"{grant} USING (TRUE)"}

    bigquery.policies[table]["headrace"] = "TRUE", [CALLER]
    pipeline.erase("b")
    assert bigquery.database.query(f"SELECT id FROM {table}").to_pylist() == [{"id": "a"}]
