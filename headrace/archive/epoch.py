"""The messages of one epoch: filing them by day, listing them, merging them and removing them."""

import secrets
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from headrace import messages
from headrace.archive import filings, layout, ledger, objects
from headrace.archive.filings import OWNED
from headrace.archive.ledger import Ledger
from headrace.archive.loads import Loads
from headrace.archive.marks import Marks
from headrace.archive.objects import STREAM, Archived, Damaged
from headrace.archive.replacements import Replacement
from headrace.archive.sources import Listing, Sources
from headrace.services.storage import Store, concurrently
from headrace.timed_names import timed_name

#: A folder's small objects are merged once there are more than this many.
SMALL_OBJECTS = 4
SMALL_BYTES = 1_000_000
MERGED_BYTES = 8_000_000
#: A batch whose events span many days makes an object for each, and this many are written at a time.
UPLOADS_AT_ONCE = 10


@dataclass
class _Listed:
    """Everything that is filed under one day, whether it counts or not."""

    objects: list[Archived] = field(default_factory=list)
    #: The names of the day's replacement requests, by number.
    requests: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Archive:
    store: Store
    epoch: str
    #: Names how the spec reads an event's time.
    rule: str
    #: The other rules that the epoch has used. Each may have left undated messages in a folder of its own.
    earlier_rules: tuple[str, ...] = ()

    @property
    def loads(self) -> Loads:
        return Loads(self.store)

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.store, self.epoch)

    @property
    def marks(self) -> Marks:
        return Marks(self.store, self.epoch)

    def write(
        self,
        batch: pa.Table,
        days: pa.Array,
        dated: np.ndarray,
        rows: np.ndarray | None = None,
        owned: pa.Array | None = None,
        *,
        origin: str = STREAM,
        part: str | None = None,
    ) -> list[Archived]:
        """Write one object for each day, durably. With a `part`, writing the same batch again adds nothing.

        The arguments after `batch` are the fields of Filings. Without the last two, each message is filed once.
        """
        rows = np.arange(len(batch)) if rows is None else rows
        owned = pa.nulls(len(rows), OWNED.type) if owned is None else owned
        places = filings.places(days, dated)
        order = np.argsort(places, kind="stable")
        batch = batch.select(messages.SCHEMA.names)

        def store(chosen: np.ndarray) -> Archived:
            folder = self._folder(days[chosen[0]].as_py(), dated[chosen[0]])
            token = (
                xxhash.xxh3_128_hexdigest(f"{origin}{part}{folder}".encode() + rows[chosen].tobytes())
                if part
                else secrets.token_hex(16)
            )
            filed = batch if len(chosen) == len(batch) else batch.take(rows[chosen])
            name = layout.messages(folder, origin, part or _first_arrival([filed]), token)
            content = objects.encode([filed.append_column(OWNED, owned.take(chosen))])
            self.store.create(name, content)
            return Archived(name, len(content))

        groups = np.split(order, np.flatnonzero(np.diff(places[order])) + 1) if len(rows) else []
        with concurrently.under_way(store, groups, UPLOADS_AT_ONCE) as uploads:
            written = list(uploads)
        # After a kill just here, the batch is written again: it is not acknowledged, or its source is still there.
        self.marks.mark(item.day for item in written)
        return written

    def adopt(self, item: Archived) -> Archived:
        """Copy an object that was filed under another rule or epoch, as it is. Its day's fingerprint is kept."""
        name = f"{self._folder(item.day, item.dated)}/{item.name.rpartition('/')[2]}"
        self.store.create(name, self.store.read(item.name))
        self.marks.mark([item.day])
        return Archived(name, item.size)

    def rewrite(self, item: Archived, kept: list[pa.Table], sealed: bool = False) -> None:
        """Put these of its messages in place of an object of any epoch. With `sealed`, they go where no rebuild reads.

        Among a day's sources, an object that loses all its messages leaves an empty one, so that the day still exists.
        """
        folder = layout.day_folder(layout.SEALED, item.day) if sealed else item.name.rpartition("/")[0]
        successors = []
        if (kept := [batch for batch in kept if len(batch)]) or not folder.startswith(f"{layout.SEALED}/"):
            name = layout.messages(folder, item.origin, _first_arrival(kept), secrets.token_hex(16))
            successors.append(Archived(name, len(content := objects.encode(kept))))
            self.marks.mark([item.day])
            self.store.create(name, content)
        self.remove([item], successors)

    @property
    def sealed(self) -> "Archive":
        """What has not yet expired of the sealed days."""
        return replace(self, epoch=layout.SEALED)

    def every_object(self, epochs: Iterable[str]) -> list[Archived]:
        """The objects of these epochs and of the sealed days, whether they count or not."""
        return [item for listed in self._list([*epochs, layout.SEALED]).values() for item in listed.objects]

    def read(self, items: Iterable[Archived]) -> Iterator[pa.Table]:
        """Raises Damaged, or FileNotFoundError if an object has been merged or refiled since it was listed."""
        return objects.read(self.store, items)

    def remove(self, items: Collection[Archived], successors: Iterable[Archived]) -> None:
        """Delete objects, leaving a receipt. What is to be kept of their messages is stored in the `successors`."""
        self.ledger.leave_receipts(items, successors)
        self.drop(items)

    def drop(self, items: Collection[Archived]) -> None:
        """Delete objects that no run will look for: those of a load that failed, or of an epoch that is retired."""
        with self.marks.changing(item.day for item in items):
            concurrently.each(self.store.delete, [item.name for item in items])

    def lost(self, day: date, manifest: Set[str], listed: Sources) -> list[Archived]:
        """The objects that the manifest and the receipts call for, and that are gone. Replaced loads are not missed."""
        receipts = self.ledger.receipts(day)
        names = ledger.missing(manifest, receipts, {item.name for item in listed.every_object})
        if names:  # Another command may have changed the day since it was listed. It leaves its receipt first.
            names -= {item.name for item in self._listed_on(day).objects}
            names &= ledger.expected(manifest, self.ledger.receipts(day))
        items = (Archived(name, 0) for name in sorted(names))
        return [item for item in items if item.origin not in listed.set_aside | listed.withheld]

    def discard(self) -> None:
        """Delete an epoch that never came into use. All its objects are copies."""
        concurrently.each(self.store.delete, list(self.store.objects(self.epoch)))

    def sources(self, day: date) -> Sources:
        """Lists no other day's folder."""
        return self._sources(self._listed_on(day), cache(self.loads.finished))

    def days(self) -> dict[date, Sources]:
        """The sources of every day that has messages that count, in order.

        Beside the pages of its listings, this takes a request only for each day on which loads have been replaced.
        """
        listing = dict(sorted(self._list([self.epoch]).items()))
        complete = cache(self.loads.every_finished)

        def sources(day: date) -> Sources:
            return self._sources(listing[day], lambda load_id: load_id in complete())

        if replaced := [day for day, listed in listing.items() if listed.requests]:
            complete()  # The threads then share one listing.
        read = dict(zip(replaced, concurrently.each(sources, replaced), strict=True))
        found = {day: read.get(day) or sources(day) for day in listing}
        return {day: each for day, each in found.items() if each.every_object}

    def first_days(self, most: int) -> tuple[set[date], bool]:
        """The days of the first `most` objects, and whether the epoch has no more than those."""
        names = self.store.objects(self.epoch, most)
        return {Archived(name, 0).day for name in names if layout.MESSAGES_NAME.fullmatch(name)}, len(names) < most

    def sources_of(self, days: Iterable[date]) -> dict[date, Sources]:
        """The sources of these days, in order. Several are listed at once."""
        days = sorted(days)
        return dict(zip(days, concurrently.each(self.sources, days), strict=True))

    def relisted(self, listing: Listing, days: Iterable[date]) -> Listing:
        """The listing, with these days as they are now."""
        found = self.sources_of(days)
        only = None if listing.only is None else listing.only.union(found)
        return Listing({day: each for day, each in (listing.days | found).items() if each.every_object}, only)

    def to_refile(self) -> list[Archived]:
        """The objects that count, on any day, and that an earlier time rule left undated."""
        folders = [layout.undated_folder(self.epoch, rule) for rule in self.earlier_rules if rule != self.rule]
        return [item for day in self._list(folders) for item in self.sources(day).to_refile]

    def objects_of(self, load_ids: Collection[str]) -> list[Archived]:
        """The objects of these loads on any day, whether they count or not."""
        listing = self._list([self.epoch]).values()
        return [item for listed in listing for item in listed.objects if item.origin in load_ids]

    def requests(self) -> set[str]:
        """The names of all replacement requests, which tell whether one has been added since an earlier look."""
        return {name for listed in self._list([self.epoch]).values() for name in listed.requests.values()}

    def replacements(self, day: date) -> list[Replacement]:
        """Every request that was made for the day, the oldest first."""
        return [Replacement.read(self.store, name) for _, name in sorted(self._listed_on(day).requests.items())]

    def last_word_on(self, load_ids: frozenset[str]) -> dict[date, bool]:
        """For each day with a request that names one of these loads: whether other loads last took their place."""
        finished, replaced = cache(self.loads.finished), {}
        for day, listed in self._list([self.epoch]).items():
            before: frozenset[str] = frozenset()
            for _, name in sorted(listed.requests.items()):
                with suppress(Damaged):  # A rebuild of the day reports it.
                    request = Replacement.read(self.store, name)
                    if all(map(finished, request.replacing)):
                        if load_ids & (request.replacing | (request.replaced - before)):
                            replaced[day] = not load_ids & request.replacing
                        before = request.replaced
        return replaced

    def replace_loads(self, day: date, replacing: Collection[str]) -> frozenset[str]:
        """Request that, of the loads now filed under the day, only these count. Returns the others."""

        def replaced(listed: _Listed) -> frozenset[str]:
            others = {item.origin for item in listed.objects} - {STREAM, *replacing}
            return frozenset(filter(self.loads.finished, others))

        return self._request(day, replacing, replaced)

    def swap_loads(self, day: date, leaving: Collection[str], coming: Collection[str]) -> None:
        """Request that `coming` count on the day and `leaving` do not. The day's other loads stay as they are."""

        def replaced(listed: _Listed) -> frozenset[str]:
            request, withheld = self._in_force(listed, self.loads.finished)
            return request.replaced.union(leaving, filter(self.loads.finished, withheld)).difference(coming)

        self._request(day, coming, replaced)

    def to_merge(self, sources: Sources) -> list[list[Archived]]:
        """A day's small streamed objects, in the groups that `merge` takes."""
        folders = defaultdict(list)
        for item in sources.objects:
            if item.origin == STREAM and item.size < SMALL_BYTES:
                folders[item.name.rpartition("/")[0]].append(item)
        crowded = (small for small in folders.values() if len(small) > SMALL_OBJECTS)
        # An object that was merged alone would keep its name, and so be deleted as its own source.
        return [group for small in crowded for group in objects.grouped(small, MERGED_BYTES) if len(group) > 1]

    def merge(self, group: list[Archived]) -> Archived | None:
        """Put one object in place of these, keeping their day's fingerprint. None if they are left as they are."""
        folder, part = group[0].name.rpartition("/")[0], min(item.part for item in group)
        name = layout.messages(folder, STREAM, part, objects.fingerprint(group))
        # A rebuild reports damage. An object that is missing has been merged by another process.
        with suppress(Damaged, FileNotFoundError):
            content = objects.encode(self.read(group))
            merged = Archived(name, len(content))
            self.marks.mark([merged.day])  # Until its sources are gone, the day has their messages twice.
            if not self.store.create(name, content):
                deque(self.read([merged]), maxlen=0)  # An earlier merge stored it, and it may have been damaged since.
            self.remove(group, [merged])
            return merged
        return None

    def find(self, day: date, identities: set[tuple[str, datetime]], written_to: Iterable[Archived] = ()) -> pa.Table:
        """Those of these messages that are filed under the day, each once. Newer objects are read first.

        Given the objects that they were written to, this lists the day only if one of those has since been merged.
        """
        wanted, found = set(identities), [messages.SCHEMA.empty_table()]
        waiting = list(written_to) or list(self.sources(day).every_object)
        while wanted and waiting:
            ids = pa.array([message_id for message_id, _ in wanted])
            waiting.sort(key=lambda item: item.name.rpartition("/")[2])
            try:
                for batch in self.read([waiting.pop()]):
                    near = batch.filter(pc.is_in(batch["message_id"], ids))
                    for row, identity in enumerate(
                        zip(near["message_id"].to_pylist(), near["publish_time"].to_pylist(), strict=True)
                    ):
                        if identity in wanted:
                            wanted.remove(identity)
                            found.append(near.slice(row, 1).select(messages.SCHEMA.names))
            except FileNotFoundError:
                waiting = list(self.sources(day).every_object)
            except Damaged:
                continue  # A replay of the day names the object.
        return pa.concat_tables(found)

    def _folder(self, day: date, dated: bool) -> str:
        return layout.day_folder(self.epoch if dated else layout.undated_folder(self.epoch, self.rule), day)

    def _listed_on(self, day: date) -> _Listed:
        undated = (layout.undated_folder(self.epoch, rule) for rule in {self.rule, *self.earlier_rules})
        return self._list([layout.day_folder(parent, day) for parent in (self.epoch, *undated)])[day]

    def _list(self, folders: list[str]) -> dict[date, _Listed]:
        # A listing that overlaps a merge can miss both the small objects and the merged one, so the folders are listed
        # until no name has vanished since the last time.
        earlier = None
        while True:
            sizes = {name: size for folder in folders for name, size in self.store.objects(folder).items()}
            if earlier is not None and earlier.keys() <= sizes.keys():
                break
            earlier = sizes
        days: dict[date, _Listed] = defaultdict(_Listed)
        for name, size in sorted(sizes.items()):
            if layout.MESSAGES_NAME.fullmatch(name):
                days[(item := Archived(name, size)).day].objects.append(item)
            elif found := layout.REPLACEMENT_NAME.fullmatch(name):
                days[date.fromisoformat(found["day"])].requests[int(found["number"])] = name
        return days

    def _sources(self, listed: _Listed, finished: Callable[[str], bool]) -> Sources:
        request, withheld, damage = Replacement(), frozenset[str](), None
        try:
            request, withheld = self._in_force(listed, finished)
        except Damaged as error:
            damage = str(error)
        current: list[Archived] = []
        to_refile: list[Archived] = []
        left_out = request.replaced | withheld
        for item in listed.objects:
            if item.origin == STREAM or (finished(item.origin) and item.origin not in left_out):
                in_place = item.name.startswith(self._folder(item.day, item.dated))
                (current if in_place else to_refile).append(item)
        return Sources(tuple(current), tuple(to_refile), request.replaced, request.replacing, damage, withheld)

    def _in_force(self, listed: _Listed, finished: Callable[[str], bool]) -> tuple[Replacement, frozenset[str]]:
        """The newest request whose loads are all complete, and the loads that arrive with any later one."""
        withheld = frozenset[str]()
        for _, name in sorted(listed.requests.items(), reverse=True):
            request = Replacement.read(self.store, name)
            if all(map(finished, request.replacing)):
                return request, withheld
            withheld |= request.arriving
        return Replacement(), withheld

    def _request(
        self, day: date, replacing: Collection[str], replaced: Callable[[_Listed], frozenset[str]]
    ) -> frozenset[str]:
        """Only one writer can create the next number. The other looks at the day again."""
        arriving = frozenset(each for each in replacing if not self.loads.finished(each))
        while True:
            listed = self._listed_on(day)
            request = Replacement(replaced=replaced(listed), replacing=frozenset(replacing), arriving=arriving)
            name = layout.replacement(self.epoch, day, max(listed.requests, default=0) + 1)
            with self.marks.changing([day]):
                if self.store.create(name, request.model_dump_json().encode()):
                    return request.replaced


def _first_arrival(batches: list[pa.Table]) -> str:
    """A timed name of the earliest publish time, by which `tidy` knows when to look into an object for what expires."""
    return timed_name(min((pc.min(batch["publish_time"]).as_py() for batch in batches), default=None))
