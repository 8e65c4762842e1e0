"""Excel workbooks. A sheet is turned into CSV text, so that it is read just as a CSV file saved from it is."""

import csv
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from typing import IO, Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError

from headrace import limits
from headrace.errors import UsageError
from headrace.files import blocks

ZIP_START = b"PK\x03\x04"
_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ElementTree.ParseError, NotImplementedError)
_VALUE = re.compile(rb"<(?:\w+:)?(?:v>[^<]|is>|f[ >])")
_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>]*? s="(\d+)"')
#: A program that writes a formula may leave its result for Excel to work out.
_NO_RESULT = re.compile(rb'<c r="(\w+)"(?![^>]* t="str")[^>]*><f[ >][^<]*</f>(?:<v ?/>|<v></v>)?</c>')
#: A number format such as 00000 or 000-0000, which shows an id with its leading zeros.
_PADDING = re.compile(r"0[0 -]*0")


def is_workbook(stream: IO[bytes]) -> bool:
    stream.seek(0)
    return stream.read(len(ZIP_START)) == ZIP_START


class Workbook:
    """calamine reads the values. It does not give number formats or sizes, so those come from the zip's own parts."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name = stream, name
        with self._reading():
            self._zip = zipfile.ZipFile(stream)
            if "xl/workbook.xml" not in self._zip.namelist():
                raise UsageError(
                    f"{name} is a zip archive, or a spreadsheet that is not .xlsx. Save the sheet as CSV, or unzip it."
                )
            if sum(part.file_size for part in self._zip.infolist()) > limits.WORKBOOK_BYTES:
                raise UsageError(
                    f"{name} is over the limit of {limits.WORKBOOK_BYTES:,} bytes once opened. Save the sheet as CSV."
                )
            links = {each.get("Id"): each.get("Target", "") for each in self._xml("xl/_rels/workbook.xml.rels")}
            sheets = self._xml("xl/workbook.xml").findall("{*}sheets/{*}sheet")
            #: The path of each sheet within the zip.
            self._parts = {
                sheet.attrib["name"]: posixpath.join("/xl", links[value]).lstrip("/")
                for sheet in sheets
                for key, value in sheet.items()
                if key.endswith("}id")
            }
            self._hidden = {sheet.get("name") for sheet in sheets if sheet.get("state", "visible") != "visible"}

    def with_data(self) -> list[str]:
        with self._reading():
            return [sheet for sheet in self._parts if any(map(_VALUE.search, self._pieces(sheet)))]

    def chosen(self, wanted: str | None) -> str | None:
        """The sheet of that name, or else the only one with data. None if the workbook is empty."""
        if wanted is not None:
            if found := [sheet for sheet in self._parts if sheet.strip().casefold() == wanted.strip().casefold()]:
                return wanted if wanted in found else found[0]
            raise UsageError(
                f"{self._name} has no sheet {wanted!r}. Give --sheet one of: {_listed(list(self._parts))}."
            )
        filled = self.with_data()
        filled = [sheet for sheet in filled if sheet not in self._hidden] or filled
        if len(filled) > 1:
            raise UsageError(
                f"{self._name} has data in several sheets. Give --sheet, or a lookup's `sheet`: {_listed(filled)}."
            )
        return filled[0] if filled else None

    def refuse_missing_results(self, sheet: str) -> None:
        with self._reading():
            for found in filter(None, (_NO_RESULT.search(each) for each in self._pieces(sheet) if b"</f>" in each)):
                raise UsageError(
                    f"{self._name}: the formula in cell {found[1].decode()} has no saved result. "
                    "Open the workbook in a spreadsheet program, and save it."
                )

    def as_csv(self, sheet: str, first_row: int = 1) -> Iterator[bytes]:
        """The rows above `first_row` become empty lines."""
        with self._reading():
            padded = self._padded_cells(sheet)
            self._stream.seek(0)
            cells = CalamineWorkbook.from_filelike(self._stream).get_sheet_by_name(sheet, load_merged_cells=False)
        text = io.StringIO()
        write, left = csv.writer(text).writerow, cells.start[1] if cells.start else 0
        rows: Iterable[list[Any]] = cells.iter_rows(preserve_errors=True) if cells.start else []
        for number, row in enumerate(rows, 1):
            texts = [""] * left + [value if type(value) is str else _text(value) for value in row]
            for column, pattern in padded.get(number, ()):
                if left <= column < len(texts) and type(row[column - left]) is float and texts[column].isdigit():
                    texts[column] = _padded(texts[column], pattern)
            write(texts if number >= first_row else [])
            if text.tell() >= blocks.SIZE:
                yield text.getvalue().encode()
                text.seek(text.truncate(0))
        yield text.getvalue().encode()

    def _padded_cells(self, sheet: str) -> dict[int, list[tuple[int, str]]]:
        """For each row, the columns whose number format has leading zeros, each with that format."""
        if "xl/styles.xml" not in self._zip.namelist():
            return {}
        styles = self._xml("xl/styles.xml")
        codes = {
            each.get("numFmtId"): re.sub(r'[\\"]', "", each.get("formatCode", ""))
            for each in styles.iterfind("{*}numFmts/*")
        }
        used = (codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/*"))
        patterns = {b"%d" % index: code for index, code in enumerate(used) if _PADDING.fullmatch(code)}
        found: dict[int, list[tuple[int, str]]] = {}
        for piece in self._pieces(sheet) if patterns else ():
            for letters, row, style in _CELL.findall(piece):
                if style in patterns:
                    column = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
                    found.setdefault(int(row), []).append((column - 1, patterns[style]))
        return found

    def _xml(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._zip.read(part))

    def _pieces(self, sheet: str) -> Iterator[bytes]:
        """A sheet's XML, in pieces that end where a row does."""
        rest = b""
        with self._zip.open(self._parts[sheet]) as part:
            while block := part.read(blocks.SIZE):
                piece, _, rest = (rest + block).rpartition(b"row>")
                yield piece

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (CalamineError, *_FAULTS) as error:
            if "limit exceeded" in str(error):
                raise UsageError(f"{self._name} is too large: {error}. Save the sheet as CSV.") from error
            raise blocks.damaged(self._name, "an .xlsx workbook", error) from error


def _listed(sheets: list[str]) -> str:
    return ", ".join(map(repr, sheets[:50]))


def _text(value: Any) -> str:
    """A number has the 15 digits that Excel keeps, so a sum that shows as 0.3 is not 0.30000000000000004."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        if value.is_integer() and abs(value) <= 2**53:
            return str(int(value))
        return f"{Decimal(text):f}" if "e" in (text := f"{value:.15g}") else text
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return value.value if isinstance(value, CellError) else str(value)


def _padded(digits: str, pattern: str) -> str:
    spare, digits = digits[: -pattern.count("0")], digits[-pattern.count("0") :]
    return spare + pattern.replace("0", "{}").format(*digits.zfill(pattern.count("0")))
