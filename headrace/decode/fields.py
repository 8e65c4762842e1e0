"""Finding fields in a batch of JSON objects. A value stays a token, its exact JSON text, so no digit is lost."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.codecs import lenient
from headrace.decode import paths

NOT_JSON = "not valid JSON"
NOT_AN_OBJECT = "not a JSON object"

_NULL = msgspec.Raw(b"null")
_any_object = lenient.decoder(dict[str, msgspec.Raw])
_any_value = lenient.decoder(msgspec.Raw)
_any_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_lines = msgspec.json.Encoder().encode_lines
_SAMPLES = 24
_MOST_SKIPPED_FIELDS = 500
_LONGEST_SKIPPED_FIELD = 200
#: Objects are parsed in small groups, so that the Python objects fit the processor's cache.
_SLOTS_AT_ONCE = 8_000


class Picked(NamedTuple):
    #: The tokens at each wanted path, with null where it is absent or null.
    tokens: dict[str, pa.Array]
    #: Why each unreadable object is so.
    problems: dict[int, str]
    #: False for each object that is known to have no field at its top level but those that were looked for.
    may_have_more: np.ndarray


def pick(objects: list[bytes], wanted: Iterable[str]) -> Picked:
    steps = {path: [step for step in paths.first_steps(path) if isinstance(step[0], str)] for path in wanted}
    picked = _pick_names(objects, tuple(dict.fromkeys(str(name) for ways in steps.values() for name, _ in ways)))
    return picked._replace(tokens=_follow(steps, picked.tokens))


def _follow(steps: Mapping[str, list[paths.Step]], found: Mapping[Any, pa.Array]) -> dict[str, pa.Array]:
    """For each path, the first tokens that any of its first steps leads to. `found` has the tokens at those steps."""
    rests: dict[str | int, set[str]] = {}
    for head, rest in chain.from_iterable(steps.values()):
        if rest is not None:
            rests.setdefault(head, set()).add(rest)
    inside = {head: _inside(found[head], below) for head, below in rests.items()}
    return {
        path: reduce(pc.coalesce, (found[head] if rest is None else inside[head][rest] for head, rest in ways))
        for path, ways in steps.items()
    }


def _inside(tokens: pa.Array, wanted: set[str]) -> dict[str, pa.Array]:
    """The tokens at each wanted path within these tokens, which may be objects, lists or neither."""
    found = dict.fromkeys(wanted, pa.nulls(len(tokens), pa.string()))
    if starts(tokens, "{").any():
        found = pick(only(tokens, "{", "{}"), sorted(wanted)).tokens
    steps = {path: [step] for path in wanted for step in paths.first_steps(path) if isinstance(step[0], int)}
    if steps and starts(tokens, "[").any():
        items, offsets = elements(only(tokens, "[", "[]"))
        indexed = {
            index: items.take(pa.array(offsets[:-1] + index, mask=np.diff(offsets) <= index))
            for index in {int(ways[0][0]) for ways in steps.values()}
        }
        found |= {path: pc.coalesce(found[path], more) for path, more in _follow(steps, indexed).items()}
    return found


def starts(tokens: pa.Array, characters: str, at: int = 0) -> np.ndarray:
    """Which tokens begin with one of these characters, and so are of that JSON type; or have one at a later place."""
    if not len(tokens) or tokens.null_count == len(tokens):
        return np.zeros(len(tokens), bool)
    _, offsets, text = tokens.buffers()
    firsts = np.frombuffer(text, np.uint8).take(
        np.frombuffer(offsets, np.int32)[tokens.offset :][: len(tokens)] + at, mode="clip"
    )
    found = np.logical_or.reduce([firsts == ord(character) for character in characters])
    return found & present(tokens) if tokens.null_count else found


def present(values: pa.Array) -> np.ndarray:
    if values.null_count in (0, len(values)):
        return np.full(len(values), not values.null_count)
    return values.is_valid().to_numpy(zero_copy_only=False)


def blank(values: pa.Array, where: np.ndarray) -> pa.Array:
    """The values, with nulls at `where`."""
    return pc.if_else(where, pa.scalar(None, values.type), values) if where.any() else values


def only(tokens: pa.Array, first_character: str, otherwise: str) -> list[bytes]:
    return pc.if_else(starts(tokens, first_character), tokens, otherwise).cast(pa.binary()).to_pylist()


def elements(lists: list[bytes]) -> tuple[pa.Array, np.ndarray]:
    """The tokens of all the lists' elements, and the offsets at which each list starts."""
    parts, lengths = [], [0]
    waiting: list[msgspec.Raw] = []
    for items in map(_any_list, lists):
        lengths.append(len(items))
        waiting += items
        if len(waiting) > _SLOTS_AT_ONCE:
            parts += [_to_arrow(waiting[at : at + _SLOTS_AT_ONCE]) for at in range(0, len(waiting), _SLOTS_AT_ONCE)]
            waiting = []
    return pa.concat_arrays([*parts, _to_arrow(waiting)]), np.cumsum(lengths, dtype=np.int32)


def token(text: bytes) -> str | None:
    """The one JSON value in a text, without the space around it. None if the text is not JSON."""
    try:
        return bytes(_any_value(text)).decode()
    except msgspec.DecodeError:
        return None


def _to_arrow(raws: list[msgspec.Raw]) -> pa.Array:
    return _taken(_spaced(raws), 1)[0]


def _spaced(raws: list[msgspec.Raw]) -> pa.Array:
    """An array of each token followed by a line end. In this form the encoder's output serves as the array's buffer."""
    text = _lines(raws)
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    if len(ends) != len(raws):  # Some value spans lines.
        ends = np.cumsum(np.fromiter(map(len, raws), np.int64, len(raws)) + 1) - 1
    offsets = np.zeros(2 * len(raws) + 1, np.int32)
    offsets[1::2], offsets[2::2] = ends, ends + 1
    return pa.Array.from_buffers(pa.string(), 2 * len(raws), [None, pa.py_buffer(offsets), pa.py_buffer(text)])


def _taken(spaced: pa.Array, count: int) -> list[pa.Array]:
    """The tokens of `_spaced`, dealt out in turn into this many arrays, with null for each `null`."""
    _, offsets, text = spaced.buffers()
    nulls = np.frombuffer(text, np.uint8)[np.frombuffer(offsets, np.int32)[: len(spaced) : 2]] == ord("n")
    firsts = np.arange(0, len(spaced), 2 * count, dtype=np.int32)
    masks = np.ascontiguousarray(nulls.reshape(-1, count).T)
    return [spaced.take(pa.array(firsts + 2 * n, mask=mask if mask.any() else None)) for n, mask in enumerate(masks)]


def _pick_names(objects: list[bytes], names: tuple[str, ...]) -> Picked:
    """The tokens of each name. Objects shaped like a sample are parsed quickly, into slots; any other is parsed alone.

    An object that has every name exactly can have any other fields. One that lacks a name may hold it in another
    letter case, so it may have only fields that have been seen before.
    """
    folded = Counter(name.casefold() for name in names)
    loose = {name.casefold(): name for name in names if folded[name.casefold()] == 1}
    samples = _sample_fields(objects)
    complete, seen = all(sample.issuperset(names) for sample in samples), set[str]().union(*samples)
    problems: dict[int, str] = {}
    may_have_more = np.ones(len(objects), bool)
    parts, step, parse = [], _SLOTS_AT_ONCE // len(names) + 1, None
    for start in range(0, len(objects) or 1, step):
        if parse is None:
            skipped = [name for name in seen if len(name) <= _LONGEST_SKIPPED_FIELD and name.casefold() not in folded]
            fields = names if complete else (*_spellings(seen, names, loose), *sorted(skipped)[:_MOST_SKIPPED_FIELDS])
            # Where no other field has been seen, refusing one costs nothing, and spares a later search for it.
            only_these = len(fields) == len(names) and seen.issubset(fields)
            parse, shape, wanted = _parser(fields, len(names), complete, only_these or not complete)
        may_have_more[start : start + step] = not only_these
        rows: list[Any] = []
        some, alone, known = objects[start : start + step], 0, len(seen)
        waiting: Iterator[bytes] = iter(some)
        mending = False
        while len(rows) < len(some):
            try:
                rows.extend(map(parse, waiting))
            except msgspec.DecodeError:
                if not mending and lenient.may_mend_quickly(some[len(rows)]):
                    waiting, mending = map(lenient.quickly_mended, some[len(rows) :]), True
                    continue
                found = _alone(some[len(rows)])
                if isinstance(found, str):
                    problems[start + len(rows)], found = found, {}
                rows.append(shape(*(found.get(field, _NULL) for field in _spellings(found, names, loose))))
                may_have_more[start + len(rows) - 1] = True
                alone += bool(found)
                seen.update(found if known < _MOST_SKIPPED_FIELDS else ())
        parts.append(_spaced(list(chain.from_iterable(map(wanted, rows)))))
        # The sample has missed some common shapes, so the next groups are parsed with the fields that this one showed.
        if alone > len(some) // 50 and (complete or len(seen) > known):
            complete, parse = complete and only_these and len(seen) > known, None

    slots = pa.concat_arrays(parts)
    del parts
    return Picked(dict(zip(names, _taken(slots, len(names)), strict=True)), problems, may_have_more)


def _spellings(fields: Iterable[str], names: Sequence[str], loose: dict[str, str]) -> list[str]:
    """The field that stands for each name: the name itself, else the first in order that differs only in case."""
    spelled: dict[str, str] = {}
    for field in sorted(fields):
        name = loose.get(field.casefold())
        if name is not None and (field == name or name not in spelled):
            spelled[name] = field
    return [spelled.get(name, name) for name in names]


def _sample_fields(objects: list[bytes]) -> list[set[str]]:
    """The field names of a few objects.

    The places step by the golden ratio, since even steps could miss one of several kinds of event that take turns.
    """
    seen = []
    for place in {int(step * 0.618034 % 1 * len(objects)) for step in range(_SAMPLES if objects else 0)}:
        with suppress(msgspec.DecodeError):
            seen.append(set(_any_object(objects[place])))
    return seen


def _alone(data: bytes) -> dict[str, msgspec.Raw] | str:
    with suppress(msgspec.DecodeError):
        return _any_object(data)
    with suppress(msgspec.DecodeError):
        if not bytes(_any_value(data)).startswith(b"{"):
            return NOT_AN_OBJECT
    return NOT_JSON


@lru_cache(maxsize=256)
def _parser(fields: tuple[str, ...], count: int, complete: bool, closed: bool) -> tuple[Any, Any, Any]:
    """A parser, the class that it makes, and a function that gives the tokens of the first `count` fields of one.

    It refuses an object that lacks one of the fields if `complete`, and one that has another if `closed`.
    """
    # msgspec cannot name a slot with a character that JSON escapes: objects with such a field are looked at alone.
    rename = {
        f"slot{index}": f"\uffff{index}" if re.search(r'["\\\x00-\x1f]', field) else field
        for index, field in enumerate(fields)
    }
    slots: list[Any] = [(slot, msgspec.Raw) if complete else (slot, msgspec.Raw, _NULL) for slot in rename]
    shape = msgspec.defstruct("Slots", slots, rename=rename, forbid_unknown_fields=closed, gc=False)
    wanted: Any = msgspec.structs.astuple
    if count < len(fields):
        wanted = attrgetter(*list(rename)[:count]) if count > 1 else lambda row: (row.slot0,)
    return msgspec.json.Decoder(shape).decode, shape, wanted
