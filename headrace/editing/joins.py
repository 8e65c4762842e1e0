"""Adding or changing a lookup that matches on one column."""

import difflib
import re
from dataclasses import dataclass
from itertools import product
from pathlib import PurePath
from typing import Any

from headrace.editing import splicing
from headrace.editing.outline import value_at
from headrace.errors import UsageError
from headrace.spec.references import is_reserved


@dataclass(frozen=True)
class Join:
    #: Our column, and their field that it matches.
    column: str
    field: str
    #: Their fields that become columns.
    take: list[str]
    #: Whether a row with no match is rejected.
    reject: bool


def likely_match(ours: list[str], theirs: list[str]) -> tuple[str, str]:
    """The column and the field whose names are most alike."""
    pairs = product(ours or [""], theirs[:50] or [""])
    return max(pairs, key=lambda pair: difflib.SequenceMatcher(None, pair[0].lower(), pair[1].lower()).quick_ratio())


def simple_parts(lookup: Any) -> Join | None:
    """None unless the lookup, as the spec has it, matches on one column."""
    match, take = (lookup.get("match"), lookup.get("take") or {}) if isinstance(lookup, dict) else (None, None)
    if not (isinstance(match, dict) and len(match) == 1 and isinstance(take, dict)):
        return None
    [(column, field)] = match.items()
    return Join(column, str(field), list(dict.fromkeys(map(_source, take.values()))), lookup.get("missing") != "keep")


def add(text: str, source: dict[str, str], join: Join) -> str:
    """`source` has the lookup's `file` or its `table`."""
    stem = PurePath(source["file"]).name.partition(".")[0] if "file" in source else source["table"].rpartition(".")[2]
    name = _free(stem, "lookup", list(value_at(text, "lookups") or ()))
    return _put(text, name, source, join)


def change(text: str, name: str, join: Join) -> str:
    """A field that is still taken keeps its column, with that column's name and type."""
    if simple_parts(lookup := value_at(text, "lookups", name)) is None:
        raise UsageError(f"The lookup {name} has been changed meanwhile. Open it again.")
    return _put(text, name, lookup, join)


def _put(text: str, name: str, old: dict[str, Any], join: Join) -> str:
    if not (join.column and join.field):
        raise UsageError("Choose a column, and the field that it matches.")
    used = list(value_at(text, "columns") or ())
    used += [
        each for other in value_at(text, "lookups") or () for each in value_at(text, "lookups", other, "take") or ()
    ]
    take = {column: each for column, each in (old.get("take") or {}).items() if _source(each) in join.take}
    for field in join.take:
        if field not in map(_source, take.values()):
            take[_free(field, name, [*used, *take])] = field
    missing = ("reject" if "missing" in old else None) if join.reject else "keep"
    lookup = old | {"match": {join.column: join.field}, "take": take, "missing": missing}
    return splicing.put(text, ("lookups", name), {key: value for key, value in lookup.items() if value})


def _source(taken: Any) -> str:
    return str(taken.get("from") if isinstance(taken, dict) else taken)


def _free(wanted: str, prefix: str, used: list[str]) -> str:
    """A valid name like the wanted one, which is not among those used."""
    name = "_".join(re.findall(r"[a-z0-9]+", wanted.lower()))
    while not name[:1].isalpha() or name in map(str.lower, used) or is_reserved(name):
        name = f"{prefix}_{name}".rstrip("_")
    return name
