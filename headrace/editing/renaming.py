"""Renaming a column, and every mention of it in the spec."""

import re
from collections.abc import Iterator
from contextlib import suppress

from sqlglot import exp
from sqlglot.dialects.bigquery import BigQuery

from headrace import sql
from headrace.editing import splicing
from headrace.editing.outline import KeyPath, value_at
from headrace.errors import QueryError
from headrace.spec.base import listed

_KEYWORDS = BigQuery.Generator.RESERVED_KEYWORDS
_NAMING: tuple[KeyPath, ...] = (
    ("key",),
    ("time",),
    ("subject",),
    ("keep", "latest"),
    ("current", "by"),
    ("current", "latest"),
)


def in_sql(name: str) -> str:
    """A column's name as SQL, in backticks only if it needs them."""
    with suppress(QueryError):
        if re.fullmatch(r"[A-Za-z_]\w*", name) and name.lower() not in _KEYWORDS and sql.parse(name).key == "column":
            return name
    return f"`{name}`"


def rename_mentions(text: str, old: str, new: str) -> str:
    for path in _NAMING:
        if old in (listed(value := value_at(text, *path)) or []):
            text = splicing.put(text, path, new if value == old else [new if each == old else each for each in value])
    for lookup in value_at(text, "lookups") or {}:
        if value_at(text, "lookups", lookup, "match", old):
            text = splicing.rename(text, ("lookups", lookup, "match", old), new)
    for path in list(_sql_paths(text)):
        if isinstance(written := value_at(text, *path), str) and old.lower() in written.lower():
            text = splicing.put(text, path, renamed_in(written, old, new))
    return text


def _sql_paths(text: str) -> Iterator[KeyPath]:
    yield from (("where",), ("current", "deleted"))
    yield from (("columns", name, "expr") for name in value_at(text, "columns"))
    for section in (("rules",), ("checks", "sql"), ("reports",), ("views",)):
        for name in value_at(text, *section) or {}:
            yield from ((*section, name), (*section, name, "sql"))


def renamed_in(written: str, old: str, new: str) -> str:
    """SQL that has an alias of the same name, or cannot be read, is left for its author. Validating it will say so."""
    try:
        tree = sql.parse(written)
    except QueryError:
        return written
    if any(each.alias.lower() == old.lower() for each in tree.find_all(exp.Alias)):
        return written
    tables = {table.alias_or_name.lower() for table in tree.find_all(exp.Table)}
    paths = (column.parts for column in tree.find_all(exp.Column))
    named = (parts[1] if len(parts) > 1 and parts[0].name.lower() in tables else parts[0] for parts in paths)
    spans = {(part.meta["start"], part.meta["end"]) for part in named if part.name.lower() == old.lower() and part.meta}
    for start, end in sorted(spans, reverse=True):
        written = written[:start] + in_sql(new) + written[end + 1 :]
    return written
