"""Refusing a file whose columns cannot be read without a guess, before any of it is sent or archived."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from headrace.decode.columns import Reader
from headrace.decode.screening import screen
from headrace.decode.sizes import Estimator
from headrace.errors import UsageError
from headrace.files import declared_fields
from headrace.inspection import header, sample
from headrace.inspection.ambiguity import Marks, date_doubt
from headrace.spec import Column, Spec
from headrace.spec.model import NUMBER_TYPES, TIME_TYPES


def refuse_ambiguous(spec: Spec, batch: pa.Table, name: str) -> None:
    """Given a file's first batch, raise a UsageError that names each value in doubt, its column and the setting."""
    objects = screen(Estimator(spec.columns).sample(batch))[0]
    header.refuse_mismatch(spec, objects, [field.name for field in declared_fields(batch)], name)
    wanted = _as_tokens(spec.columns)
    if not wanted or not objects:
        return
    found = list(_leaves(spec.columns, Reader(tuple(spec.nulls), spec.timezone).read(objects, wanted)[0]))
    # A bare JSON number is never in doubt.
    marks = {
        path: Marks(sample.texts(sample.quoted(tokens)))
        for path, column, tokens in found
        if column.type in NUMBER_TYPES
    }
    commas = any(column.style == "decimal_comma" for column in marks.values())
    problems = []
    for path, column, tokens in found:
        if column.format:
            continue
        doubt = marks[path].doubt(column.type == "INT64", commas) if path in marks else date_doubt(sample.texts(tokens))
        if doubt:
            fix = f"In the spec, give that column {doubt.settings}" if doubt.formats else "Export it as 2024-03-25."
            problems.append(f"{doubt.value[:60]!r} in the column {path} is ambiguous: {doubt.problem}. {fix}")
    if problems:
        raise UsageError(f"Nothing was read from {name}:\n" + "\n".join(f"  {problem}" for problem in problems))


def _as_tokens(columns: Mapping[str, Column]) -> dict[str, Column]:
    """The columns of numbers and times, as JSON columns: those keep each value as it was written."""
    wanted = {}
    for name, column in columns.items():
        if inner := _as_tokens(column.fields):
            wanted[name] = column.model_copy(update={"fields": inner})
        elif not column.expr and (column.type in NUMBER_TYPES or (column.type in TIME_TYPES and not column.format)):
            wanted[name] = column.model_copy(update={"type": "JSON", "format": None})
    return wanted


def _leaves(
    columns: Mapping[str, Column], values: Mapping[str, pa.Array], prefix: str = ""
) -> Iterator[tuple[str, Column, pa.Array]]:
    for name, array in values.items():
        column = columns[name]
        array = array.flatten() if column.repeated else array
        if column.fields:
            children = dict(zip(array.type.names, array.flatten(), strict=True))
            yield from _leaves(column.fields, children, f"{prefix}{name}.")
        else:
            yield prefix + name, column, array
