"""A spec as a list of steps, in the order in which they act on a message."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from headrace.editing import splicing
from headrace.editing.outline import KeyPath, outline, value_at
from headrace.editing.spelling import after_colon, inline
from headrace.errors import UsageError

#: The group of each part of a spec. In a section whose path ends in `*`, each entry is a step of its own.
_GROUPS = {
    "Source": ("name", "topic", "message", "transform", "nulls", "timezone"),
    "Columns": ("columns.*",),
    "Joins": ("lookups.*",),
    "Rules": ("where", "rules.*"),
    "Events": ("key", "unique", "keep", "time", "subject"),
    "Checks": ("checks.*", "checks.sql.*"),
    "Reports": ("reports.*",),
    "Views": ("views.*", "current"),
}


@dataclass(frozen=True)
class Step:
    group: str
    path: KeyPath
    detail: str


def steps(text: str) -> list[Step]:
    known = {place.partition(".")[0] for places in _GROUPS.values() for place in places}
    found = [(group, path) for group, places in _GROUPS.items() for place in places for path in _paths(text, place)]
    found += [("Settings", (key,)) for key in outline(text).value if key not in known]
    return [Step(group, path, _detail(value_at(text, *path))) for group, path in found if path != ("checks", "sql")]


def _paths(text: str, place: str) -> Iterator[KeyPath]:
    path = tuple(place.removesuffix(".*").split("."))
    value = value_at(text, *path)
    if place.endswith("*") and isinstance(value, dict):
        yield from ((*path, key) for key in value)
    elif value is not None:
        yield path


def _detail(value: Any) -> str:
    if isinstance(value, dict):
        return " · ".join(map(_setting, value, value.values()))
    return ", ".join(map(_detail, value)) if isinstance(value, list) else " ".join(str(value).split())


def _setting(key: str, value: Any) -> str:
    return _detail(value) if key == "type" else key if value == "true" else f"{key} {_detail(value)}"


def as_yaml(value: Any) -> str:
    """A step's value as a text to edit, which `put_yaml` reads."""
    if isinstance(value, dict):
        return "\n".join(f"{inline(key)}:{after_colon(item, 0)}" for key, item in value.items())
    return "" if value is None else inline(value)


def put_yaml(text: str, path: KeyPath, written: str) -> str:
    """An empty text removes the step."""
    try:
        value = value_at("step:\n  " + written.replace("\n", "\n  "), "step")
    except UsageError:
        raise UsageError("That is not valid YAML. Quote a value that holds `: ` or starts with a symbol.") from None
    return splicing.remove(text, path) if value is None else splicing.put(text, path, value)


def put_named(text: str, section: KeyPath, old: str | None, name: str, value: Any) -> str:
    """Add an entry to a section, or change the one called `old`."""
    if not name or not value:
        raise UsageError("Fill in every field.")
    if old is None and value_at(text, *section, name) is not None:
        raise UsageError(f"There is already one called {name!r}. Choose another name.")
    if old is not None and value_at(text, *section, old) is not None:
        text = splicing.rename(text, (*section, old), name)
    return splicing.put(text, (*section, name), value)


def file_stamps(text: str, folder: Path) -> tuple[int, ...]:
    """When each of the files that the steps name was last changed: the transform, the schemas and the lookups."""
    stamps = []
    with suppress(UsageError):
        schemas, lookups = value_at(text, "message", "schema"), value_at(text, "lookups")
        names = [str(value_at(text, "transform")).rpartition(":")[0]]
        names += schemas.values() if isinstance(schemas, dict) else schemas if isinstance(schemas, list) else [schemas]
        names += [value_at(text, "lookups", name, "file") for name in lookups] if isinstance(lookups, dict) else []
        for name in (name for name in names if name and isinstance(name, str)):
            with suppress(OSError, ValueError):
                stamps.append((folder / name).stat().st_mtime_ns)
    return tuple(stamps)
