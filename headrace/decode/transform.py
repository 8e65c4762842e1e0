"""The user's `transform`: a Python function from one event to another."""

import sys
import traceback
from collections.abc import Mapping
from decimal import Decimal
from types import ModuleType

import msgspec
import xxhash

from headrace.errors import UsageError
from headrace.formats.python_events import encode

_as_event = msgspec.json.Decoder(dict, float_hook=Decimal).decode


class Transform:
    def __init__(self, name: str, files: Mapping[str, bytes], quotes_errors: bool = True) -> None:
        """`name` is `file.py:function`. The file's source comes from the plan, so a worker needs no copy of it.

        Without `quotes_errors`, a reason never has an exception's own words, which may hold a value of the event.
        """
        self._quotes_errors = quotes_errors
        self._path, _, function = name.rpartition(":")
        source = files[self._path]
        module = ModuleType(f"headrace_transform_{xxhash.xxh3_64_hexdigest(source)}")
        sys.modules[module.__name__] = module  # Dataclasses and type hints look their module up here.
        try:
            exec(compile(source, self._path, "exec", dont_inherit=True), vars(module))
        except ImportError as error:
            raise UsageError(
                f"transform: {self._path} cannot be loaded: {error}. It can import only installed packages, so "
                "install that one wherever Headrace runs, or move the code into this file."
            ) from error
        except (Exception, SystemExit) as error:
            raise UsageError(f"transform: {self._path} {self._raised(error)}. Mend the file.") from error
        self._function = vars(module).get(function)
        if not callable(self._function):
            raise UsageError(f"transform: {self._path} has no function {function}. Name the one that it has.")

    def __call__(self, record: bytes) -> bytes | str | None:
        """The new record, or None to filter it, or as a str the reason to reject it."""
        try:
            event = _as_event(record)
        except msgspec.DecodeError:
            # It is not an object, which the columns will say, or it holds a number that Python cannot.
            return "the transform cannot be given this event" if _is_object(record) else record
        try:
            result = self._function(event)  # type: ignore[misc]
            if result is not None and not isinstance(result, Mapping):
                return f"the transform returned a {type(result).__name__}, not a dict or None"
            return None if result is None else encode(result)
        except KeyboardInterrupt:
            raise
        except UsageError as error:
            return "the transform's result is not JSON" + f": {error}" * self._quotes_errors
        except BaseException as error:
            return f"the transform {self._raised(error, self._quotes_errors)}"

    def _raised(self, error: BaseException, quoting: bool = True) -> str:
        """The error's own words may quote an event, so they go in the brackets that `reason_group` leaves out."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == self._path]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        words = traceback.format_exception_only(error)[-1].partition(": ")[2] if quoting else ""
        words = " ".join(words.split())[:200].encode(errors="replace").decode()
        return f"raised {type(error).__name__} (line {line}{': ' if words else ''}{words})"


def _is_object(record: bytes) -> bool:
    try:
        msgspec.json.decode(record, type=dict[str, msgspec.Raw])
    except msgspec.DecodeError:
        return False
    return True
