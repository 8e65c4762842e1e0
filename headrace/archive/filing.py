"""Messages filed by day.

<epoch>/dt=<day>/                 messages under their event day, and the marks that `load --replace` leaves
<epoch>/undated/<rule>/dt=<day>/  messages whose time <rule> could not read, under their arrival day
loads/<id>.done                   a load's objects count only once this exists
"""

import json
import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from headrace import messages
from headrace.archive import objects
from headrace.archive.objects import STREAM, Archived, Damaged
from headrace.storage import Store
from headrace.timed_names import timed_name

_OBJECT = re.compile(r".*/dt=\d{4}-\d\d-\d\d/\w+-\w+-[0-9a-f]{32}\.parquet")
_MARK = re.compile(r"(.*)/dt=([\d-]+)/replace-(\d+)\.json")


@dataclass(frozen=True)
class Archive:
    store: Store
    epoch: str
    #: Names how the spec reads the event's time.
    rule: str

    def write(
        self, batch: pa.Table, days: pa.Array, dated: np.ndarray, origin: str = STREAM, part: str | None = None
    ) -> list[Archived]:
        """One object for each day, durable on return. With a `part`, writing the same again adds nothing."""
        places = days.cast(pa.int32()).to_numpy().astype(np.int64) * 2 + dated
        order = np.argsort(places, kind="stable")
        written = []
        for rows in np.split(order, np.flatnonzero(np.diff(places[order])) + 1) if len(batch) else []:
            folder = f"{self.epoch if dated[rows[0]] else self._undated}/dt={days[rows[0]].as_py()}"
            token = (
                xxhash.xxh3_128_hexdigest(f"{origin}{part}{folder}".encode() + rows.tobytes())
                if part
                else secrets.token_hex(16)
            )
            name = f"{folder}/{origin}-{part or timed_name()}-{token}.parquet"
            content = objects.encode([batch if len(rows) == len(batch) else batch.take(rows)])
            self.store.create(name, content)
            written.append(Archived(name, len(content)))
        return written

    @property
    def _undated(self) -> str:
        return f"{self.epoch}/undated/{self.rule}"

    def day(self, day: date) -> list[Archived]:
        """The objects that count for a day. Reads no other day's folder."""
        return self.counted(f"{self.epoch}/dt={day}", f"{self._undated}/dt={day}")

    def days(self) -> dict[date, list[Archived]]:
        """The objects that count, for every day, in order."""
        found = defaultdict(list)
        for item in self.counted(self.epoch):
            if item.dated or item.name.startswith(self._undated):
                found[item.day].append(item)
        return dict(sorted(found.items()))

    def counted(self, *folders: str) -> list[Archived]:
        """The objects in these folders, less those of unfinished and replaced loads."""
        listing = self._list(folders)
        found = [Archived(name, size) for name, size in listing.items() if _OBJECT.fullmatch(name)]
        finished = {origin for origin in {item.origin for item in found} if origin == STREAM or self.finished(origin)}
        marks = {date.fromisoformat(mark[2]): mark[0] for mark in map(_MARK.fullmatch, listing) if mark}
        replaced = {day: json.loads(self.store.read(name))["replaced"] for day, name in marks.items()}
        return [item for item in found if item.origin in finished and item.origin not in replaced.get(item.day, ())]

    def _list(self, folders: Iterable[str]) -> dict[str, int]:
        """A listing that overlaps a merge can miss both its sources and its result, so look until nothing vanishes."""
        earlier = None
        while True:
            listing = {name: size for folder in folders for name, size in self.store.objects(folder).items()}
            if earlier is not None and earlier.keys() <= listing.keys():
                return listing
            earlier = listing

    def finished(self, load_id: str) -> bool:
        with suppress(FileNotFoundError):
            self.store.read(f"loads/{load_id}.done")
            return True
        return False

    def finish(self, load_id: str) -> None:
        self.store.create(f"loads/{load_id}.done", b"")

    def replace_loads(self, day: date, keep: Collection[str]) -> None:
        """Of the loads now filed under the day, only `keep` count from here on. The others stay archived."""
        while True:
            listing = self._list([f"{self.epoch}/dt={day}", f"{self._undated}/dt={day}"])
            origins = {Archived(name, 0).origin for name in listing if _OBJECT.fullmatch(name)}
            replaced = sorted(origin for origin in origins - {STREAM, *keep} if self.finished(origin))
            number = 1 + max((int(mark[3]) for mark in map(_MARK.fullmatch, listing) if mark), default=0)
            mark = json.dumps({"version": 1, "replaced": replaced}).encode()
            if self.store.create(f"{self.epoch}/dt={day}/replace-{number:06}.json", mark):
                return

    def find(self, day: date, identities: set[tuple[str, datetime]]) -> pa.Table:
        """Those of these messages that are filed under the day, each once. Newer objects are read first."""
        wanted, found = set(identities), [messages.SCHEMA.empty_table()]
        waiting = self.day(day)
        while wanted and waiting:
            ids = pa.array([message_id for message_id, _ in wanted])
            waiting.sort(key=lambda item: item.name.rpartition("/")[2])
            try:
                for batch in objects.read(self.store, [waiting.pop()]):
                    near = batch.filter(pc.is_in(batch["message_id"], ids))
                    for row, identity in enumerate(
                        zip(near["message_id"].to_pylist(), near["publish_time"].to_pylist(), strict=True)
                    ):
                        if identity in wanted:
                            wanted.remove(identity)
                            found.append(near.slice(row, 1))
            except FileNotFoundError:
                waiting = self.day(day)
            except Damaged:
                continue  # A replay of the day names it.
        return pa.concat_tables(found)
