"""Refusing a file whose columns cannot be read without a guess, before any of it is sent or archived."""

import re

import pyarrow as pa

from headrace.decode.screening import screen
from headrace.decode.sizes import Estimator
from headrace.errors import UsageError
from headrace.files import declared_fields
from headrace.inspection import header, sample
from headrace.inspection.ambiguity import Marks, date_doubt
from headrace.inspection.written import written_values
from headrace.spec import Column, Spec
from headrace.spec.model import NUMBER_TYPES, TIME_TYPES


def refuse_ambiguous(spec: Spec, batch: pa.Table, name: str) -> None:
    """Given a file's first batch, raise a UsageError that names each value in doubt, its column and the setting."""
    if spec.message.split or spec.transform:
        return  # The columns do not read the file's rows as they stand. A value in doubt is then rejected by itself.
    spec = spec.model_copy(update={"columns": {name: each for name, each in spec.columns.items() if each.reads_record}})
    if not spec.columns:
        return
    objects = screen(Estimator(spec.columns).sample(batch))[0]
    header.refuse_mismatch(spec, objects, [field.name for field in declared_fields(batch)], name)
    found = list(written_values(spec, objects, _could_be_ambiguous))
    # A bare JSON number is never in doubt.
    marks = {
        path: Marks(sample.texts(sample.quoted(tokens)))
        for path, column, tokens, _ in found
        if column.type in NUMBER_TYPES
    }
    commas = any(column.style == "decimal_comma" for column in marks.values())
    problems = []
    for path, column, tokens, _ in found:
        if column.format:
            continue
        doubt = marks[path].doubt(column.type == "INT64", commas) if path in marks else date_doubt(sample.texts(tokens))
        if doubt:
            fix = f"In the spec, give that column {doubt.settings}" if doubt.formats else "Export it as 2024-03-25."
            found_out = f"{doubt.value[:60]!r} in the column {path} is ambiguous: {doubt.problem}."
            is_stored = re.split(r"[.\[]", path)[0] not in spec.unstored
            problems.append(f"{found_out} {fix}" if is_stored else f"The column {path} is ambiguous. {fix}")
    if problems:
        raise UsageError(f"Nothing was read from {name}:\n" + "\n".join(f"  {problem}" for problem in problems))


def _could_be_ambiguous(column: Column) -> bool:
    return column.type in NUMBER_TYPES or (column.type in TIME_TYPES and not column.format)
