"""The edits on a column's menu."""

import json
import re
from collections.abc import Mapping
from typing import Any

from headrace import sql
from headrace.editing import splicing
from headrace.editing.outline import value_at
from headrace.editing.renaming import in_sql, rename_mentions, renamed_in
from headrace.errors import UsageError
from headrace.spec.base import listed

SPLIT_PARTS = 20
_SOURCES = ("from", "attribute", "meta", "envelope")


def settings(text: str, name: str) -> dict[str, Any]:
    """The column's keys, also where it is written as a bare type."""
    written = value_at(text, "columns", name)
    if not isinstance(written, str | dict):
        raise UsageError(f"The spec has no column {name!r} any more.")
    return {"type": written} if isinstance(written, str) else dict(written)


def roles(text: str, name: str) -> list[str]:
    """What is special about a column, in a word each. A column that the spec does not list is a lookup's."""
    try:
        found = [role for role in ("key", "time", "subject") if name in (listed(value_at(text, role)) or ())]
        if value_at(text, "columns", name) is None:
            return ["joined"]
        written = {key: str(value).lower() for key, value in settings(text, name).items()}
    except UsageError:
        return []
    found += ["required"] * (written.get("required") in ("true", "yes", "on", "1"))
    return found + ["unstored"] * (written.get("store") in ("false", "no", "off", "0"))


def change(text: str, name: str, changes: Mapping[str, Any]) -> str:
    """Set these keys of a column, and remove those whose new value is None."""
    wanted = {key: value for key, value in (settings(text, name) | dict(changes)).items() if value is not None}
    if "expr" not in changes and _is_text(settings(text, name)) and not _is_text(wanted):
        source = f"{name}_text"
        if (expression := renamed_in(wanted.get("expr", ""), name, source)) != wanted.get("expr", ""):
            return _with_text_apart(text, name, source, wanted | {"expr": expression})
    return splicing.put(text, ("columns", name), _shortest(wanted))


def _with_text_apart(text: str, name: str, source: str, column: dict[str, Any]) -> str:
    """An `expr` gets the column's own value in the column's type. So one that cleans text needs a column to read."""
    _refuse_taken(text, source)
    origin = {key: column.pop(key) for key in _SOURCES if key in column} or {"from": name}
    if (pattern := column.pop("format", None)) is not None:
        if not (isinstance(pattern, str) and "%" in pattern):
            raise UsageError("A text that has been cleaned can be read with one strptime pattern, and no other format.")
        column["expr"] = f"PARSE_{str(column['type']).upper()}({literal(pattern)}, {column['expr']})"
    text = splicing.rename(text, ("columns", name), source)
    return add(
        splicing.put(text, ("columns", source), {"type": "STRING", **origin, "store": "false"}), name, column, source
    )


def _is_text(column: Mapping[str, Any]) -> bool:
    return str(column.get("type")).upper() == "STRING"


def add(text: str, name: str, column: Mapping[str, Any], after: str | None = None) -> str:
    _refuse_taken(text, name)
    return splicing.put(text, ("columns", name), _shortest(column), after)


def add_computed(text: str, name: str, kind: str, expression: str, after: str | None = None) -> str:
    """It goes further down than `after` if it reads a later column, since an expression sees only those above it."""
    if after:
        above = {after.lower(), *sql.column_names(expression)}
        after = next((each for each in reversed(value_at(text, "columns")) if each.lower() in above), None)
    return add(text, name, {"type": kind, "expr": expression}, after)


def remove(text: str, name: str) -> str:
    if len(value_at(text, "columns")) == 1:
        raise UsageError("A spec needs at least one column. Add another first.")
    return splicing.remove(text, ("columns", name))


def rename(text: str, old: str, new: str) -> str:
    """The column goes on reading the field that it read."""
    if new == old:
        return text
    _refuse_taken(text, new, old)
    column = settings(text, old)
    renamed = rename_mentions(splicing.rename(text, ("columns", old), new), old, new)
    reads_field = settings(renamed, new).get("expr") != column.get("expr") or not column.get("expr")
    if reads_field and not any(map(column.get, _SOURCES)):
        return change(renamed, new, {"from": old})
    return change(renamed, new, {"from": None}) if column.get("from") == new else renamed


def clean(text: str, name: str, function: str, *texts: str) -> str:
    """Apply a function such as TRIM to the column's value, with these texts as its further arguments."""
    return change(text, name, {"expr": f"{function}({', '.join([_value(text, name), *map(literal, texts)])})"})


def hash_values(text: str, name: str) -> str:
    """The column becomes a STRING, so what is hashed is the value's text as it was sent."""
    column, value = settings(text, name), _value(text, name)
    if column.get("expr") and not _is_text(column):
        value = f"CAST({value} AS STRING)"
    return change(text, name, {"type": "STRING", "format": None, "scale": None, "expr": f"TO_HEX(SHA256({value}))"})


def split(text: str, name: str, separator: str, parts: int) -> str:
    if not separator or not 1 <= parts <= SPLIT_PARTS:
        raise UsageError(f"Give a separator, and from 1 to {SPLIT_PARTS} parts.")
    for part in range(parts, 0, -1):
        expression = f"SPLIT({in_sql(name)}, {literal(separator)})[SAFE_OFFSET({part - 1})]"
        text = add(text, f"{name}_{part}", {"type": "STRING", "expr": expression}, name)
    return text


def extract(text: str, name: str, pattern: str, new: str, kind: str) -> str:
    return add(text, new, {"type": kind, "expr": f"REGEXP_EXTRACT({in_sql(name)}, {literal(pattern)})"}, name)


def add_null(text: str, spelling: str) -> str:
    """Have this text mean null in every column."""
    known = listed(value_at(text, "nulls")) or []
    return text if spelling in known else splicing.put(text, ("nulls",), [*known, spelling], "name")


def toggle_role(text: str, name: str, role: str) -> str:
    """Make the column the spec's `time` or `subject`, or part of its `key`; or undo that."""
    now = listed(value_at(text, role)) or []
    if name in now:
        return splicing.remove(text, (role, now.index(name)) if len(now) > 1 else (role,))
    if role == "key":
        return splicing.put(text, (role,), [name] if now == ["all"] else [*now, name], "name")
    return splicing.put(text, (role,), name, "name")


def toggle_required(text: str, name: str) -> str:
    return change(text, name, {"required": None if "required" in roles(text, name) else "true"})


def literal(text: str) -> str:
    """A text as GoogleSQL."""
    if text.isprintable() and "'" not in text and not text.endswith("\\"):
        return f"r'{text}'" if "\\" in text else f"'{text}'"
    return json.dumps(text, ensure_ascii=False)


def _value(text: str, name: str) -> str:
    """The column's value as it stands, as SQL that can go inside a call."""
    written = str(settings(text, name).get("expr") or in_sql(name)).strip()
    return f"{written}\n" if re.search(r"(--|#)[^\n'\"]*\Z", written) else written


def _shortest(column: Mapping[str, Any]) -> Any:
    return column["type"] if list(column) == ["type"] else dict(column)


def _refuse_taken(text: str, name: str, own: str | None = None) -> None:
    if not name:
        raise UsageError("Give the column a name.")
    if any(other.lower() == name.lower() and other != own for other in value_at(text, "columns") or {}):
        raise UsageError(f"There is already a column {name!r}. Choose another name.")
