"""Counting the fields that no column names. A rebuild does this for every record, so it must cost little."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec

from headrace.codecs import lenient
from headrace.decode import paths
from headrace.spec import Column, Spec
from headrace.spec.columns import as_sent

#: A column and the path to it that is left.
Sources = list[tuple[str, Column]]

_FIRST_LOOK = 16
_OBJECTS_AT_ONCE = 500
#: Objects that have further names, as maps keyed by ids do, are parsed one by one.
_MOST_SLOTS = 2_000
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError)
_members = lenient.decoder(dict[str, msgspec.Raw] | list[msgspec.Raw])


def count(objects: Sequence[bytes], columns: Mapping[str, Column], shown: Callable[[str], str] = str) -> Counter[str]:
    """How often each path occurs, in order of appearance. Only objects that some column reads from are looked into.

    `shown` gives what stands for the field's own name at the end of its path.
    """
    return _count(objects, _sources(columns), shown, in_lists=False)


def reads_inside(columns: Mapping[str, Column]) -> bool:
    """Whether any column reads a part of a field, so that `count` has to look below the top level."""
    return any(column.fields or len(list(paths.first_steps(path))) > 1 for path, column in _sources(columns))


def worth_listing(names: Iterable[str], spec: Spec) -> list[str]:
    """Those of these paths that the spec neither ignores nor has come to name since they were counted."""
    # An object that no column reads from is counted under its own name, so `m.*` must cover `m` too.
    patterns = [pattern.removesuffix(".*") for pattern in spec.ignore]
    ignored = "|".join(".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns)
    ignores = re.compile(rf"({ignored})(\..*)?" if ignored else "(?!)", re.IGNORECASE | re.DOTALL).fullmatch
    read = set(_paths_read(spec.columns))
    entered = {outer for path in read for outer in _enclosing(path)}
    return [
        name
        for name in names
        if not ignores(name) and name.casefold() not in entered and read.isdisjoint(_enclosing(name.casefold()))
    ]


def _enclosing(path: str) -> list[str]:
    """The path itself, and that of each object that it leads through."""
    return [path[: found.start()] for found in re.finditer(r"\.|\Z", path)]


def _paths_read(columns: Mapping[str, Column]) -> Iterator[str]:
    for path, column in _sources(columns):
        plain = ".".join(paths.names(path)).casefold()
        yield from [f"{plain}.{inner}" for inner in _paths_read(column.fields)] or [plain]


def _sources(columns: Mapping[str, Column]) -> Sources:
    read = {name: column for name, column in as_sent(columns).items() if column.reads_record}
    return [(path, column) for name, column in read.items() for path in column.sources or [name]]


def _count(
    objects: Sequence[Any], sources: Sources, shown: Callable[[str], str], in_lists: bool = True
) -> Counter[str]:
    whole: set[str] = set()
    inside: dict[str, Sources] = defaultdict(list)
    for path, column in sources:
        for head, rest in paths.first_steps(path):
            # The elements of a list are looked at together, whichever one a path picks.
            rest = re.sub(r"^(\[\d+\])+\.?", "", rest or "")
            if below := [(rest, column)] if rest else _sources(column.fields):
                inside[str(head).casefold()] += below
            else:
                whole.add(str(head).casefold())
    level = _Level(whole, inside.keys() - whole)
    level.read(objects)
    while in_lists and level.elements:
        elements, level.elements = level.elements, []
        level.read(elements)
    found: Counter[str] = Counter()
    for name, times in level.counts.items():
        if name in level.values:
            inner = _count(level.values[name], inside[name.casefold()], shown)
            found.update({f"{name}.{path}": each for path, each in inner.items()})
        elif name.casefold() not in whole:
            found[shown(name)] += times
    return found


class _Level:
    """The fields of some objects, without those nested in them.

    Most objects have only fields that earlier ones had, and are parsed into slots. A field that every object has had so
    far is a required slot, which need not be looked at to be counted. Any other object is parsed by itself.
    """

    def __init__(self, whole: set[str], entered: set[str]) -> None:
        self._whole, self._entered = whole, entered
        self._objects = 0
        #: Every name that has been seen. Those that a column reads are not counted in full.
        self.counts: Counter[str] = Counter()
        #: The values of the fields that a column reads a part of, and the elements of whatever was a list.
        self.values: dict[str, list[msgspec.Raw]] = defaultdict(list)
        self.elements: list[msgspec.Raw] = []

    def read(self, objects: Sequence[Any]) -> None:
        for data in objects[:_FIRST_LOOK]:
            self._read_one(data)
        slots, known = self._slots(), len(self.counts)
        for start in range(_FIRST_LOOK, len(objects), _OBJECTS_AT_ONCE):
            if self._read_alike(objects[start : start + _OBJECTS_AT_ONCE], slots) > 2 and known < _MOST_SLOTS:
                slots, known = self._slots(), len(self.counts)

    def _slots(self) -> tuple[tuple[str, bool], ...]:
        """Each name, and whether it is required. msgspec cannot name a slot with a character that JSON escapes."""
        return tuple(
            (name, times == self._objects and name.casefold() not in self._whole)
            for name, times in self.counts.most_common(_MOST_SLOTS)
            if not re.search(r'["\\\x00-\x1f]', name)
        )

    def _read_alike(self, objects: Sequence[Any], slots: tuple[tuple[str, bool], ...]) -> int:
        """Returns how many did not fit the slots."""
        shape, parse = _parser(slots)
        rows: list[Any] = []
        waiting, misfits = iter(objects), 0
        while len(rows) + misfits < len(objects):
            try:
                rows.extend(map(parse, waiting))
            except _UNREADABLE:
                self._read_one(objects[len(rows) + misfits])
                misfits += 1
        if set(map(type, rows)) != {shape}:
            self.elements += chain.from_iterable(row for row in rows if type(row) is list)
            rows = [row for row in rows if type(row) is shape]
        self._objects += len(rows)
        for place, (name, required) in enumerate(slots):
            if (folded := name.casefold()) not in self._whole:
                entered = folded in self._entered
                present = rows if required and not entered else list(filter(None, map(attrgetter(f"s{place}"), rows)))
                self.counts[name] += len(present)
                if entered:
                    self.values[name] += present
        return misfits

    def _read_one(self, data: Any) -> None:
        with suppress(*_UNREADABLE):
            if isinstance(found := _members(data), list):
                self.elements += found
                return
            self._objects += 1
            self.counts.update(found.keys())
            for name in found if self._entered else ():
                if name.casefold() in self._entered:
                    self.values[name].append(found[name])


@lru_cache(maxsize=64)
def _parser(slots: tuple[tuple[str, bool], ...]) -> tuple[Any, Any]:
    shape: Any = msgspec.defstruct(
        "Slots",
        [
            (f"s{place}", msgspec.Raw) if required else (f"s{place}", msgspec.Raw, None)
            for place, (_, required) in enumerate(slots)
        ],
        rename={f"s{place}": name for place, (name, _) in enumerate(slots)},
        forbid_unknown_fields=True,
        kw_only=True,
        gc=False,
    )
    return shape, msgspec.json.Decoder(shape | list[msgspec.Raw] | str | None).decode
