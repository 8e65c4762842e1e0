"""Columns that the first release read wrongly, so that the rows it stored for them have to be built again.

A spelling that is merely accepted now is not a correction: no stored row came from it. The texts of the
corrections are part of a plan's fingerprint, so rewording one makes days pending.
"""

import re
from collections.abc import Iterable, Iterator

from headrace.decode import paths
from headrace.decode.decoder import inputs_of
from headrace.spec import Column, Spec, patterns
from headrace.spec.model import TIME_TYPES

_FALLS_BACK = re.compile(r"\b(COALESCE|IFNULL|IF|CASE)\b", re.IGNORECASE)


def _of_column(column: Column) -> list[str]:
    """The corrections that can change this column's value, or that of a field in it."""
    found = {correction for field in column.fields.values() for correction in _of_column(field)}
    if _only_names_zone(column.format):
        found.add("in this release, %Z in a format sets the time's zone")
    if any(map(paths.has_brackets, column.sources)):
        found.add("in this release, brackets in `from` choose an element or a field")
    if column.type == "JSON" and len(column.sources) > 1:
        found.add("in this release, a blank text in a JSON column does not fall back to the next name")
    return sorted(found)


def of_rows(spec: Spec) -> list[str]:
    """The corrections that can change any of the spec's rows. A lookup's values are fingerprinted as they are read."""
    return sorted({correction for column in spec.columns.values() for correction in _of_column(column)})


def of_identity(spec: Spec, names: Iterable[str]) -> Iterator[str]:
    """The corrections that can change an event's key or day, which these columns decide."""
    for name in names:
        yield from (f"columns.{name}: {correction}" for correction in _of_column(spec.columns[name]))
    # A time that was unreadable let an `expr` fall back to another, and the message was filed under that one's day.
    inputs = [spec.columns[name] for name in inputs_of(spec, spec.time)] if spec.time else []
    falls_back = any(_FALLS_BACK.search(column.expr or "") for column in inputs)
    if falls_back and any(column.type in TIME_TYPES and not column.expr for column in inputs):
        yield f"columns.{spec.time}: this release reads more spellings of the times in its expr"


def _only_names_zone(pattern: str | None) -> bool:
    return patterns.directives(pattern or "") & set("Zz") == {"Z"}
