"""Where each key and value of a YAML text is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

import yaml

from headrace import limits
from headrace.errors import UsageError
from headrace.spec.reading import SPEC_VALUES

#: The keys, and the indexes in lists, that lead to a value.
KeyPath = tuple[str | int, ...]

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")


@dataclass
class Node:
    kind: Literal["scalar", "alias", "mapping", "list"]
    start: int
    end: int
    #: A text, None, a list or a dict, as the spec's reader gives it.
    value: Any
    #: Whether it is written in brackets or braces.
    flow: bool = False
    entries: dict[str | int, "Entry"] = field(default_factory=dict)
    #: How many values it stands for, once its aliases are followed.
    size: int = 1


@dataclass(frozen=True)
class Entry:
    #: Where the key is. For an item of a list, both are where the item starts.
    start: int
    key_end: int
    node: Node


@lru_cache(maxsize=4)
def outline(text: str) -> Node:
    """The result is shared between callers, so none of them may change it."""
    try:
        root = _Builder(text).document()
    except yaml.YAMLError as error:
        raise UsageError("The spec is not valid YAML. Mend its text first.") from error
    if root.kind != "mapping":
        raise UsageError("The spec has no keys yet. Give it a `name` and `columns` first.")
    return root


def value_at(text: str, *path: str | int) -> Any:
    """None if there is none."""
    value: Any = outline(text).value
    for step in path:
        try:
            value = None if isinstance(value, str) else value[step]
        except (LookupError, TypeError):
            return None
    return value


class _Builder:
    def __init__(self, text: str) -> None:
        self._text, self._events = text, iter(yaml.parse(text, _PARSER))
        self._lines = [0, *(found.end() for found in _LINE_BREAK.finditer(text)), len(text)]
        self._anchored: dict[str, Node] = {}

    def document(self) -> Node:
        roots = [self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]
        if len(roots) > 1:
            raise yaml.YAMLError("more than one document")
        return roots[0] if roots else Node("scalar", 0, 0, None)

    def _offset(self, mark: Any) -> int:
        return self._lines[mark.line] + mark.column

    def _node(self, event: Any, depth: int) -> Node:
        start, end = self._offset(event.start_mark), self._offset(event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchored:
                raise yaml.YAMLError("an alias with no anchor")
            return Node("alias", start, end, self._anchored[event.anchor].value, size=self._anchored[event.anchor].size)
        if isinstance(event, yaml.ScalarEvent):
            # The blank lines after a block of text are not part of it.
            node = Node("scalar", start, start + len(self._text[start:end].rstrip("\r\n ")), event.value)
        else:
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            node = Node("mapping" if is_mapping else "list", start, end, None, bool(event.flow_style))
            self._fill(node, depth + 1)
        if event.anchor:
            self._anchored[event.anchor] = node
        return node

    def _fill(self, node: Node, depth: int) -> None:
        if depth > limits.SPEC_DEPTH:
            raise yaml.YAMLError("nested too deeply")
        children = self._children(node, depth)
        for child in children:
            if node.kind == "list":
                node.entries[len(node.entries)] = Entry(child.start, child.start, child)
            elif isinstance(child.value, str) and child.value not in node.entries:
                node.entries[child.value] = Entry(child.start, child.end, next(children))
            else:
                raise yaml.YAMLError("a key is repeated, or is not plain")
        node.size += sum(entry.node.size for entry in node.entries.values())
        if node.size > SPEC_VALUES:
            raise yaml.YAMLError("too many values")
        if node.kind == "list":
            node.value = [entry.node.value for entry in node.entries.values()]
        else:
            own = {key: None if self._is_blank(each.node) else each.node.value for key, each in node.entries.items()}
            merged: Any = own.pop("<<") if isinstance(own.get("<<"), dict) else {}
            node.value = merged | own

    def _children(self, node: Node, depth: int) -> Iterator[Node]:
        """This also finds the node's end, which for a block is the end of its last value."""
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            child = self._node(event, depth)
            node.end = child.end
            yield child
        if node.flow:
            node.end = self._offset(event.end_mark)

    def _is_blank(self, node: Node) -> bool:
        return self._text[node.start : node.end] in ("", "~", "null") if node.kind == "scalar" else False
