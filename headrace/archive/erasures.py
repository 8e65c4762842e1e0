"""The erasures that have been recorded. Each holds salted hashes of its subjects' values, and never the values."""

import json
import secrets
from collections.abc import Hashable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import cast

from pydantic import ValidationError

from headrace.archive import layout
from headrace.decode.subjects import Erasure, Subjects
from headrace.errors import HeadraceError
from headrace.services.storage import Store
from headrace.timed_names import time_of, timed_name

SALT_BYTES = 16


def salt(store: Store, create: bool = False) -> bytes:
    """A pipeline has one salt, so that matching a value takes one hash however many erasures there are."""
    fresh = secrets.token_bytes(SALT_BYTES)
    if create:
        store.create(layout.SALT, fresh)
    with suppress(FileNotFoundError):
        return store.read(layout.SALT)
    return fresh


def record(store: Store, erasure: Erasure) -> str:
    """Returns its id. It is in force from this moment."""
    erasure_id = timed_name(erasure.at)
    store.create(layout.erasure(erasure_id), erasure.model_dump_json().encode())
    return erasure_id


def finish(store: Store, erasure_id: str, receipt: Mapping[str, object]) -> None:
    store.create(layout.receipt(erasure_id), json.dumps(receipt, indent=1, default=str).encode())


def unfinished_since(store: Store) -> datetime | None:
    """When the first erasure began that has not finished."""
    return next((time_of(name.removeprefix(f"{layout.ERASURES}/")) for name in _unfinished(store)), None)


def unfinished(store: Store) -> list[Erasure]:
    return _read(store, _unfinished(store))


def _unfinished(store: Store) -> tuple[str, ...]:
    """One that finishes does the work of all before it too."""
    names = store.objects(layout.ERASURES)
    last = max((name for name in names if name.endswith(".receipt")), default="")
    return tuple(name for name in names if name.endswith(".json") and name > last)


def recorded(store: Store) -> tuple[str, ...]:
    """A name for each erasure, whether it has finished or not."""
    return tuple(name for name in store.objects(layout.ERASURES) if name.endswith(".json"))


def in_force(store: Store, also: Erasure | None = None) -> Subjects:
    names = recorded(store)
    return Subjects([*_read(store, names), also]) if also else _subjects(cast(Hashable, store), names)


@lru_cache(maxsize=4)
def _subjects(store: Store, names: tuple[str, ...]) -> Subjects:
    return Subjects(_read(store, names))


def _read(store: Store, names: tuple[str, ...]) -> list[Erasure]:
    found = []
    for name in names:
        try:
            found.append(Erasure.model_validate_json(store.read(name)))
        except ValidationError as error:
            raise HeadraceError(
                f"{store.uri(name)} is damaged, so it is not known whose events to drop. Restore it from a backup, or "
                "remove it and run that `erase` again."
            ) from error
    return found
