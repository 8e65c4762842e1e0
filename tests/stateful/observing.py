"""Reading what a pipeline holds, through its queries and its documented stored formats."""

import json
from collections import Counter, defaultdict
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from tests.stateful.events import refs_in


class Stored(NamedTuple):
    """A message in an archive object."""

    day: date
    dated: bool
    identity: tuple
    data: bytes
    #: Which records of a batch count on the day.
    owned: str | None


@lru_cache(1000)
def messages_in(path):
    """An object never changes, so it is read once."""
    day, dated = date.fromisoformat(path.parent.name.removeprefix("dt=")), "undated" not in path.parts
    rows = pq.ParquetFile(path).read().to_pylist()
    return [Stored(day, dated, (row["message_id"], row["publish_time"]), row["data"], row.get("owned")) for row in rows]


class Observer:
    def __init__(self, pipeline):
        self._pipeline, self._name, self._archive = pipeline, pipeline.target.name, Path(pipeline.target.archive_root)

    def objects(self, day="*"):
        return sorted(path for path in self._archive.glob(f"**/dt={day}/*.parquet"))

    def messages(self):
        return {message for path in self.objects() for message in messages_in(path)}

    def refs(self):
        """The events that are anywhere in the archive, its copies of delivered files included."""
        bodies = [message.data for message in self.messages()]
        bodies += [path.read_bytes() for path in self._archive.glob("files/*/*")]
        return {ref for body in bodies for ref in refs_in(body)}

    def epoch(self):
        latest = max(self._archive.glob("catalog/*.json"), key=lambda path: int(path.stem))
        return json.loads(latest.read_text())["epoch"]

    def everything(self):
        """The names of the archive's files, the tables and the runs."""
        files = {path for path in self._archive.rglob("*") if path.is_file()}
        return files | {table.name for table in self._pipeline.tables()} | self.runs("TRUE")

    def runs(self, condition):
        return set(
            self._pipeline.query(f"SELECT run_id FROM {self._name}_runs WHERE {condition}")["run_id"].to_pylist()
        )

    def table(self, suffix, columns):
        """How often each row stands on each day."""
        days = defaultdict(Counter)
        for row in self._pipeline.query(f"SELECT * FROM {self._name}{suffix}").to_pylist():
            days[row["event_date"]][tuple(row[name] for name in columns)] += 1
        return days
