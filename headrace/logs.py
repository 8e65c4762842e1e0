"""Logs for people, or one JSON object a line for Cloud Logging. They never hold the contents of an event."""

import json
import logging
import os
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


def structured() -> bool:
    return os.environ.get("HEADRACE_LOG_FORMAT", "").lower() == "json"


def configure(handler: logging.Handler | None = None) -> None:
    handler = handler or logging.StreamHandler()
    handler.setFormatter(_Structured() if structured() else _Plain())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("headrace").setLevel(logging.INFO)
