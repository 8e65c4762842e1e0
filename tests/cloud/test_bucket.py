"""Cloud Storage on a bad day."""

import random

import pytest
from google.auth.exceptions import RefreshError

from headrace.errors import ServiceError, UsageError
from headrace.services.storage.bucket import CHUNK_BYTES, STORAGE, BucketStore
from tests.support.http import CUT, LOST, Refusal

BUSY = Refusal(503, "backendError", "Backend Error")
LARGE = random.Random(1).randbytes(CHUNK_BYTES + 1000)


@pytest.fixture
def store(storage):
    return BucketStore("gs://shop-data/", 1)


def test_the_whole_bucket_lists_without_folder_stand_ins(store):
    for name in ("a.csv", "in/", "in/b.csv"):
        store.create(name, b"")
    assert list(store.objects("")) == ["a.csv", "in/b.csv"]


def test_an_upload_whose_reply_is_lost_is_stored_once(store, storage):
    storage.fail("POST /upload", BUSY, LOST)
    store.create("a", b"first")
    assert [request.query["ifGenerationMatch"] for request in storage.received("POST /upload")] == ["0"] * 3
    assert store.read("a") == b"first"


def test_a_write_that_a_policy_refuses_is_not_taken_for_a_name_in_use(store, storage):
    storage.fail("POST /upload", *[Refusal(412, "conditionNotMet", "Violates constraints/gcp.restrictNonCmek")] * 20)
    with pytest.raises(ServiceError, match="restrictNonCmek"):
        store.create("a", b"first")


def test_an_account_that_cannot_delete_finds_a_name_taken(store, storage):
    storage.fail("POST /upload", Refusal(403, "forbidden", "worker does not have storage.objects.delete access"))
    assert not store.create("a", b"second")


def test_a_listing_that_fails_on_a_later_page_carries_on_from_that_page(store, storage):
    names = [f"day/{number}" for number in range(8)]
    for name in names:
        store.create(name, b"")
    storage.fail("pageToken", None, BUSY)
    assert list(store.objects("day")) == names
    assert not storage.faults_left
    assert sum("pageToken" not in request.query for request in storage.received("GET /storage/v1/b/shop-data/o")) == 1


@pytest.mark.parametrize("content", [b"small" * 100, LARGE], ids=["small", "large"])
def test_a_read_that_breaks_off_is_repeated(store, storage, content):
    store.create("a", content)
    storage.fail("GET /download", CUT, BUSY)
    with store.open("a") as reader:
        assert reader.read(10) + reader.read() == content
    assert not storage.faults_left


def test_a_large_object_is_read_from_any_place_though_a_request_fails_after_part_was_buffered(store, storage):
    store.create("a", LARGE)
    with store.open("a") as reader:
        assert (reader.seek(-8, 2), reader.read(100), reader.read(1)) == (len(LARGE) - 8, LARGE[-8:], b"")
        assert (reader.seek(5), reader.read(10)) == (5, LARGE[5:15])
        storage.fail("GET /download", BUSY)
        assert reader.read() == LARGE[15:]
    assert not storage.faults_left


def test_a_read_that_keeps_failing_is_an_error_not_an_early_end(store, storage):
    store.create("a", LARGE)
    storage.fail("GET /download", None, *[CUT] * 20)
    with store.open("a") as reader, pytest.raises(ServiceError, match="Cannot read gs://shop-data/a"):
        while reader.read(4096):
            pass


def test_an_object_replaced_during_a_read_is_never_mixed_with_its_successor(store):
    store.create("a", LARGE)
    with store.open("a") as reader:
        reader.read(10)
        store.delete("a")
        store.create("a", LARGE[::-1])
        with pytest.raises(ServiceError, match="replaced or deleted"):
            reader.read()


def test_a_missing_bucket_is_not_a_missing_object(storage):
    store = BucketStore("gs://misspelt/archive", 1)
    for call in (store.read, store.open, store.objects, lambda name: store.create(name, b"")):
        with pytest.raises(ServiceError, match=r"no bucket misspelt.*headrace up"):
            call("a")


@pytest.mark.parametrize("root", ["gs://", "gs:///folder", "gs://*"])
def test_an_address_without_a_bucket_is_refused(storage, root):
    with pytest.raises(UsageError, match="names no bucket"):
        BucketStore(root, 1)


@pytest.mark.parametrize(
    ("refusal", "fix"),
    [
        (Refusal(401, "required", "Anonymous caller"), "gcloud auth application-default login"),
        (Refusal(403, "forbidden", "me does not have storage.objects.create access"), "roles/storage.objectUser"),
        (Refusal(403, "accountDisabled", "The billing account for the owning project is disabled"), "gcloud billing"),
    ],
)
def test_a_refusal_names_the_fix_at_once(store, storage, refusal, fix):
    storage.fail("POST /upload", refusal)
    with pytest.raises(ServiceError, match=fix):
        store.create("a", b"")


def test_credentials_that_have_expired_name_the_fix():
    def refresh():
        raise RefreshError("invalid_grant: Token has been expired or revoked.")

    with pytest.raises(ServiceError, match=r"invalid_grant.*gcloud auth application-default login"):
        STORAGE.call("read the archive", refresh, 1)
