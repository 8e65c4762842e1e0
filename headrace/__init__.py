"""Pub/Sub to BigQuery: each event once, and any day rebuilt from the raw archive. docs/python.md lists the API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from headrace.api.draft import Draft
    from headrace.api.pipeline import Pipeline
    from headrace.producer.publisher import Publisher

__all__ = ["Draft", "Pipeline", "Publisher"]

_MODULES = {
    "Draft": "headrace.api.draft",
    "Pipeline": "headrace.api.pipeline",
    "Publisher": "headrace.producer.publisher",
}


if not TYPE_CHECKING:  # A type checker that saw this function would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        """These classes are imported on first use, so that `--help` does not wait for Arrow or Google's clients."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)
