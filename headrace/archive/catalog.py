"""What the archive was filed by. Each change is a new, numbered object, so only one writer can make the next."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from headrace.errors import Conflict, HeadraceError
from headrace.storage import Store
from headrace.timed_names import timed_name

VERSION = 1
FIRST_EPOCH = "e1"


class Catalog(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: int = VERSION
    number: int = 0
    writer: str = ""
    #: The archive's current folder. `replay --all` starts a new one when what identifies an event changes.
    epoch: str = FIRST_EPOCH
    identity: dict[str, Any] = {}
    #: A hash of what the tables and the view were last made from.
    layout: str = ""
    #: Every way of reading the time that this epoch has used.
    rules: list[str] = []
    #: Earlier epochs, into which a consumer that was left running may still have written.
    retired: list[str] = []
    #: The epoch that `replay --all` is building, and, once it has begun to switch over, that epoch's own catalog.
    building: str | None = None
    switching_to: Catalog | None = None

    @classmethod
    def read(cls, store: Store) -> Catalog:
        """Number 0 means that the pipeline has not been provisioned."""
        names = [name for name in store.objects("catalog") if name.endswith(".json")]
        try:
            catalog = cls.model_validate_json(store.read(names[-1])) if names else cls()
        except ValidationError as error:
            raise HeadraceError(f"{store.uri(names[-1])} is damaged. Restore it from a backup.") from error
        if catalog.version != VERSION:
            raise HeadraceError(f"{store.uri(names[-1])} was written by a newer release. Upgrade Headrace.")
        return catalog

    def change(self, store: Store, **changes: Any) -> Catalog:
        changed = self.model_copy(update={**changes, "number": self.number + 1, "writer": timed_name()})
        name, content = f"catalog/{changed.number:08}.json", changed.model_dump_json(indent=1).encode()
        if not store.create(name, content) and store.read(name) != content:
            raise Conflict("Another command changed the pipeline's spec at the same moment. Run this one again.")
        return changed
