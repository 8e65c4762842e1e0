"""The archive's objects in Cloud Storage. It needs permissions on objects only, none on the bucket."""

import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from google.api_core.exceptions import Forbidden, NotFound, PreconditionFailed
from google.cloud.storage import Blob, Client
from google.cloud.storage.exceptions import DataCorruption

from headrace.errors import ServiceError, UsageError
from headrace.rest import TIMEOUT_SECONDS, Service

T = TypeVar("T")

STORAGE = Service(
    "Cloud Storage",
    "storage.googleapis.com",
    "roles/storage.objectUser on the bucket (roles/storage.objectViewer, if it only reads)",
    "STORAGE_EMULATOR_HOST",
)
#: One request's worth of a large object. A smaller one is fetched whole, which lets its checksum be verified.
CHUNK_BYTES = 8 * 2**20
_ONCE: dict[str, Any] = {"retry": None, "timeout": TIMEOUT_SECONDS}


def storage_client(project: str | None = None) -> Client:
    return Client(project=project, **STORAGE.client_arguments())


class BucketStore:
    def __init__(self, root: str, patience_seconds: float) -> None:
        bucket, _, prefix = root.removeprefix("gs://").partition("/")
        if not (bucket[:1].isalnum() and bucket[-1:].isalnum()):
            raise UsageError(f"{root!r} names no bucket: expected gs://BUCKET or gs://BUCKET/PATH.")
        self._bucket = storage_client().bucket(bucket)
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
        return io.BufferedReader(_Ranges(found.size, lambda *span: self._range(name, found, *span)), CHUNK_BYTES)

    def _range(self, name: str, found: Blob, start: int, stop: int) -> bytes:
        def download() -> bytes:
            blob = self._blob(name, found.generation)
            try:
                content = blob.download_as_bytes(start=start, end=stop - 1, raw_download=True, checksum=None, **_ONCE)
            except NotFound as error:
                raise ServiceError(f"{self.uri(name)} was replaced or deleted while it was read. Try again.") from error
            if len(content) != stop - start:
                raise DataCorruption(None)
            return content

        return self._call("read", name, download)

    def read(self, name: str) -> bytes:
        def download() -> bytes:
            return self._blob(name).download_as_bytes(raw_download=True, **_ONCE)

        return self._call("read", name, lambda: self._existing(name, download))

    def objects(self, folder: str) -> dict[str, int]:
        def listing() -> dict[str, int]:
            blobs = self._bucket.list_blobs(
                prefix=self._prefix + _as_folder(folder), fields="items(name,size),nextPageToken", **_ONCE
            )
            # A name that ends in a slash is the console's stand-in for an empty folder.
            return {blob.name.removeprefix(self._prefix): blob.size for blob in blobs if not blob.name.endswith("/")}

        return dict(sorted(self._call("list", folder, listing).items()))

    def delete(self, name: str) -> None:
        def delete() -> None:
            with suppress(NotFound):
                self._blob(name).delete(**_ONCE)

        self._call("delete", name, delete)

    def _blob(self, name: str, generation: int | None = None) -> Blob:
        return self._bucket.blob(self._prefix + name, generation=generation)

    def _existing(self, name: str, call: Callable[[], T]) -> T:
        """A missing object and a missing bucket both answer 404. A listing does so only for the bucket."""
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


class _Ranges(io.RawIOBase):
    """A file of `size` bytes, read through fetch(start, stop)."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size = size
        self._fetch = fetch
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(22, "Cannot seek before the start")
        self._position = position
        return position

    def _take(self, count: int) -> bytes:
        stop = min(self._size, self._position + count)
        content = self._fetch(self._position, stop) if stop > self._position else b""
        self._position += len(content)
        return content

    def readinto(self, buffer: Any) -> int:
        content = self._take(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return self._take(self._size)
