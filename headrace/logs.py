"""Logs for people, or one JSON object a line for Cloud Logging. They never hold the contents of an event."""

import json
import logging
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime

from headrace.display import harmless


class _Structured(logging.Formatter):
    """A record's `extra={"fields": {...}}` become fields of the entry."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "severity": record.levelname,
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "message": super().format(record),
            "logger": record.name,
        }
        return json.dumps(entry | getattr(record, "fields", {}), default=str)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))


class _ToStandardError(logging.Handler):
    """It looks the stream up for each line, since a progress bar replaces it for a while to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            print(f"{self.format(record)}\n", end="", file=sys.stderr, flush=True)


def structured() -> bool:
    return os.environ.get("HEADRACE_LOG_FORMAT", "").lower() == "json"


def configure() -> None:
    handler = _ToStandardError()
    handler.setFormatter(_Structured() if structured() else _Plain())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("headrace").setLevel(logging.INFO)
