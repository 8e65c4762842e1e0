"""The command, and the guard on a real socket."""

import http.client
import re
import shlex
import signal
import socket
import sys

import psutil
import pytest

from headrace import cli
from headrace.api.worker import PROGRESS
from headrace.errors import UsageError
from headrace.studio.tasks import command_line

SPEC = "name: events\ncolumns: {id: STRING}\n"
SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def test_only_the_holder_of_the_token_gets_in_and_ctrl_c_leaves_nothing(project):
    made = project(SPEC, up=False)
    studio = made.start("studio", "--no-browser")
    port, token = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/\?token=([\w-]{40,})\n", studio.stdout.readline()).groups()

    def get(path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)
        connection.request("GET", path, headers=headers | (UPGRADE if path == SOCKET else {}))
        return connection.getresponse()

    entered = get(f"/?token={token}")
    cookie, *attributes = entered.headers["Set-Cookie"].split("; ")
    assert (entered.status, entered.headers["Location"]) == (303, "/")
    assert {"HttpOnly", "SameSite=lax"} <= set(attributes)
    assert "default-src 'self'" in get("/", Cookie=cookie).headers["Content-Security-Policy"]
    for path, allowed in ("/", 200), ("/mend/sql", 200), ("/favicon.ico", 200), (SOCKET, 101):
        assert get(path, Cookie=cookie, Origin=f"http://127.0.0.1:{port}").status == allowed
        for headers in (
            {},
            {"Cookie": cookie[:-1]},
            {"Cookie": cookie + "é"},
            {"Cookie": cookie, "Host": f"rebound.invalid:{port}"},
            {"Cookie": cookie, "Origin": "http://127.0.0.1:1"},
            {"Cookie": cookie, "Origin": "null"},
        ):
            assert get(path, **headers).status == 403, (path, headers)
    assert [get(path).status for path in ("/?token=", "/?token=%ff", f"/?token={token[:-1]}")] == [403] * 3
    listening = [each.laddr.ip for each in psutil.Process(studio.pid).net_connections() if each.status == "LISTEN"]
    assert listening == ["127.0.0.1"]

    workers = psutil.Process(studio.pid).children(recursive=True)
    studio.send_signal(signal.SIGINT)
    errors = studio.stderr.read()
    assert (studio.wait(), "Traceback" in errors, token in errors) == (0, False, False), errors
    assert workers and not [each for each in psutil.wait_procs(workers, 30)[1] if each.status() != "zombie"]
    assert [path.name for path in made.folder.iterdir()] == ["pipeline.yaml"]


def test_a_port_that_is_taken_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in project(SPEC, up=False).run("studio", "--no-browser", "--port", port, status=2).stderr


def test_without_the_extra_the_command_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "nicegui", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[studio\]'"):
        cli.studio.studio()


def test_an_action_shows_a_command_that_a_shell_reads_as_meant():
    flags = {"header_row": 0, "force": True, "dry_run": False, "to": None, "on_progress": PROGRESS, "spec": "a b.yaml"}
    assert shlex.split(command_line("load", ("$(it's).csv",), flags)) == [
        *("headrace", "load", "$(it's).csv", "--header-row", "0", "--force", "--spec", "a b.yaml")
    ]
