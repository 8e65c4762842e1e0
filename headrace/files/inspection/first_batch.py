"""Refusing a file whose columns cannot be read without a guess, before any of it is sent or archived."""

import re

import pyarrow as pa

from headrace import messages
from headrace.decode.opening import Opener
from headrace.decode.screening import screen
from headrace.decode.sizes import Estimator
from headrace.errors import UsageError
from headrace.files import declared_fields
from headrace.files.inspection import header, sample
from headrace.files.inspection.ambiguity import Marks, date_doubt
from headrace.files.inspection.written import written_values
from headrace.spec import Column, Spec
from headrace.spec.columns import NUMBER_TYPES, TIME_TYPES, as_sent
from headrace.spec.files import read_files
from headrace.spec.message import Message

#: This many rows are opened an extra time to be looked at.
OPENED_ROWS = 5_000


def refuse_ambiguous(spec: Spec, batch: pa.Table, name: str) -> None:
    """Given a file's first batch, raise a UsageError that names each value in doubt, its column and the setting."""
    is_opened = bool(spec.message.split or spec.transform)
    if is_opened:
        batch = _records(spec, batch)
    read = {name: each for name, each in as_sent(spec.columns).items() if each.reads_record}
    spec = spec.model_copy(update={"columns": read})
    if not spec.columns:
        return
    objects = screen(Estimator(spec.columns).sample(batch))[0]
    if not is_opened:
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


def _records(spec: Spec, batch: pa.Table) -> pa.Table:
    """What the columns read once a file's rows are split and transformed. A producer may lack the transform's file."""
    of_rows = spec.model_copy(update={"message": Message(split=spec.message.split)})
    try:
        opener = Opener(of_rows, read_files(of_rows), Estimator(spec.columns))
    except UsageError:
        return batch.slice(0, 0)
    rows = batch.slice(0, OPENED_ROWS)
    rest = [pa.repeat("", len(rows)), pa.nulls(len(rows), messages.TIMESTAMP)]
    records = next(opener.open(pa.table([rows["data"], rows["attributes"], *rest], schema=messages.SCHEMA)))
    return records.filter(records["verdict"].is_null())


def _could_be_ambiguous(column: Column) -> bool:
    return column.type in NUMBER_TYPES or (column.type in TIME_TYPES and not column.format)
