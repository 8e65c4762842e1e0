"""The values that `erase` is given. Its errors name a value by its place, so that none reaches a log."""

import csv
import io
from collections.abc import Iterable, Iterator

import pyarrow as pa

from headrace import files, limits
from headrace.decode.values import read_texts
from headrace.errors import UsageError
from headrace.spec import Column, Spec

_FILE_BYTES = 100_000_000


def read(spec: Spec, given: Iterable[str | int], path: str | None) -> list[str]:
    """Each distinct value, spelled as the subject's column has it."""
    if spec.subject is None:
        raise UsageError(
            "The spec has no `subject`. Name the column that identifies a person, as in `subject: user_id`."
        )
    places = {f"Value {number}": value for number, value in enumerate(given, 1)}
    places |= dict(_from_file(spec, spec.subject, path)) if path else {}
    if not places:
        raise UsageError(
            f"{path} has no values." if path else "Give the values to erase, or a file of them with --from."
        )
    if len(places) > limits.ERASED_SUBJECTS:
        raise UsageError(f"That is over the limit of {limits.ERASED_SUBJECTS:,} subjects. Erase them in several runs.")
    for place, value in places.items():
        if problem := _problem(spec, value):
            raise UsageError(f"{place} {problem}. Nothing was erased.")
    kind = spec.columns[spec.subject].type
    typed, problems = read_texts(pa.array(map(str, places.values()), pa.string()), Column(type=kind), spec.timezone)
    for rows, problem in (each for each in problems if len(each[0])):
        place = list(places)[rows[0]]
        raise UsageError(f"{place} cannot be an {kind}, as {spec.subject} is: {problem}. Nothing was erased.")
    return typed.unique().cast(pa.string()).to_pylist()


def _problem(spec: Spec, value: object) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | int):
        return f"is a {type(value).__name__}; give text or a whole number"
    if not (text := str(value)).strip() or text.strip() in spec.nulls:
        return "is empty, or one of the spec's `nulls`, and so names no one"
    if text.encode(errors="replace").decode() != text:
        return "is not valid UTF-8"
    return f"is over {limits.SUBJECT_BYTES:,} bytes long" if len(text.encode()) > limits.SUBJECT_BYTES else None


def _from_file(spec: Spec, subject: str, path: str) -> Iterator[tuple[str, str]]:
    """A file has a value on each line, or is a table with a column that is named like the subject."""
    names = {name.casefold() for name in (subject, *spec.columns[subject].sources, *spec.columns[subject].attribute)}
    with files.open_file(path) as stream:
        content = stream.read(_FILE_BYTES + 1)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text or len(content) > _FILE_BYTES or text.lstrip().startswith(("{", "[")):
        raise UsageError(
            f"{path} is not a list of values. Save it as UTF-8 text of up to 100 MB, with one on each line."
        )
    # The header is the first line to name the subject, with one of these between its names.
    tables = {mark: list(csv.reader(io.StringIO(text, newline=""), delimiter=mark)) for mark in ",;\t|"}
    rows, first, column = tables[","], 0, None
    for table, line in ((table, line) for line in range(10) for table in tables.values() if line < len(table)):
        if named := [place for place, cell in enumerate(table[line]) if cell.strip().casefold() in names]:
            rows, first, column = table, line + 1, named[0]
            break
    for line, row in enumerate(rows[first:], first + 1):
        cells = [cell.strip() for cell in row]
        if column is None and (any(cells[1:]) or any(mark in cell for cell in cells for mark in ";\t")):
            raise UsageError(
                f"Line {line} of {path} has several values. Give it a header that names {subject}, or put one value on "
                "each line, in double quotes if it has a comma."
            )
        if any(cells):
            yield f"The value on line {line} of {path}", "".join(cells[column or 0 :][:1])
