"""Cloud Storage on loopback: gcp-storage-emulator, behind a front that adds what it lacks.

The emulator ignores preconditions and generations, and never pages a listing.
"""

import json
import re
import threading
from functools import partial
from http.client import HTTPConnection
from http.server import HTTPServer
from urllib.parse import quote

from gcp_storage_emulator.server import RequestHandler
from gcp_storage_emulator.storage import Storage

from tests.support.http import Refusal, Reply, Request, Server, page


class FakeStorage(Server):
    ROUTES = (
        (r"(?:POST|PUT) /upload/storage/v1/b/([^/]+)/o", "_upload"),
        (r"GET /storage/v1/b/([^/]+)/o", "_list"),
        (r"GET /download/storage/v1/b/([^/]+)/o/(.+)", "_download"),
        (r"GET /storage/v1/b/([^/]+)/iam/testPermissions", "_bucket_permissions"),
        (r".*", "_forward"),
    )
    page_size = 3

    def __init__(self, *buckets):
        self._emulator = HTTPServer(("127.0.0.1", 0), partial(RequestHandler, Storage(use_memory_fs=True)))
        threading.Thread(target=self._emulator.serve_forever, args=(0.02,), daemon=True).start()
        self._uploads = {}
        super().__init__()
        for name in buckets:
            body = json.dumps({"name": name}).encode()
            self._forward(Request("POST", "/storage/v1/b", {"content-type": "application/json"}, body))

    def close(self):
        super().close()
        self._emulator.shutdown()
        self._emulator.server_close()

    def content(self, uri):
        """The object's bytes, or None."""
        bucket, _, name = uri.removeprefix("gs://").partition("/")
        reply = self._get(f"/download/storage/v1/b/{bucket}/o/{quote(name, safe='')}?alt=media")
        return reply.body if reply.status == 200 else None

    def _forward(self, request):
        connection = HTTPConnection("127.0.0.1", self._emulator.server_port)
        connection.request(request.method, request.target, request.body, request.headers)
        with connection.getresponse() as reply:
            headers = {name.title(): value for name, value in reply.getheaders() if name != "Content-Length"}
            return Reply(reply.read(), reply.status, headers)

    def _get(self, target):
        return self._forward(Request("GET", target, {}, b""))

    def _generation(self, bucket, name):
        reply = self._get(f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}")
        return str(json.loads(reply.body)["generation"]) if reply.status == 200 else "0"

    def _require_bucket(self, bucket):
        if self._get(f"/storage/v1/b/{bucket}").status == 404:
            raise Refusal(404, "notFound", "The specified bucket does not exist.")

    def _bucket_permissions(self, request, bucket):
        self._require_bucket(bucket)
        return self._test_permissions(request)

    def _upload(self, request, bucket):
        self._require_bucket(bucket)
        if request.method == "PUT":
            name = self._uploads[request.query["upload_id"]]
        else:
            name = json.loads(re.search(rb"\{.*\}", request.body)[0])["name"]
        if request.query.get("ifGenerationMatch") not in (None, self._generation(bucket, name)):
            raise Refusal(412, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.")
        reply = self._forward(request)
        if "Location" in reply.headers:
            self._uploads[Request("PUT", reply.headers["Location"], {}, b"").query["upload_id"]] = name
        return reply

    def _list(self, request, bucket):
        reply = self._forward(request)
        if reply.status != 200:
            return reply
        items, more = page(
            request, sorted(json.loads(reply.body)["items"], key=lambda item: item["name"]), self.page_size
        )
        return ({"items": items} if items else {}) | more

    def _download(self, request, bucket, name):
        if request.query.get("generation") not in (None, self._generation(bucket, name)):
            raise Refusal(404, "notFound", f"No such object: {bucket}/{name}")
        return self._forward(request)
