"""Serving the studio's screens on loopback."""

import gc
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from nicegui import app, ui

from headrace.errors import UsageError
from headrace.studio.guard import Guard
from headrace.studio.mend.screen import mend_screen
from headrace.studio.run.screen import run_screen
from headrace.studio.session import Session
from headrace.studio.shape.screen import shape_screen

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="7" fill="#0b7285"/>'
    '<path d="M7 11h18M7 16h13M7 21h8" stroke="#fff" stroke-width="2.6" stroke-linecap="round"/></svg>'
)


def serve(session: Session, file: str | None, port: int, on_address: Callable[[str], object]) -> None:
    """Returns once the process is told to stop. `on_address` gets the address, with its token, once it is served."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port}: {error.strerror}. Give --port another, or leave it out."
        ) from error
    port, token = listener.getsockname()[1], secrets.token_urlsafe(32)

    ui.page("/")(lambda: shape_screen(session))
    ui.page("/run")(lambda: run_screen(session))
    ui.page("/mend")(lambda: mend_screen(session, "days"))

    @ui.page("/mend/{part}")
    def mend(part: str) -> None:
        mend_screen(session, part)

    here = Path(__file__).parent
    ui.add_head_html(f"<style>{(here / 'style.css').read_text()}</style>", shared=True)
    ui.add_head_html(f"<script>{(here / 'keys.js').read_text()}</script>", shared=True)
    app.on_startup(lambda: session.start(file))
    app.on_startup(lambda: on_address(f"http://127.0.0.1:{port}/?token={token}"))
    app.on_shutdown(session.close)

    outer = FastAPI(openapi_url=None)
    ui.run_with(
        outer,
        favicon=_ICON,
        language="en-US",
        tailwind=False,
        binding_refresh_interval=None,
        gzip_middleware_factory=None,
        reconnect_timeout=30,
        show_welcome_message=False,
    )
    config = uvicorn.Config(Guard(outer, port, token), log_config=None, access_log=False, timeout_graceful_shutdown=2)
    gc.freeze()  # The collector would otherwise pause some clicks to walk through all that was imported.
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
