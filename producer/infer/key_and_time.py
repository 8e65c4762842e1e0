"""Guessing the key, the time and which copy to keep. A wrong key drops rows, so its name and the data must agree."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits
from headrace.decode import paths
from headrace.decode.columns import Reader
from headrace.producer.infer import naming, odd_rows
from headrace.producer.infer.columns import Inferred
from headrace.producer.infer.sampling import Sample
from headrace.spec import Column
from headrace.spec.model import TIME_TYPES

ID_WORDS = ("id", "uuid", "guid")
#: An id named after one of these identifies a row, whatever the file is called.
EVENT_WORDS = ("", "event", "message", "record", "row", "transaction")
EVENT_TIME_WORDS = {"created", "event", "happened", "occurred", "time", "timestamp", "ts"}
REVISED_WORDS = {"changed", "edited", "modified", "revised", "updated", "update"}
LATER_TIME_WORDS = {"end", "ingested", "last", "loaded", "received", *REVISED_WORDS}
OTHER_TIME_WORDS = {"birth", "birthday", "birthdate", "born", "dob", "due", "expires", "expiry", "until"}


@dataclass(frozen=True)
class _Leaf:
    """A column of plain values, at the top or inside records."""

    path: str
    #: A column that reads it from the top level.
    column: Column
    values: pa.Array

    @property
    def words(self) -> set[str]:
        return set(naming.words(self.path.rpartition(".")[2]))

    @property
    def missing(self) -> list[int]:
        empty = pc.equal(self.values, "") if self.column.type == "STRING" else self.values.is_null()
        return pc.indices_nonzero(empty.fill_null(True)).to_pylist()


class Guesser:
    """Looks at the rows of the sample that the inferred columns accept. Each guess adds its reasons to `notes`."""

    def __init__(self, sample: Sample, found: Inferred) -> None:
        values, problems = Reader(found.nulls, "UTC").read(sample.objects, found.columns)
        self._rows = np.setdiff1d(np.arange(len(sample.objects)), [row for rows, _ in problems for row in rows])
        self._leaves = list(_leaves(found.columns, {name: array.take(self._rows) for name, array in values.items()}))
        self._objects = [sample.objects[row] for row in self._rows]
        self._sample = sample
        self.notes: list[str] = []

    def key_and_keep(self, pipeline: str) -> tuple[str | None, str | None]:
        """The key, and the column whose highest value wins among the events that share it."""
        ids = [leaf for leaf in self._leaves if _is_id(leaf) and self._is_filled(leaf)]
        if not self._sample.objects:
            own = _own_id(ids, pipeline)
            advice = f" If {own.path} identifies an event, add `key: [{own.path}]`." if own else ""
            self.notes.append(f"No key guessed, with no sample: only identical messages count as one event.{advice}")
            return None, None
        unique = [leaf for leaf in ids if not self._repeats(leaf)]
        if key := _own_id(unique, pipeline):
            self.notes.append(f"Guessed key: {key.path}. Of the events that share a key and a day, only one is kept.")
            self._note_missing(key)
            return key.path, self._keep()
        note = "No key guessed: only identical rows count as one event"
        if copies := len(self._objects) - len(set(self._objects)):
            note += f" (the sample has {copies:,} such copies)"
        if repeating := _own_id(ids, pipeline):
            note += f". {repeating.path} repeats in {self._places(self._repeats(repeating))}"
            revision = self._revision()
            keep = f" and {_keep_setting(revision)}" if revision else ""
            note += f". If those are revisions of an event, add `key: [{repeating.path}]`{keep}"
        if unique:
            note += f". If {unique[0].path} identifies an event, add `key: [{unique[0].path}]`"
        self.notes.append(f"{note}.")
        return None, None

    def time(self) -> tuple[str, Column] | None:
        """The likeliest time that the events have, as its path of columns and a column that reads it from the top."""
        best = min((leaf for leaf in self._leaves if _is_time(leaf) and self._is_filled(leaf)), key=_rank, default=None)
        if not best:
            self.notes.append("No time guessed: events are filed under the day they arrive, or under `load --date`.")
            return None
        self.notes.append(
            f"Guessed time: {best.path}. Days, and times with no offset, are in UTC until you change `timezone`."
        )
        if not self._sample.objects:
            self.notes.append(f"An event with no {best.path} will be rejected. If some have none, remove `time`.")
        self._note_missing(best)
        return best.path, best.column

    def _keep(self) -> str | None:
        revision = self._revision()
        if revision and revision.column.type in TIME_TYPES and "." not in revision.path:
            self.notes.append(f"Guessed keep: of those events, the one with the latest {revision.path} is kept.")
            return revision.path
        if revision:
            self.notes.append(f"The first is kept. If events are revised, add {_keep_setting(revision)}.")
        return None

    def _revision(self) -> _Leaf | None:
        """The column that seems to tell an event's revisions apart: a time if there is one, or else a number."""
        times = (leaf for leaf in self._leaves if leaf.column.type in TIME_TYPES and leaf.words & REVISED_WORDS)
        numbers = (
            leaf
            for leaf in self._leaves
            if leaf.column.type == "INT64" and leaf.words - {"at"} in ({"revision"}, {"version"}, {"updated"})
        )
        return next(times, None) or next(numbers, None)

    def _is_filled(self, leaf: _Leaf) -> bool:
        """Whether every row has a value, but for one odd row or a last row of totals. With no sample, any may."""
        missing, count = leaf.missing, len(self._objects)
        if len(missing) != 1:
            return not missing and (count > 0 or not self._sample.objects)
        totals = missing == [count - 1] and re.search(rb'(?i):\s*"(grand )?(total|sum)', self._objects[-1])
        return count >= odd_rows.ENOUGH or bool(totals and count > 1)

    def _repeats(self, leaf: _Leaf) -> list[int]:
        """The rows that have the value of an earlier, different row."""
        first: dict[object, bytes] = {}
        rows = enumerate(zip(leaf.values.to_pylist(), self._objects, strict=True))
        return [row for row, (value, data) in rows if first.setdefault(value, data) != data]

    def _note_missing(self, leaf: _Leaf) -> None:
        if missing := leaf.missing:
            data = self._objects[missing[0]].decode()[:100]
            self.notes.append(f"There is no {leaf.path} in {self._places(missing)}, which will be rejected: {data}")

    def _places(self, rows: list[int]) -> str:
        return self._sample.place(self._rows[rows[0]]) + (f" and {len(rows) - 1:,} more" if rows[1:] else "")


def _leaves(columns: Mapping[str, Column], values: Mapping[str, pa.Array]) -> Iterator[_Leaf]:
    taken = {source for column in columns.values() for source in column.sources}
    for name, column in columns.items():
        source = (column.sources or [name])[0]
        if column.scalar and column.type != "BYTES":
            yield _Leaf(name, column.model_copy(update={"sources": [source]}), values[name])
        elif column.fields and not column.repeated and "." not in source:
            for leaf in _leaves(column.fields, dict(zip(column.fields, values[name].flatten(), strict=True))):
                path = f"{source}.{leaf.column.sources[0]}"
                if paths.exact(path) not in taken:  # Otherwise the path would find the field with a dot in its name.
                    yield _Leaf(f"{name}.{leaf.path}", leaf.column.model_copy(update={"sources": [path]}), leaf.values)


def _is_id(leaf: _Leaf) -> bool:
    named = "." not in leaf.path and "".join(naming.words(leaf.path)[-1:]) in ID_WORDS
    return named and leaf.column.type in ("STRING", "INT64")


def _own_id(ids: list[_Leaf], pipeline: str) -> _Leaf | None:
    """`id`, `event_id`, or `order_id` in a file of orders; never `customer_id` there, however unique in a sample."""
    things = "".join(naming.words(pipeline)[-1:])
    owners = {*EVENT_WORDS, things, things.removesuffix("s"), things.removesuffix("es")}
    return next((leaf for leaf in ids if "".join(naming.words(leaf.path)[:-1]) in owners), None)


def _is_time(leaf: _Leaf) -> bool:
    if leaf.column.type not in TIME_TYPES or set(naming.words(leaf.path)) & OTHER_TIME_WORDS:
        return False
    return pc.count_distinct(leaf.values.cast(pa.date32(), safe=False)).as_py() <= limits.DAYS_PER_REPLAY


def _rank(leaf: _Leaf) -> tuple[bool, bool, int, int, bool]:
    """The likeliest time of an event sorts first."""
    later, plain = bool(leaf.words & LATER_TIME_WORDS), bool(leaf.words & EVENT_TIME_WORDS)
    return later, not plain, leaf.values.null_count, leaf.path.count("."), leaf.column.type == "DATE"


def _keep_setting(revision: _Leaf) -> str:
    name, column = revision.path.rpartition(".")[2], revision.column
    if name == revision.path:
        return f"`keep: {{latest: {name}}}`"
    pattern = f", format: {column.format!r}" if column.format else ""
    settings = f"type: {column.type}, from: {column.sources[0]}{pattern}"
    return f"`keep: {{latest: {name}}}` with the column `{name}: {{{settings}}}`"
