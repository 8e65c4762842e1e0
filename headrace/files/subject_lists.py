"""The file of values that `erase --from` is given. Its errors name a value by its line, so that none reaches a log."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress

from headrace.errors import UsageError
from headrace.files.paths import open_file
from headrace.spec import Spec

_FILE_BYTES = 100_000_000
_DELIMITERS = ",;\t|"
#: The header is one of this many lines at the top.
_HEADER_LINES = 10
#: A spreadsheet saves a long id like this, without its last digits. What is left may be another person's id.
_SHORTENED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


def read_subjects(spec: Spec, subject: str, path: str) -> Iterator[tuple[str, str]]:
    """A file has a value on each line, or is a table with a column that is named like the subject."""
    names = {name.casefold() for name in (subject, *spec.columns[subject].sources, *spec.columns[subject].attribute)}
    with open_file(path) as stream:
        content = stream.read(_FILE_BYTES + 1)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text or len(content) > _FILE_BYTES or text.lstrip().startswith(("{", "[")):
        raise UsageError(
            f"{path} is not a list of values. Save it as UTF-8 text of up to 100 MB, with one on each line."
        )
    # Files that were joined have a byte-order mark where each began.
    lines = [line.removeprefix("\ufeff") for line in io.StringIO(text, newline="")]
    mark, first, header = _header(lines, names)
    column, *others = [place for place, cell in enumerate(header) if cell.casefold() in names] or [0]
    if others:
        raise UsageError(f"The header of {path} names {subject} twice. Keep one such column. Nothing was erased.")
    for line, cells in _rows(lines, first, mark, path):
        value = "".join(cells[column:][:1])
        if any(cells[len(header) or 1 :]) or (len(header) < 2 and not _is_one_value(lines[line - 1])):
            raise UsageError(
                f"Line {line} of {path} has {'more values than its header' if header else 'several values'}. Give the "
                f"file a header that names {subject} and each other column, or put one value on each line. A value "
                "that has a comma or a semicolon needs double quotes. Nothing was erased."
            )
        if "\n" in value or "\r" in value:
            raise _unclosed(line, path)
        if _SHORTENED.fullmatch(value):
            raise UsageError(
                f"The value on line {line} of {path} has an exponent, so a spreadsheet may have cut its last digits. "
                "Export that column as text. Nothing was erased."
            )
        if value and _is_wrapped(value):
            raise UsageError(
                f"The value on line {line} of {path} has single quotes or an invisible character around it, and would "
                "match no one. Remove those, or if they belong to it, give it as an argument. Nothing was erased."
            )
        if any(cells):
            yield f"The value on line {line} of {path}", value


def _header(lines: list[str], names: set[str]) -> tuple[str, int, list[str]]:
    """The delimiter, line number and cells of the first line that names the subject. A plain list has no cells."""
    for number, line in enumerate(lines[:_HEADER_LINES], 1):
        for mark in _DELIMITERS:
            with suppress(csv.Error):
                cells = [cell.strip() for cell in next(csv.reader([line], delimiter=mark, skipinitialspace=True))]
                if any(cell.casefold() in names for cell in cells):
                    return mark, number, cells
    return ",", 0, []


def _rows(lines: list[str], skipped: int, mark: str, path: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its first line. A quote that is left open would hide the rows below it."""
    reader = csv.reader(map(_trimmed, lines[skipped:]), delimiter=mark, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise _unclosed(line, path) from None


def _trimmed(line: str) -> str:
    """A strict reader would refuse the spaces after a line's last quote."""
    return line.rstrip(" \r\n") + "\n"


def _is_wrapped(value: str) -> bool:
    return value[0] == value[-1] == "'" or any(
        unicodedata.category(end) in ("Cc", "Cf") for end in value[0] + value[-1]
    )


def _is_one_value(line: str) -> bool:
    return line.lstrip().startswith('"') or not any(mark in line.strip() for mark in ";\t")


def _unclosed(line: int, path: str) -> UsageError:
    return UsageError(
        f"Line {line} of {path} has a double quote that does not close with its value, or a value that is far too "
        "long. Mend that line. Nothing was erased."
    )
