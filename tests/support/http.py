"""A loopback HTTP server that fails on cue, under the stand-ins for Google's REST services."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    body: bytes | dict = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    """An error in the form that Google's JSON APIs use."""

    def __init__(self, status, reason, message):
        self.detail = {"reason": reason, "message": message}
        self.reply = Reply({"error": {"code": status, "message": message, "errors": [self.detail]}}, status)


#: The request is carried out, and then the connection closes: before the reply, or halfway through it.
LOST, CUT = "lost", "cut"


class Server:
    """Subclasses list ROUTES: (pattern of "METHOD path", name of the method that takes the request and the groups)."""

    ROUTES = ()

    def __init__(self):
        self.requests = []
        #: The permissions that the caller lacks.
        self.denied = set()
        self._faults = []
        self._lock = threading.RLock()
        handler = type("Handler", (_Handler,), {"owner": self})
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, pattern, *faults):
        """Meet the next requests whose "METHOD target" matches with these: a Refusal, LOST, CUT, or None to pass."""
        self._faults += [(pattern, fault) for fault in faults]

    @property
    def faults_left(self):
        return len(self._faults)

    def received(self, pattern):
        return [request for request in self.requests if re.search(pattern, f"{request.method} {request.target}")]

    def _require_permission(self, permission):
        if permission in self.denied:
            raise Refusal(403, "accessDenied", f"Access Denied: Permission {permission} denied on the resource.")

    def _test_permissions(self, request, *_):
        asked = request.json["permissions"] if request.body else parse_qs(urlsplit(request.target).query)["permissions"]
        held = [each for each in asked if each not in self.denied]
        return {"permissions": held} if held else {}

    def serve(self, request):
        with self._lock:
            self.requests.append(request)
            due = [i for i, (p, _) in enumerate(self._faults) if re.search(p, f"{request.method} {request.target}")]
            fault = self._faults.pop(due[0])[1] if due else None
            try:
                if isinstance(fault, Refusal):
                    raise fault
                return self._route(request), fault
            except Refusal as refusal:
                return refusal.reply, fault

    def _route(self, request):
        for pattern, name in self.ROUTES:
            if found := re.fullmatch(pattern, f"{request.method} {request.path}"):
                reply = getattr(self, name)(request, *found.groups())
                return reply if isinstance(reply, Reply) else Reply(reply)
        raise Refusal(400, "notImplemented", f"No such call: {request.method} {request.path}")


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply, fault = self.owner.serve(Request(self.command, self.path, headers, body))
        if fault == LOST:
            return
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(content)} | reply.headers
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == CUT else content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass


def page(request, items, size):
    """One page of `items`, and the field that leads to the next."""
    start = int(request.query.get("pageToken") or request.query.get("startIndex") or 0)
    stop = start + min(size, int(request.query.get("maxResults") or size))
    return items[start:stop], {"nextPageToken": str(stop)} if stop < len(items) else {}
