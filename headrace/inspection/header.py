"""Refusing a table whose header would leave columns null without a word."""

import re

from headrace.decode import fields
from headrace.errors import UsageError
from headrace.inspection import sample
from headrace.spec import Spec


def refuse_mismatch(spec: Spec, objects: list[bytes], name: str) -> None:
    first = [data for data in objects[:100] if data != b"{}"]
    header = _header(first)
    unnamed = [field for field in sample.unnamed_fields(first, spec.columns) if field in header]
    if unnamed == header != [] and len(first) > 1:
        raise UsageError(
            f"{name} has none of the spec's columns: its fields are {', '.join(repr(f[:40]) for f in header[:10])}. "
            "A table needs a header row. If it has one, name its fields with `from` in the spec, "
            "or its separator with --delimiter."
        )
    present = {field.casefold() for field in header}
    alike = {_letters(field): field for field in unnamed}
    for column_name, column in spec.columns.items():
        sources = column.sources or [column_name]
        # Without one of these, each row is rejected, and so can be mended by a replay.
        needed = column.required or column_name in (*spec.key, spec.time)
        if needed or column.expr or present & {source.casefold() for source in sources}:
            continue
        if field := next((alike[key] for key in map(_letters, sources) if key and key in alike), None):
            raise UsageError(
                f"{name} has the field {field!r} but no {sources[0]!r}, so the column {column_name} would be null. "
                f"In the spec, give that column from: {[*sources, field]}"
            )


def _header(objects: list[bytes]) -> list[str]:
    """The names of the fields, if the objects are a table's rows: all alike, and all texts."""
    shapes = sample.shapes(objects)
    if len(shapes) != 1 or not shapes[0]:
        return []
    texts = all(fields.starts(tokens, '"').any() for tokens in fields.pick(objects, shapes[0])[0].values())
    return list(shapes[0]) if texts else []


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
