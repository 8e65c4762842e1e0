"""The process in which the user's transform runs. transform.py starts it, and watches it.

It is run as a script, and imports as little as it can, so that it starts quickly.
"""

import fcntl
import mmap
import os
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from types import ModuleType
from typing import Any

import msgspec

from headrace.codecs import lenient
from headrace.codecs.python_events import encode
from headrace.errors import UsageError

#: The new record, or None to filter it, or as a str the reason to reject it.
Result = bytes | str | None
#: Each request and reply is MessagePack, after its length.
LENGTH = struct.Struct("<Q")

_as_event = lenient.decoder(dict, float_hook=Decimal)
_as_object = lenient.decoder(dict[str, msgspec.Raw])


def send(connection: socket.socket, value: object) -> None:
    content = msgspec.msgpack.encode(value)
    connection.sendall(LENGTH.pack(len(content)))
    connection.sendall(content)


class _Function:
    def __init__(self, path: str, name: str, source: bytes, quotes_errors: bool) -> None:
        self._path, self._quotes_errors = path, quotes_errors
        module = ModuleType("headrace_transform")
        sys.modules[module.__name__] = module  # Dataclasses and type hints look their module up here.
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except ImportError as error:
            raise UsageError(
                f"cannot be loaded: {_words(error)}. It can import only installed packages, so install that one "
                "wherever Headrace runs, or move the code into this file."
            ) from error
        except BaseException as error:
            raise UsageError(f"{self._raised(error, quoting=True)}. Mend the file.") from error
        self._function: Any = vars(module).get(name)
        if not callable(self._function):
            raise UsageError(f"has no function {name}. Name the one that it has.")

    def results(self, records: list[bytes], progress: memoryview) -> list[Result]:
        """`progress` is shared with the parent, which learns from it on which record this process hangs or ends."""
        results = []
        for progress[0], record in enumerate(records):
            results.append(self._result(record))
        return results

    def _result(self, record: bytes) -> Result:
        try:
            event = _as_event(record)
        except msgspec.DecodeError:
            # It is not an object, which the columns will say, or it holds a number that Python cannot.
            return "the transform cannot be given this event" if _is_object(record) else record
        try:
            result = self._function(event)
            if type(result) is dict or isinstance(result, Mapping):
                return encode(result)
            return None if result is None else f"the transform returned a {type(result).__name__}, not a dict or None"
        except UsageError as error:
            return "the transform's result is not JSON" + f": {error}" * self._quotes_errors
        except BaseException as error:
            return f"the transform {self._raised(error, self._quotes_errors)}"

    def _raised(self, error: BaseException, quoting: bool) -> str:
        """The error's own words may quote an event, so they go in the brackets that `reason_group` leaves out."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == self._path]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        words = _words(error) if quoting else ""
        return f"raised {type(error).__name__} (line {line}{': ' if words else ''}{words})"


def _words(error: BaseException) -> str:
    words = traceback.format_exception_only(error)[-1].partition(": ")[2]
    return " ".join(words.split())[:200].encode(errors="replace").decode()


def _is_object(record: bytes) -> bool:
    try:
        _as_object(record)
    except msgspec.DecodeError:
        return False
    return True


def _end_with_parent(lifeline: int) -> None:
    """The parent never writes to this pipe, so SIGIO means that it has gone. On Linux, SIGIO kills even code in C."""
    signal.signal(signal.SIGIO, signal.SIG_DFL if sys.platform == "linux" else lambda *_: os._exit(1))
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _serve(connected: int, lifeline: int, shared: int) -> None:
    """The first request holds the transform, and is answered with what is wrong with it. The others hold records."""
    _end_with_parent(lifeline)
    # If the transform uses up the machine's memory, Linux is to kill this process and no other.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    connection, progress = socket.socket(fileno=connected), memoryview(mmap.mmap(shared, 0)).cast("q")
    connection.set_inheritable(False)
    incoming, pid = connection.makefile("rb"), os.getpid()

    def request() -> Any:
        if not (length := incoming.read(LENGTH.size)):
            os._exit(0)
        return msgspec.msgpack.decode(incoming.read(*LENGTH.unpack(length)))

    try:
        function = _Function(*request())
    except UsageError as error:
        return send(connection, [str(error)])
    reply: list[Result] = []
    while os.getpid() == pid:  # A copy that the transform has forked must not answer too.
        send(connection, reply)
        reply = function.results(request(), progress)


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
