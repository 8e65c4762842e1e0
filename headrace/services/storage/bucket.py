"""The archive's objects in Cloud Storage. It needs permissions on objects only, none on the bucket."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from google.api_core.exceptions import Forbidden, NotFound, PreconditionFailed
from google.cloud.storage import Blob, Client
from google.cloud.storage.exceptions import DataCorruption
from google.cloud.storage.fileio import BlobReader
from requests.adapters import DEFAULT_POOLSIZE

from headrace.errors import ServiceError, UsageError
from headrace.services.rest import TIMEOUT_SECONDS, Service, paged

T = TypeVar("T")

STORAGE = Service(
    "Cloud Storage",
    "storage.googleapis.com",
    "roles/storage.objectUser on the bucket (roles/storage.objectViewer, if it only reads)",
    "STORAGE_EMULATOR_HOST",
)
#: A large object is read in pieces of this size. A smaller one is fetched whole, which lets its checksum be verified.
CHUNK_BYTES = 8 * 2**20
#: The client would keep only ten connections open, and make a new one for each further request in flight.
CONNECTIONS = 128
_ONCE: dict[str, Any] = {"retry": None, "timeout": TIMEOUT_SECONDS}


def storage_client(project: str | None = None) -> Client:
    return Client(project=project, **STORAGE.client_arguments())


class BucketStore:
    def __init__(self, root: str, patience_seconds: float) -> None:
        bucket, _, prefix = root.removeprefix("gs://").partition("/")
        if not (bucket[:1].isalnum() and bucket[-1:].isalnum()):
            raise UsageError(f"{root!r} names no bucket: expected gs://BUCKET or gs://BUCKET/PATH.")
        client = storage_client()
        for adapter in client._http.adapters.values():
            adapter.init_poolmanager(DEFAULT_POOLSIZE, CONNECTIONS)
        self._bucket = client.bucket(bucket)
        self._prefix = _as_folder(prefix)
        self._patience_seconds = patience_seconds

    def uri(self, name: str) -> str:
        return f"gs://{self._bucket.name}/{self._prefix}{name}"

    def create(self, name: str, content: bytes | Path) -> bool:
        def upload() -> bool:
            blob = self._blob(name)
            size = content.stat().st_size if isinstance(content, Path) else len(content)
            with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as source:
                try:
                    blob.upload_from_file(source, size=size, if_generation_match=0, **_ONCE)
                except PreconditionFailed as error:
                    # An organization's policy answers 412 too, and then nothing is stored under the name.
                    if not blob.exists(**_ONCE):
                        raise ServiceError(f"Cannot write {self.uri(name)}: {error.message}", True) from error
                    return False
                except Forbidden as error:
                    # Writing over an object takes this permission, so it is only missed when the name is taken.
                    if "storage.objects.delete" not in error.message:
                        raise
                    return False
            return True

        return self._call("write", name, upload)

    def open(self, name: str) -> BinaryIO:
        found = self._blob(name)
        self._call("read", name, lambda: self._existing(name, lambda: found.reload(**_ONCE)))
        if found.size <= CHUNK_BYTES:
            return io.BytesIO(self.read(name))
        return cast(BinaryIO, _RetriedReader(found, partial(self._call, "read", name)))

    def read(self, name: str) -> bytes:
        def download() -> bytes:
            return self._blob(name).download_as_bytes(raw_download=True, **_ONCE)

        return self._call("read", name, lambda: self._existing(name, download))

    def exists(self, name: str) -> bool:
        return self._call("read", name, lambda: self._blob(name).exists(**_ONCE))

    def objects(self, folder: str, most: int | None = None) -> dict[str, int]:
        def page(token: str | None) -> tuple[list[Blob], str | None]:
            prefix, fields = self._prefix + _as_folder(folder), "items(name,size),nextPageToken"
            listing = self._bucket.list_blobs(prefix=prefix, page_token=token, fields=fields, **_ONCE)
            return list(next(listing.pages)), listing.next_page_token

        blobs = paged(lambda token: self._call("list", folder, lambda: page(token)))
        # A name that ends in a slash is the console's stand-in for an empty folder.
        found = ((blob.name.removeprefix(self._prefix), blob.size) for blob in blobs if not blob.name.endswith("/"))
        return dict(sorted(islice(found, most)))

    def delete(self, name: str) -> None:
        def delete() -> None:
            with suppress(NotFound):
                self._blob(name).delete(**_ONCE)

        self._call("delete", name, delete)

    def _blob(self, name: str) -> Blob:
        return self._bucket.blob(self._prefix + name)

    def _existing(self, name: str, call: Callable[[], T]) -> T:
        """A missing object and a missing bucket both answer 404, but a listing fails only for a missing bucket."""
        try:
            return call()
        except NotFound:
            with suppress(Forbidden):
                next(iter(self._bucket.list_blobs(prefix=self._prefix + name, max_results=1, **_ONCE)), None)
            raise FileNotFoundError(2, "No such object", self.uri(name)) from None

    def _call(self, verb: str, name: str, call: Callable[[], T]) -> T:
        doing = f"{verb} {self.uri(name)}"

        def attempt() -> T:
            try:
                return call()
            except NotFound as error:
                raise ServiceError(
                    f"Cannot {doing}: there is no bucket {self._bucket.name}. Check its name; "
                    "the spec's gcp.bucket is created by: headrace up --target gcp"
                ) from error
            except DataCorruption as error:
                raise ServiceError(f"Cannot {doing}: it was damaged on the way. Try again.", True) from error

        return STORAGE.call(doing, attempt, self._patience_seconds)


def _as_folder(path: str) -> str:
    return f"{path.rstrip('/')}/" if path.rstrip("/") else ""


class _RetriedReader(BlobReader):
    """The reader of `Blob.open`, with our backoff and our errors in place of the client's.

    `blob` has been loaded, so every request names its generation and cannot read from an object that replaced it.
    """

    def __init__(self, blob: Blob, retried: Callable[[Callable[[], bytes]], bytes]) -> None:
        super().__init__(blob, CHUNK_BYTES, raw_download=True, **_ONCE)
        self._uri, self._size, self._retried = f"gs://{blob.bucket.name}/{blob.name}", blob.size, retried

    def read(self, size: int | None = -1) -> bytes:
        start, read = self.tell(), super().read
        wanted = self._size - start if size is None or size < 0 else min(size, self._size - start)

        def attempt() -> bytes:
            self.seek(start)  # An attempt that fails has already moved past what was buffered.
            try:
                content = read(wanted)
            except NotFound as error:
                raise ServiceError(f"{self._uri} was replaced or deleted while it was read. Try again.") from error
            if len(content) != wanted:
                raise DataCorruption(None)
            return content

        return self._retried(attempt)
