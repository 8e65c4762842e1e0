"""The paths in a column's `from`.

`a.b` is a field of an object, `a[0]` is an element of a list, and `["a.b"]` is the one field with a dot in its name.
"""

import json
import re
from collections.abc import Iterator

_QUOTED = r'\["(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})*"\]'
_INDEX = r"\[[0-9]{1,9}\]"
_BRACKET = re.compile(f"{_QUOTED}|{_INDEX}")

#: A field's name or an element's index, and the path that is left, if any.
Step = tuple[str | int, str | None]


def exact(name: str) -> str:
    """The path of the field with this name, which never falls back to a nested field."""
    return f"[{json.dumps(name, ensure_ascii=False)}]" if "." in name or _BRACKET.search(name) else name


def has_brackets(path: str) -> bool:
    return bool(_BRACKET.search(path))


def first_steps(path: str) -> Iterator[Step]:
    """Each way to begin following a path, in the order in which they are tried.

    The first is to take the path whole, as one name, since that is how a CSV header spells a nested field.
    """
    yield path, None
    bracket = _BRACKET.search(path)
    head, dot, rest = path.partition(".")
    if dot and not (bracket and bracket.start() < len(head) < bracket.end()):
        yield head, rest
    if bracket and bracket.start() == 0:
        yield json.loads(bracket[0])[0], path[bracket.end() :].removeprefix(".") or None
    elif bracket and bracket.start() < len(head):
        yield path[: bracket.start()], path[bracket.start() :]


def names(path: str) -> list[str]:
    """The names of the nested fields along a path, without its indexes."""
    found: list[str] = []
    rest: str | None = path
    while rest is not None:
        *_, (step, rest) = first_steps(rest)
        if isinstance(step, str):
            found.append(step)
    return found
