"""Manifests and receipts, which together say what objects a day should have.

A run that publishes stores a manifest of the objects that it read. Whatever then deletes, merges or moves an object
first leaves a receipt. An object that these call for, and that the archive lacks, has been lost.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime

import msgspec

from headrace.archive import layout
from headrace.archive.objects import Archived, Damaged
from headrace.services.storage import Store, concurrently
from headrace.timed_names import made_before, timed_name


class Entry(msgspec.Struct, frozen=True):
    """A receipt names the objects that have gone and those that took their place. A manifest has only the second."""

    objects: frozenset[str] = frozenset()
    gone: frozenset[str] = frozenset()
    version: int = 1


def expected(manifest: Set[str], receipts: Iterable[Entry]) -> set[str]:
    """The objects that a day should have after these receipts, of which the oldest comes first."""
    names = set(manifest)
    for receipt in receipts:
        names -= receipt.gone
        names |= receipt.objects
    return names


def missing(manifest: Set[str], receipts: list[Entry], present: Set[str]) -> set[str]:
    """A backup may be older than a merge, so the objects that were merged can stand for the one that they became."""
    accounted = set(present)
    for receipt in receipts:
        if receipt.gone and receipt.gone <= accounted:
            accounted |= receipt.objects
    return expected(manifest, receipts) - accounted


@dataclass(frozen=True)
class Ledger:
    store: Store
    epoch: str

    def keep_manifest(self, day: date, objects: Iterable[Archived]) -> str:
        """Returns its name, which the run records."""
        name = layout.manifest(self.epoch, day, timed_name())
        self.store.create(name, msgspec.json.encode(Entry(frozenset(item.name for item in objects)), order="sorted"))
        return name

    def manifest(self, name: str) -> frozenset[str] | None:
        """None if it is gone, as it is once a later run has published."""
        found = self._read([name])
        return found[name].objects if found else None

    def leave_receipts(self, gone: Iterable[Archived], objects: Iterable[Archived] = ()) -> None:
        """Leave one on each day that loses or gains an object. Those of other epochs concern no run of this one."""
        days: dict[date, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
        for side, items in enumerate((objects, gone)):
            for item in (item for item in items if item.name.startswith(f"{self.epoch}/")):
                days[item.day][side].add(item.name)

        def leave(day: date) -> None:
            gained, lost = days[day]
            content = msgspec.json.encode(Entry(frozenset(gained), frozenset(lost)), order="sorted")
            self.store.create(layout.object_receipt(self.epoch, day, timed_name()), content)

        concurrently.each(leave, list(days))

    def receipts(self, day: date) -> list[Entry]:
        """The oldest comes first."""
        return list(self._read(name for name in self._names(day) if name.endswith(layout.RECEIPT)).values())

    def settle(self, day: date, manifest: str, objects: Iterable[Archived], began: datetime) -> None:
        """A run that began at that moment has published with this manifest. Delete what it makes needless."""
        names, read = self._names(day), {item.name for item in objects}
        needless = [name for name in names if name < manifest and not name.endswith(layout.RECEIPT)]
        earlier = (name for name in names if made_before(name.rpartition("/")[2], began))
        with suppress(Damaged):
            receipts = self._read(name for name in earlier if name.endswith(layout.RECEIPT))
            # The receipts stay if the run read an object that one of them was about to delete.
            if read <= expected(read, receipts.values()):
                needless += receipts
        for name in needless:  # In this order, a kill leaves no receipt without those that follow it.
            self.store.delete(name)

    def discard(self) -> None:
        concurrently.each(self.store.delete, list(self.store.objects(layout.ledger_folder(self.epoch))))

    def _names(self, day: date) -> list[str]:
        return list(self.store.objects(layout.ledger_folder(self.epoch, day)))

    def _read(self, names: Iterable[str]) -> Mapping[str, Entry]:
        def read(name: str) -> Entry | None:
            try:
                return msgspec.json.decode(self.store.read(name), type=Entry)
            except FileNotFoundError:
                return None
            except msgspec.DecodeError as error:
                raise Damaged(f"{self.store.uri(name)} is damaged. Restore it from a backup, or delete it.") from error

        names = list(names)
        return {name: entry for name, entry in zip(names, concurrently.each(read, names), strict=True) if entry}
