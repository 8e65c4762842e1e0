"""Setting, removing and renaming one key of a YAML text, and leaving every other character where it is.

Each edit ends by reading its result, and is refused unless the intended value is all that has changed.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from headrace.editing.outline import Entry, KeyPath, Node, outline, value_at
from headrace.editing.spelling import after_colon, inline
from headrace.errors import UsageError


def put(text: str, path: KeyPath, value: Any, after: str | None = None) -> str:
    """Set a value, made of texts, lists and dicts. A new key goes last, or next to the key named `after`."""
    if value_at(text, *path) == value:
        return text
    parent, depth = _deepest(text, path)
    if depth < len(path) - 1:
        # What lies between is missing, or is an alias, and so is written out whole.
        above = path[: depth + 1]
        return put(text, above, _changed(value_at(text, *above), path[depth + 1 :], lambda _: value))
    entry = parent.entries.get(path[-1])
    if entry and entry.node.entries and type(entry.node.value) is type(value) and value:
        return _put_each(text, path, entry.node.value, value)
    attempts = _replaced(text, parent, entry, value) if entry else _inserted(text, parent, path[-1], value, after)
    return _confirmed(attempts, path, _changed(outline(text).value, path, lambda _: value))


def remove(text: str, path: KeyPath) -> str:
    """Remove a key or an item, and then whatever it leaves empty."""
    siblings = value_at(text, *path[:-1]) or ()
    if path[-1] not in (range(len(siblings)) if isinstance(siblings, list) else siblings):
        return text
    parent, depth = _deepest(text, path)
    if depth < len(path) - 1 or path[-1] not in parent.entries:
        rest = _without(siblings, path[-1])
        return put(text, path[:-1], rest) if rest and depth < len(path) - 1 else _confirmed(iter([]), path, None)
    result = _cut(text, parent, parent.entries[path[-1]])
    while len(path) > 1 and len(value_at(text, *path[:-1])) == 1:
        path = path[:-1]
        parent = _deepest(result, path)[0]
        result = _cut(result, parent, parent.entries[path[-1]])
    intended = _changed(outline(text).value, path[:-1], lambda old: _without(old, path[-1]))
    return _confirmed(iter([result]), path, intended)


def rename(text: str, path: KeyPath, name: str) -> str:
    if name == path[-1]:
        return text
    if name in value_at(text, *path[:-1]):
        raise UsageError(f"There is already one called {name!r}. Choose another name.")
    parent, depth = _deepest(text, path)
    entries = [entry for key, entry in parent.entries.items() if key == path[-1] and depth == len(path) - 1]
    intended = _changed(
        outline(text).value, path[:-1], lambda old: {name if key == path[-1] else key: old[key] for key in old}
    )
    attempts = (text[: entry.start] + inline(name, parent.flow) + text[entry.key_end :] for entry in entries)
    return _confirmed(attempts, path, intended)


def _deepest(text: str, path: KeyPath) -> tuple[Node, int]:
    """The innermost mapping or list above the path's end that is written in place, and how many steps lead to it."""
    node = outline(text)
    for depth, step in enumerate(path[:-1]):
        if step not in node.entries or node.entries[step].node.kind not in ("mapping", "list"):
            return node, depth
        node = node.entries[step].node
    return node, len(path) - 1


def _changed(value: Any, path: KeyPath, change: Callable[[Any], Any]) -> Any:
    """A copy of the value in which `change` has been applied at the path."""
    if not path:
        return change(value)
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        return [*value[:step], _changed(value[step] if step < len(value) else None, rest, change), *value[step + 1 :]]
    mapping = value if isinstance(value, dict) else {}
    return {**mapping, step: _changed(mapping.get(step), rest, change)}


def _without(values: Any, step: Any) -> Any:
    if isinstance(values, list):
        return values[:step] + values[step + 1 :]
    return {key: value for key, value in values.items() if key != step}


def _confirmed(attempts: Iterator[str], path: KeyPath, intended: Any) -> str:
    for attempt in attempts:
        with suppress(UsageError):
            if outline(attempt).value == intended:
                return attempt
    raise UsageError(
        f"{'.'.join(map(str, path))} cannot be changed by itself, as happens when it shares its text with another key "
        "through an anchor. Make this edit in the YAML."
    )


def _put_each(text: str, path: KeyPath, old: Any, new: Any) -> str:
    """Change a mapping or a list entry by entry, so that the entries which stay keep their comments."""
    if isinstance(old, dict):
        for key, value in new.items():
            text = put(text, (*path, key), value)
        for key in (key for key in old if key not in new):
            text = remove(text, (*path, key))
        return text
    while len(old := value_at(text, *path)) > len(new):
        text = remove(text, (*path, next((n for n, item in enumerate(new) if item != old[n]), len(new))))
    for index, item in enumerate(new):
        text = put(text, (*path, index), item)
    return text


def _replaced(text: str, parent: Node, entry: Entry, value: Any) -> Iterator[str]:
    node = entry.node
    one_line = inline(value, parent.flow)
    if parent.kind == "list":
        yield text[: node.start] + one_line + text[node.end :]
        return
    colon = text.find(":", entry.key_end) + 1
    gap = text[colon : node.start]
    gap = gap if gap.isspace() and "\n" not in gap else " "
    spread = "" if parent.flow else after_colon(value, entry.start - _line_start(text, entry.start))
    if "\n" in spread:
        # A comment after the old value stays on the key's line.
        first, _, rest = spread.partition("\n")
        line_end = _line_end(text, node.end)
        yield f"{text[:colon]}{first}{text[node.end : line_end]}\n{rest}{text[line_end:]}"
    yield text[:colon] + gap + one_line + text[node.end :]


def _inserted(text: str, parent: Node, key: str | int, value: Any, after: str | None) -> Iterator[str]:
    last = parent.entries.get(after or "") or next(reversed(parent.entries.values()), None)
    label = f"{inline(key, parent.flow)}:" if isinstance(key, str) else ""
    if parent.flow or last is None:
        at = last.node.end if last else parent.end - 1
        yield text[:at] + (", " if last else "") + f"{label} {inline(value, True)}".lstrip() + text[at:]
        return
    start, at = _line_start(text, last.start), _line_end(text, last.node.end)
    lead = text[start : last.start]
    for written in (after_colon(value, len(lead)), f" {inline(value)}"):
        yield f"{text[:at]}\n{lead}{label + written if label else inline(value)}{text[at:] or chr(10)}"


def _cut(text: str, parent: Node, entry: Entry) -> str:
    start, end = entry.start, entry.node.end
    if not parent.flow:
        return text[: _line_start(text, start)] + text[_line_end(text, end) + 1 :]
    if comma := re.compile(r" *, *").match(text, end):
        return text[:start] + text[comma.end() :]
    return text[:start].removesuffix(", ") + text[end:]


def _line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def _line_end(text: str, at: int) -> int:
    return len(text) if (end := text.find("\n", at)) < 0 else end
