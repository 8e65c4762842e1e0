"""Sending events, from Python and from files, and drafting a spec for them."""

from typing import Any


def __getattr__(name: str) -> Any:
    """In a checkout this folder hides the installed `producer` module, so it has to offer `Publisher` too."""
    if name != "Publisher":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from headrace.producer.publisher import Publisher

    return Publisher
