"""What the archive knows of each loaded file, apart from its rows."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from headrace.archive import layout
from headrace.archive.objects import Damaged
from headrace.services.storage import Store
from headrace.timed_names import made_before, timed_name


class LoadRecord(BaseModel):
    """It is written before the load's first row, so that every attempt at one load makes the same messages."""

    model_config = ConfigDict(frozen=True)

    version: int = 3
    file: str
    sha256: str
    archived_as: str
    #: The start of the run ids of the command that first loaded it.
    loaded_by: str
    #: The publish time of all its messages.
    loaded_at: datetime
    #: Where its rows are filed when they have no time of their own.
    day: date
    #: A hash of the options that the file was read with. Version 1 did not record them.
    options: str | None = None
    #: Those options themselves, with which `erase` reads the delivered file again.
    read_with: str = "{}"
    #: From version 3, the file's length, and a checksum of its first two lines if it has two. They find its cut copies.
    size: int | None = None
    head: int | None = None

    @property
    def summary(self) -> dict[str, str]:
        """What a run's record says of this load. No two loads have the same summary."""
        return self.model_dump(include={"file", "sha256", "archived_as", "loaded_by"})


@dataclass(frozen=True)
class Loads:
    store: Store

    def find(self, load_id: str) -> LoadRecord | None:
        name = layout.load_record(load_id)
        try:
            return LoadRecord.model_validate(json.loads(self.store.read(name)))
        except FileNotFoundError:
            return None
        except (ValidationError, ValueError) as error:
            raise Damaged(f"{self.store.uri(name)} is damaged. Restore it from a backup.") from error

    def record(self, load_id: str) -> LoadRecord:
        if (found := self.find(load_id)) is None:
            raise Damaged(f"{self.store.uri(layout.load_record(load_id))} is missing. Restore it from a backup.")
        return found

    def records(self, load_ids: Iterable[str]) -> list[LoadRecord]:
        """The oldest comes first."""
        return sorted(map(self.record, load_ids), key=lambda record: record.loaded_at)

    def begin(self, load_id: str, record: LoadRecord) -> LoadRecord:
        """Store the record unless the load has one, and return the one that it has."""
        self.store.create(layout.load_record(load_id), json.dumps(record.model_dump(mode="json"), indent=1).encode())
        return self.record(load_id)

    def keep_file(self, record: LoadRecord, copy: Path) -> None:
        self.store.create(record.archived_as, copy)

    def delivered_files(self) -> dict[str, dict[str, LoadRecord]]:
        """Each delivered file that is kept, with the records of its loads by their ids."""
        kept: dict[str, dict[str, LoadRecord]] = {name: {} for name in self.store.objects(layout.FILES)}
        hashes = {name.split("/")[1][:32] for name in kept}
        for name in self.store.objects(layout.LOADS):
            load_id, _, suffix = name.removeprefix(f"{layout.LOADS}/").partition(".")
            if suffix == "json" and load_id[:32] in hashes and (record := self.record(load_id)).archived_as in kept:
                kept[record.archived_as][load_id] = record
        return kept

    def drop_file(self, archived_as: str) -> None:
        self.store.delete(archived_as)

    def finish(self, load_id: str, digest: str) -> None:
        """From now on the load's rows count. `digest` is a hash of all its messages."""
        self.store.create(layout.load_done(load_id), digest.encode())

    def digest(self, load_id: str) -> str:
        """The hash of a complete load's messages. It is empty for a load of version 1."""
        return self.store.read(layout.load_done(load_id)).decode(errors="replace")

    def finished(self, load_id: str) -> bool:
        return self.store.exists(layout.load_done(load_id))

    def every_finished(self) -> frozenset[str]:
        """The ids of all complete loads, from one listing."""
        names = (name.removeprefix(f"{layout.LOADS}/").partition(".") for name in self.store.objects(layout.LOADS))
        return frozenset(load_id for load_id, _, suffix in names if suffix == "done")

    def finish_watching(self, file_id: str) -> None:
        self.store.create(layout.load_watched(file_id), b"")

    def watched(self, file_id: str) -> bool:
        return self.store.exists(layout.load_watched(file_id))

    def unfinished(self) -> set[str]:
        """The ids of the loads that were begun, and are not complete."""
        names = [name.removeprefix(f"{layout.LOADS}/").partition(".") for name in self.store.objects(layout.LOADS)]
        begun, done = ({load_id for load_id, _, suffix in names if suffix == kind} for kind in ("json", "done"))
        return begun - done

    def note_attempt(self, load_id: str) -> None:
        """Keep `retention` from taking a load that is being run for one that was killed. `tidy` removes the note."""
        self.store.create(f"{layout.STAGING}/{timed_name()}/{load_id}.attempt", b"")

    def attempted_since(self, moment: datetime) -> set[str]:
        notes = (name.split("/") for name in self.store.objects(layout.STAGING) if name.endswith(".attempt"))
        return {name.removesuffix(".attempt") for _, folder, name in notes if not made_before(folder, moment)}
