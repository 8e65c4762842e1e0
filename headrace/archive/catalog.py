"""The catalog says which spec is applied and which epoch is in use.

Each change is a new object with the next number. Only one writer can create that object, so no change is lost.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from headrace.archive import layout
from headrace.errors import Conflict, HeadraceError
from headrace.services.storage import Store
from headrace.timed_names import timed_name

VERSION = 3
FIRST_EPOCH = "e1"


class Catalog(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: int = VERSION
    number: int = 0
    #: Makes each change unique, so that a retried write can tell its own object from a rival's.
    writer: str = ""
    #: The archive's current folder. `replay --all` starts a new one when what identifies an event changes.
    epoch: str = FIRST_EPOCH
    #: What `identity.identity_of` gave for the applied spec.
    identity: dict[str, Any] = {}
    #: A hash of what the tables and the view were last made from.
    layout: str = ""
    #: The fingerprint of the applied plan, how many plans have been applied so far, and when the last one was.
    plan: str = ""
    generation: int = 0
    applied_at: datetime | None = None
    #: The applied spec's keys that are not stored with its plan. A running consumer needs them to follow it.
    settings: str = ""
    #: The names of the applied spec's views, so that one which leaves the spec can be dropped.
    views: list[str] = []
    #: Every way of reading the time that this epoch has used, with the applied one last, and the generation since which
    #: that one has been applied.
    rules: list[str] = []
    rule_since: int = 0
    #: Earlier epochs, into which a consumer that was left running may still have written.
    retired: list[str] = []
    #: The epoch that `replay --all` is building, and, once it has begun to switch over, that epoch's own catalog.
    building: str | None = None
    switching_to: Catalog | None = None

    @classmethod
    def read(cls, store: Store) -> Catalog:
        """Number 0 means that the pipeline has not been provisioned."""
        names = [name for name in store.objects(layout.CATALOG) if name.endswith(".json")]
        try:
            catalog = cls.model_validate_json(store.read(names[-1])) if names else cls()
        except ValidationError as error:
            raise HeadraceError(f"{store.uri(names[-1])} is damaged. Restore it from a backup.") from error
        if catalog.version > VERSION:
            raise HeadraceError(f"{store.uri(names[-1])} was written by a newer release. Upgrade Headrace.")
        return catalog

    def supersedes(self, epoch: str) -> bool:
        return self.epoch != epoch or self.switching_to is not None

    @classmethod
    def interrupt_build(cls, store: Store, epoch: str, **changes: Any) -> Catalog:
        """Keep a running `replay --all` from switching to a copy that it made before now, without looking again.

        Returns the catalog as it was, which may show that the switch from `epoch` has begun already.
        """
        while True:
            catalog = cls.read(store)
            with suppress(Conflict):
                if catalog.building and not catalog.supersedes(epoch):
                    catalog.change(store, **changes)
                return catalog

    def change(self, store: Store, **changes: Any) -> Catalog:
        changed = self.model_copy(update={**changes, "number": self.number + 1, "writer": timed_name()})
        name, content = layout.catalog(changed.number), changed.model_dump_json(indent=1).encode()
        if not store.create(name, content) and store.read(name) != content:
            raise Conflict("Another command changed the pipeline's spec at the same moment. Run this one again.")
        return changed
