"""Putting other contents in place of a stored plan. A store cannot overwrite, so a spare copy outlives a kill."""

from collections.abc import Callable
from contextlib import suppress

from headrace.archive import layout
from headrace.services.storage import Store

_SPARE = ".spare"


def rewrite_others(store: Store, applied: str, change: Callable[[bytes], bytes]) -> None:
    """Pass every plan but the applied one through `change`."""
    names = store.objects(layout.PLANS)
    for name in sorted({name.removesuffix(_SPARE) for name in names} - {layout.plan(applied)}):
        with suppress(FileNotFoundError):  # Another command is rewriting it.
            stored = store.read(name if name in names else name + _SPARE)
            if (wanted := change(stored)) != stored or name + _SPARE in names:
                _replace(store, name, wanted)


def restore(store: Store, fingerprint: str, content: bytes) -> None:
    """Call this before a plan is applied again, since an erasure may have emptied its lookups."""
    with suppress(FileNotFoundError):
        if store.read(name := layout.plan(fingerprint)) != content:
            _replace(store, name, content)


def _replace(store: Store, name: str, content: bytes) -> None:
    store.create(name + _SPARE, content)
    store.delete(name)
    store.create(name, content)
    store.delete(name + _SPARE)
