"""The parts of a spec that say which event a message is, and which changes to them old rows can be mixed with."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import xxhash

from headrace.decode.sameness import inputs_of
from headrace.plan import meanings
from headrace.spec import Spec

#: Raise this when a release reads times that the last one could not, so that undated messages are tried again.
TIME_READER_VERSION = 3


#: These count only where they are set, so that a spec without them keeps the identity that it was stored with.
_LATER_KEYS = {"attribute", "meta", "envelope", "scale", "default"}


def short_hash(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, default=str).encode())


def _readers(spec: Spec, names: list[str]) -> dict[str, dict[str, Any]]:
    columns = {other: spec.columns[other] for name in names for other in inputs_of(spec, name)}
    return {
        name: {"from": column.sources or [name], "format": column.format, "expr": column.expr}
        | column.model_dump(include=_LATER_KEYS, exclude_defaults=True)
        for name, column in columns.items()
    }


def identity_of(spec: Spec) -> dict[str, Any]:
    ranked = [name for name in (*spec.key, spec.time, spec.keep.latest) if name]
    return {
        "key": spec.key,
        "time": spec.time,
        "timezone": spec.timezone,
        "readers": _readers(spec, ranked),
        "split": spec.message.split,
        "last_meaning": int(max(meanings.Meaning)),
        "every_null": sorted(spec.nulls),
        # Only a text with a digit can be a time, so only such a null can send a message to a fallback name's day.
        "nulls": sorted({text for text in spec.nulls if any(map(str.isdigit, text))}),
    }


def time_rule(spec: Spec, files: Mapping[str, bytes]) -> str:
    """Changes whenever a message that had no readable time may now have one."""
    rule = [TIME_READER_VERSION, _readers(spec, [spec.time] if spec.time else []), sorted(spec.nulls)]
    if spec.opens_messages:
        rule += [spec.message.model_dump(), spec.transform, file_hashes(files)]
    return short_hash(rule)[:8]


def file_hashes(files: Mapping[str, bytes]) -> list[tuple[str, str]]:
    return [(path, xxhash.xxh3_128_hexdigest(content)) for path, content in sorted(files.items())]


def _change(key: str, old: Any, new: Any) -> str:
    return f"{key} was {old or 'not set'}, and is now {new or 'not set'}"


def _only_reads_more(old: str | list[str] | None, new: str | list[str] | None, is_input: bool) -> bool:
    """Whether every value that the old format read stays as it was. An `expr` may have stood in for one it did not."""
    if old is None:
        return new == "base64"
    return not is_input and isinstance(new, list) and set([old] if isinstance(old, str) else old) <= set(new)


def changes(old: dict[str, Any], spec: Spec) -> Iterator[str]:
    """Each change since `old` that needs `replay --all`. A name added at the end of a `from`, or a format, does not."""
    new = identity_of(spec)
    for key in ("key", "time", "timezone"):
        if old[key] != new[key]:
            yield _change(key, old[key], new[key])
    if old.get("split", False) != new["split"]:
        yield _change("message.split", old.get("split"), new["split"])
    inputs = {other for name in new["readers"] for other in inputs_of(spec, name) if other != name}
    for name, reader in new["readers"].items():
        before = old["readers"].get(name, reader)
        if name not in inputs:
            reader = reader | {"from": reader["from"][: len(before["from"])]}
        if _only_reads_more(before.get("format"), reader["format"], name in inputs):
            reader = reader | {"format": before.get("format")}
        for key in {**reader, **before}:
            if before.get(key) != reader.get(key):
                yield _change(f"columns.{name}.{key}", before.get(key), new["readers"][name].get(key))
    # A catalog of version 2 has a flag in place of the number, and one of version 1 has neither.
    known = old.get("last_meaning", meanings.LAST_OF_VERSION_2 if old.get("values_corrected") else 0)
    if known < new["last_meaning"]:
        for name, meaning in meanings.of_identity(spec, new["readers"]):
            if meaning > known:
                yield f"columns.{name}: in this release, {meaning.words}"
    time = new["readers"].get(spec.time)
    # An expression can make a time of any column's null. Catalogs of version 1 do not list every null.
    computed = time and time["expr"] and old.get("every_null", new["every_null"]) != new["every_null"]
    # Without one of its nulls, a message that was filed by a fallback name's time has no readable time any more.
    had_fallback = len(old["readers"].get(spec.time, {}).get("from", [])) > 1
    undated = had_fallback and not set(old.get("every_null", [])) <= set(new["every_null"])
    if computed or undated or (time and (len(time["from"]) > 1 or time["expr"]) and old["nulls"] != new["nulls"]):
        yield "nulls has changed in a way that can change an event's time"
