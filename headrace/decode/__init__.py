"""Messages in; rows and rejections out. The stream and replay share this, and nothing else rejects a message."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from headrace.decode.problems import reason_group
from headrace.decode.results import Decoded

__all__ = ["Decoded", "Decoder", "reason_group"]

if TYPE_CHECKING:
    from headrace.decode.decoder import Decoder
else:

    def __getattr__(name: str) -> Any:
        """The decoder brings sqlglot and DuckDB with it, which `publish` should not wait for."""
        if name != "Decoder":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module("headrace.decode.decoder").Decoder
