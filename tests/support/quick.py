"""With `pytest --quick`, a test is skipped at the moment that it or a fixture would start a process or a server."""

import sys

import pytest

_STARTS = ("subprocess.Popen", "os.fork", "os.posix_spawn", "socket.bind", "grpc.server")


class Quick:
    def __init__(self):
        self._in_test = False
        sys.addaudithook(self._audit)

    def _audit(self, event, _):
        if self._in_test and event in _STARTS:
            pytest.skip("it starts a process or a server")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        self._in_test = True
        try:
            return (yield)
        finally:
            self._in_test = False

    pytest_runtest_setup = pytest_runtest_call
