"""Finding the line that each of a spec's mistakes is on. Every message about a spec starts with the key at fault."""

import re
from contextlib import suppress
from dataclasses import dataclass

from headrace.editing.outline import outline
from headrace.errors import UsageError


@dataclass(frozen=True)
class Mistake:
    message: str
    #: The nearest key to the mistake that the text has, such as `columns.fare.type`. Both are None if there is none.
    key: str | None = None
    line: int | None = None


def located(text: str, error: Exception) -> list[Mistake]:
    if found := re.search(r", line (\d+): (not valid YAML.*)", str(error), re.DOTALL):
        return [Mistake(found[2], None, min(int(found[1]), text.rstrip("\n").count("\n") + 1))]
    heading, *listed = str(error).split("\n  ")
    return [_at_its_key(text, message) for message in (listed if heading.startswith("Mend ") else [str(error)])]


def _at_its_key(text: str, message: str) -> Mistake:
    """A key may itself hold dots and colons, so the message is matched against the keys that there are."""
    with suppress(UsageError):
        node, rest, start = outline(text), message, None
        while keys := [key for key in node.entries if rest.startswith((f"{key}.", f"{key}:", f"{key} "))]:
            key = max(keys, key=lambda each: len(str(each)))
            start, node, rest = node.entries[key].start, node.entries[key].node, rest[len(str(key)) + 1 :]
        if start is not None:
            return Mistake(message, message[: len(message) - len(rest) - 1], text.count("\n", 0, start) + 1)
    return Mistake(message)
