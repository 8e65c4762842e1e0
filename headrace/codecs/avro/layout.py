"""Comparing the binary layouts of two Avro schemas."""

from collections.abc import Iterator

import pyarrow as pa

from headrace.codecs.avro.types import Type
from headrace.codecs.layouts import moved

_ENCODINGS = {**dict.fromkeys(("int", "long", "enum", "boolean"), "varint"), "string": "bytes"}


def confusion(old: Type, new: Type) -> str | None:
    """How a body that fits both schemas would get other values from each, or None if it cannot."""
    waiting, seen = [(old, new, old.label)], set()
    for one, other, path in waiting:
        if (one, other) in seen or not _can_share_a_body(one, other, ()):
            continue
        seen.add((one, other))
        if found := _other_meaning(one, other, path):
            return found
        waiting += _paired(one, other, path)
    return None


def change(old: Type, new: Type) -> str | None:
    """Why some body of the old schema would be misread or rejected under the new one, or None if none would."""
    waiting, seen = [(old, new, old.label)], set()
    for one, other, path in waiting:
        if (one, other) in seen:
            continue
        seen.add((one, other))
        if found := _other_meaning(one, other, path):
            return found
        before, now = len(_places(one)), len(_places(other))
        if now < before or (one.kind == "record" and now > before):
            what = {"record": "fields", "enum": "symbols"}.get(one.kind, "branches")
            return f"the number of {what} in {path} was {before}, and is now {now}"
        waiting += _paired(one, other, path)
    return None


def _paired(one: Type, other: Type, path: str) -> Iterator[tuple[Type, Type, str]]:
    """The parts that stand in the same place, with their path."""
    for (name, part), twin in zip(one.parts.items(), other.parts.values(), strict=False):
        yield part, twin, f"{path}.{name}" if one.kind == "record" else path


def _can_share_a_body(one: Type, other: Type, within: tuple[tuple[Type, Type], ...]) -> bool:
    if _encoding(one) != _encoding(other):
        return False
    if one.kind not in ("record", "union") or (one, other) in within:
        return True  # Any two lists share the empty one.
    shared = (_can_share_a_body(part, twin, (*within, (one, other))) for part, twin, _ in _paired(one, other, ""))
    return any(shared) if one.kind == "union" else len(one.parts) == len(other.parts) and all(shared)


def _encoding(each: Type) -> tuple[str, int | None]:
    return _ENCODINGS.get(each.kind, each.kind), each.written.get("size")


def _places(each: Type) -> dict[str, int]:
    return {name: place for place, name in enumerate(each.written.get("symbols", each.parts), 1)}


def _other_meaning(one: Type, other: Type, path: str) -> str | None:
    """A plain type may gain or lose a logical type, since that only says what its values always meant."""
    kinds = {one.kind, other.kind}
    alike = _encoding(one) == _encoding(other) and (len(kinds) == 1 or not kinds & {"enum", "boolean"})
    units = _unit(one), _unit(other)
    if not alike or (all(units) and units[0] != units[1]):
        return f"{path} was {units[0] or one.kind}, and is now {units[1] or other.kind}"
    return moved(_places(one), _places(other), path)


def _unit(each: Type) -> str | None:
    if each.meaning is None:
        return None
    if pa.types.is_decimal(each.meaning):
        return f"a decimal of scale {each.meaning.scale}"
    return each.written["logicalType"] if pa.types.is_temporal(each.meaning) else None
