"""Refusing a table whose header would silently leave columns null."""

import re

from headrace.decode import fields, paths
from headrace.decode.unnamed import count as count_unnamed
from headrace.errors import UsageError
from headrace.files import stored_messages
from headrace.files.inspection import sample
from headrace.spec import Spec


def refuse_mismatch(spec: Spec, objects: list[bytes], declared: list[str], name: str) -> None:
    """`declared` holds the names in the file's header or schema. A JSON file has none."""
    first = [data for data in objects[:100] if data != b"{}"]
    header = declared or _names_of_rows(first)
    unnamed = [field for field in count_unnamed(first, spec.columns) if field in header]
    if header and set(unnamed) == set(header) and (declared or len(first) > 1):
        if {*stored_messages.FIELDS} <= {*header}:
            raise UsageError(f"{name} holds stored Pub/Sub messages, and not events. Add --messages to load or check.")
        # What was taken for a header may be a row, with a value that the spec keeps out of sight.
        listed = "" if spec.unstored else f": its fields are {', '.join(repr(field[:40]) for field in header[:10])}"
        raise UsageError(
            f"{name} has none of the spec's columns{listed}. "
            "Name them with `from` in the spec. If a table has no header, pass --header-row 0, and its fields are "
            "column_1, column_2 and so on. If it was misread, pass --delimiter or --header-row."
        )
    present = {field.casefold() for field in sample.field_names(first)}
    alike = {_letters(field): field for field in unnamed}
    for column_name, column in spec.columns.items():
        sources = column.sources or [column_name]
        # Without one of these, each row is rejected, and so can be mended by a replay.
        needed = column.required or column_name in (*spec.key, spec.time)
        heads = {str(head).casefold() for source in sources for head, _ in paths.first_steps(source)}
        if needed or column.expr or present & heads:
            continue
        if field := next((alike[key] for key in map(_letters, sources) if key and key in alike), None):
            raise UsageError(
                f"{name} has the field {field!r} but no {sources[0]!r}, so the column {column_name} would be null. "
                f"In the spec, give that column from: {[*sources, field]}"
            )


def _names_of_rows(objects: list[bytes]) -> list[str]:
    """The names of the fields, if these JSON objects are like a table's rows: all alike, and all texts."""
    shapes = sample.shapes(objects)
    if len(shapes) != 1 or not shapes[0]:
        return []
    tokens = sample.members(objects, shapes[0])
    return list(shapes[0]) if all(fields.starts(values, '"').any() for values in tokens.values()) else []


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
