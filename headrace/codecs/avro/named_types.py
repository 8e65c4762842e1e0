"""An Avro schema whose named types are defined in the files beside it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from headrace.errors import UsageError

_PRIMITIVES = {"null", "boolean", "int", "long", "float", "double", "bytes", "string"}
_NAMED = ("record", "error", "enum", "fixed")
_FAULTS = (ValueError, RecursionError, TypeError, KeyError, AttributeError)
#: Where a name is defined: how deep in its file, the file's path, and the definition.
_Found = tuple[int, str, dict[str, Any]]


def completed(content: bytes, siblings: Callable[[], Mapping[str, bytes]]) -> tuple[Any, set[str]]:
    """The schema with each missing definition put in where it is first used, and the paths of the files they are from.

    `siblings` gives the files to look in. It is called only if a definition is missing.
    """
    defined: set[str] = set()
    used: set[str] = set()
    index = cache(lambda: _index(siblings()))

    def complete(schema: Any, namespace: str) -> Any:
        if isinstance(schema, list):
            return [complete(branch, namespace) for branch in schema]
        if isinstance(schema, str):
            name = _full_name(schema, namespace)
            if schema in _PRIMITIVES or name in defined:
                return schema
            path, definition = _chosen(name, index().get(name, []))
            used.add(path)
            return complete(definition, "")
        if schema["type"] in _NAMED:
            name = _full_name(schema["name"], schema.get("namespace", namespace))
            if name in defined and used:
                return name  # Two files may each hold a copy of a type that both use.
            defined.add(name)
            namespace = name.rpartition(".")[0]
        elif schema["type"] not in ("array", "map", *_PRIMITIVES):
            return complete(schema["type"], namespace)
        inner = {part: complete(schema[part], namespace) for part in ("items", "values") if part in schema}
        if "fields" in schema:
            inner["fields"] = [field | {"type": complete(field["type"], namespace)} for field in schema["fields"]]
        return schema | inner

    try:
        return complete(json.loads(content), ""), used
    except _FAULTS as error:
        raise not_a_schema(error) from error


def not_a_schema(error: Exception) -> UsageError:
    problem = "it is not JSON" if isinstance(error, json.JSONDecodeError | UnicodeError) else repr(error)[:300]
    return UsageError(f"not an Avro schema: {problem}. Give an .avsc file.")


def _full_name(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name


def _index(files: Mapping[str, bytes]) -> dict[str, list[_Found]]:
    index: dict[str, list[_Found]] = {}
    for path, content in sorted(files.items()):
        with suppress(*_FAULTS):  # A file that is no schema defines nothing.
            for depth, definition in list(_definitions(json.loads(content), "", 0)):
                index.setdefault(definition["name"], []).append((depth, path, definition))
    return index


def _definitions(schema: Any, namespace: str, depth: int) -> Iterator[tuple[int, dict[str, Any]]]:
    if isinstance(schema, list):
        for branch in schema:
            yield from _definitions(branch, namespace, depth)
    elif isinstance(schema, dict):
        if schema["type"] in _NAMED:
            name = _full_name(schema["name"], schema.get("namespace", namespace))
            namespace = name.rpartition(".")[0]
            yield depth, schema | {"name": name, "namespace": namespace}
        parts = [schema.get("items"), schema.get("values"), *(field["type"] for field in schema.get("fields", []))]
        yield from _definitions(parts, namespace, depth + 1)


def _chosen(name: str, found: list[_Found]) -> tuple[str, dict[str, Any]]:
    """A file that is there to define the type goes before one that holds a copy within another type."""
    if not found:
        raise UsageError(
            f"not an Avro schema: it uses the type {name}, which neither it nor an .avsc file beside it defines. "
            "Put that type's file in the same folder."
        )
    (_, path, definition), *others = [each for each in found if each[0] == 0] or found
    for _, other, rival in others:
        if rival != definition:
            raise UsageError(
                f"it uses the type {name}, which {path} and {other} define differently. "
                "Keep each revision's files in a folder of their own."
            )
    return path, definition
