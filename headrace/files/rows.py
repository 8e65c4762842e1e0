"""Splitting separated text into rows of fields."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from headrace import limits

#: A row's first line number, its text and its fields. The fields are None if a quote is unclosed or misplaced.
Row = tuple[int, str, list[str] | None]


@dataclass(frozen=True)
class Dialect:
    separator: str
    #: Whether unquoted spaces after, and before, a separator are padding and not data.
    spaces_after: bool = False
    spaces_before: bool = False


class Splitter:
    """Splits blocks of whole lines. The csv module cannot say where a bad row ends, so it is given single lines."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        #: The number of the next line.
        self.line = 1
        self._unfinished = ""
        self._offered: list[str] = []
        self._reader = csv.reader(iter(self._offered.pop, None), delimiter=dialect.separator, strict=True)
        self._spaces = " \t".replace(dialect.separator, "")
        space, separator = f"[{self._spaces}]*+", re.escape(dialect.separator)
        quoted = rf'{space if dialect.spaces_after else ""}"((?:[^"]++|"")*+)'
        self._open_field = re.compile(rf"{quoted}\Z")
        self._field = re.compile(rf'(?:{quoted}"{space}|(?!{quoted})([^{separator}\n]*+))({separator}|\r*\n|\r*\Z)')

    @property
    def is_between_rows(self) -> bool:
        return not self._unfinished

    def split(self, block: str, last: bool = False) -> Iterator[Row]:
        """A row whose quote is still open waits for the next block, unless this is the last."""
        text, self._unfinished = self._unfinished + block, ""
        separator, padded = self._dialect.separator, self._dialect.spaces_after or self._dialect.spaces_before
        lines = io.StringIO(text, newline="\n")
        fields: list[str] | None
        for line in lines:
            number = self.line
            if '"' not in line:
                fields = line.rstrip("\r\n").split(separator)
                if padded:
                    fields = self._unpad(fields)
            elif padded or (fields := self._split_quoted(line)) is None:
                start = lines.tell() - len(line)
                fields, end = self._scan(text, start)
                if fields is not None:
                    line = text[start:end]
                    lines.seek(end)
                    self.line += line.count("\n", 0, -1)
                elif not last and len(text) - start <= limits.MESSAGE_BYTES and self._open_field.match(text, end):
                    self._unfinished = text[start:]
                    return
            self.line += 1
            yield number, line, fields

    def _unpad(self, fields: list[str]) -> list[str]:
        trim = str.strip if self._dialect.spaces_before else str.lstrip
        fields[-1] = fields[-1].rstrip(self._spaces)
        return [trim(field, self._spaces) for field in fields]

    def _split_quoted(self, line: str) -> list[str] | None:
        self._offered.append(line)
        try:
            return next(self._reader)
        except (csv.Error, IndexError):
            return None

    def _scan(self, text: str, at: int) -> tuple[list[str] | None, int]:
        """The fields of the row that starts here and its end, or None and the start of the field that is wrong."""
        fields = []
        while found := self._field.match(text, at):
            quoted, _, bare, ending = found.groups()
            at, more = found.end(), ending == self._dialect.separator
            if quoted is not None:
                fields.append(quoted.replace('""', '"'))
            else:
                bare = bare if more else bare.rstrip("\r")
                if self._dialect.spaces_before or (self._dialect.spaces_after and not more):
                    bare = bare.strip(self._spaces)
                fields.append(bare.lstrip(self._spaces) if self._dialect.spaces_after else bare)
            if not more:
                return fields, at
        return None, at
