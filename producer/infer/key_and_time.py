"""Guessing the key, the time and which copy to keep. A wrong key drops rows, so its name and the data must agree."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits
from headrace.decode import paths
from headrace.decode.columns import Reader
from headrace.producer.infer import naming, odd_rows, own_time
from headrace.producer.infer.columns import Inferred
from headrace.producer.infer.sampling import Sample
from headrace.spec import Column
from headrace.spec.columns import TIME_TYPES

ID_WORDS = ("id", "uuid", "guid")
#: An id named after one of these identifies a row, whatever the file is called.
EVENT_WORDS = ("", "event", "message", "record", "row", "transaction")
REVISED_WORDS = {"changed", "edited", "modified", "revised", "updated", "update"}
LATER_TIME_WORDS = {"deleted", "end", "ingested", "last", "loaded", "received", *REVISED_WORDS}
OTHER_TIME_WORDS = {"birth", "birthday", "birthdate", "born", "dob", "due", "expiration", "expires", "expiry", "until"}
_TIMES_TRIED = 50


@dataclass(frozen=True)
class Copies:
    """What the spec is to say in `key`, `unique` and `keep`."""

    key: tuple[str, ...] = ()
    per_day: bool = False
    #: The column whose highest value wins among the events that share a key.
    latest: str | None = None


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

    def copies(self, pipeline: str) -> Copies:
        """Stating `unique` or `keep` turns off a hold, so neither is given merely as a default."""
        ids = [leaf for leaf in self._leaves if _is_id(leaf) and self._is_filled(leaf)]
        if not self._sample.objects:
            own = _own_id(ids, pipeline)
            advice = f" If {own.path} identifies an event, add `key: [{own.path}]`." if own else ""
            self.notes.append(f"No key guessed, with no sample.{advice}")
            return Copies()
        unique = [leaf for leaf in ids if not self._repeats(leaf)]
        if key := _own_id(unique, pipeline):
            # A span's id is unique only within its trace.
            traces = [leaf.path for leaf in ids if naming.words(leaf.path) == ["trace", "id"]]
            names = (*(traces[:1] if naming.words(key.path) == ["span", "id"] else ()), key.path)
            self.notes.append(
                f"Guessed key: {', '.join(names)}. Of the events that share a key, on any days, one is kept."
            )
            if not self._own_time[0]:
                self.notes.append("If each day lists the same keys anew, as snapshots do, add `unique: per_day`.")
            self._note_missing(key)
            return Copies(names, latest=self._keep())
        repeating = _own_id(ids, pipeline)
        if repeating and self._is_listed_daily(repeating):
            self.notes.append(
                f"Guessed key: {repeating.path}, and `unique: per_day`, since the sample lists the same ones anew on "
                "each day, as snapshots do."
            )
            self._note_missing(repeating)
            return Copies((repeating.path,), per_day=True, latest=self._keep())
        note = "No key guessed: every row of a file is an event"
        if equal := len(self._objects) - len(set(self._objects)):
            note += f". To drop rows that repeat another exactly (the sample has {equal:,}), add `key: all`"
        if repeating:
            note += f". {self._ways_to_use(repeating)}"
        if unique:
            note += f". If {unique[0].path} identifies an event, add `key: [{unique[0].path}]`"
        self.notes.append(f"{note}.")
        return Copies()

    def _ways_to_use(self, key: _Leaf) -> str:
        """For an id that repeats: all the lines that it needs as a key, without which the sample would be held."""
        revision, crosses_days = self._revision(), any(days > 1 for days in self._days_of_each(key))
        lines = f"`key: [{key.path}]`" + (", `unique: always`" if crosses_days else "")
        text = f"{key.path} repeats in {self._places(self._repeats(key))}. If those are revisions of an event, add "
        text += f"{lines} and {_keep_setting(revision) if revision else '`keep: last`'}"
        if not self._repeats(key, within_a_day=True):
            text += f". If each day has its own row for it, add `key: [{key.path}]` and `unique: per_day`"
        return text

    def _is_listed_daily(self, key: _Leaf) -> bool:
        """Whether no day has an id twice, and most rows have one that another day has too. Retries are far fewer."""
        recurring = sum(days for days in self._days_of_each(key) if days > 1)
        is_usual = recurring >= odd_rows.ENOUGH and 2 * recurring > len(self._objects)
        return is_usual and not self._repeats(key, within_a_day=True)

    def _days_of_each(self, key: _Leaf) -> Iterable[int]:
        """On how many days each of the column's values is."""
        return Counter(value for value, _ in set(zip(key.values.to_pylist(), self._days, strict=True))).values()

    @cached_property
    def _days(self) -> list[date | None]:
        time, _ = self._own_time
        return time.values.cast(pa.date32(), safe=False).to_pylist() if time else [None] * len(self._objects)

    @cached_property
    def _own_time(self) -> tuple[_Leaf | None, list[str | None]]:
        """The likeliest time that the events have, and what speaks against each that was tried."""
        times = sorted((leaf for leaf in self._leaves if _is_time(leaf) and self._is_filled(leaf)), key=_rank)
        named, fields = [leaf.path for leaf in times], [leaf.path for leaf in self._leaves]
        doubts = [own_time.doubt(path, named, fields) for path in named[:_TIMES_TRIED]]
        return next((leaf for leaf, doubt in zip(times, doubts, strict=False) if not doubt), None), doubts

    def time(self) -> tuple[str, Column] | None:
        """The events' time, as its path of columns and a column that reads it from the top."""
        best, doubts = self._own_time
        if not best:
            self.notes.append("No time guessed: events are filed under the day they arrive, or under `load --date`.")
            self.notes += [f"No time is clearly the event's own, since {doubt}." for doubt in doubts[:1]]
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
        if revision and revision.column.type in TIME_TYPES and "." not in revision.path and not revision.missing:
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

    def _repeats(self, leaf: _Leaf, within_a_day: bool = False) -> list[int]:
        """The rows that have the value of an earlier, different row."""
        first: dict[object, bytes] = {}
        values = leaf.values.to_pylist()
        keys = zip(values, self._days, strict=True) if within_a_day else values
        rows = enumerate(zip(keys, self._objects, strict=True))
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


def _rank(leaf: _Leaf) -> tuple[bool, bool, int, int, bool, bool]:
    """The likeliest time of an event sorts first."""
    later, plain = bool(leaf.words & LATER_TIME_WORDS), bool(leaf.words & {"created", *own_time.EVENT_TIME_WORDS})
    depth, is_date = leaf.path.count("."), leaf.column.type == "DATE"
    return later, not plain, leaf.values.null_count, depth, is_date, not own_time.says_only_when(leaf.path)


def _keep_setting(revision: _Leaf) -> str:
    name, column = revision.path.rpartition(".")[2], revision.column
    if name == revision.path:
        return f"`keep: {{latest: {name}}}`"
    pattern = f", format: {column.format!r}" if column.format else ""
    settings = f"type: {column.type}, from: {column.sources[0]}{pattern}"
    return f"`keep: {{latest: {name}}}` with the column `{name}: {{{settings}}}`"
