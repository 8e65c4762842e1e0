"""Letting in only the browser that was given the token. Every request and websocket passes through here."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REFUSAL = "Open the studio with the whole address that `headrace studio` printed, including its token."
_HEADERS = {
    # Vue compiles its templates in the page, which needs both `unsafe` sources. Nothing may come from another host.
    "Content-Security-Policy": (
        "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'; form-action 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self.app, self._token = app, token
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        # A browser shares a host's cookies between its ports, so each studio needs a name of its own.
        self._cookie = f"headrace-studio-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or (answer := self._own_answer(HTTPConnection(scope))) is None:
            await self.app(scope, receive, with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await answer(scope, receive, with_headers)

    def _own_answer(self, request: HTTPConnection) -> Response | None:
        """None if the request may go on to the studio."""
        host = request.headers.get("host")
        # Another Host is a name that someone has pointed at this machine. Another Origin is someone else's page.
        if host in self._hosts and request.headers.get("origin", f"http://{host}") == f"http://{host}":
            if self._is_token(request.query_params.get("token")):
                response = RedirectResponse("/", 303)
                # A Strict cookie would be withheld from this redirect if the address was clicked in another page.
                response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
                return response
            if self._is_token(request.cookies.get(self._cookie)):
                return None
        return PlainTextResponse(REFUSAL, 403)

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), self._token.encode())
