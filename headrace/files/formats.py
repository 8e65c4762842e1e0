"""Telling a file's format from its first bytes and its name, and handing it to the right reader."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from pathlib import PurePosixPath
from typing import BinaryIO

import pyarrow as pa

from headrace.errors import UsageError
from headrace.files import avro, blocks, columnar, compression, delimited, documents, lines, stored_messages
from headrace.files.partitions import Partition, with_partition
from headrace.files.workbook import ZIP_START, Workbook

#: The values of --format, and the endings of the names of such files.
SUFFIXES = {
    "csv": (".csv", ".psv"),
    "tsv": (".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json", ".geojson"),
    "parquet": (".parquet", ".pq"),
    "avro": (".avro",),
    "orc": (".orc",),
    "xlsx": (".xlsx", ".xlsm"),
}
_BINARY_READERS = {"parquet": columnar.read_parquet, "avro": avro.read, "orc": columnar.read_orc}
#: A header such as `ORCID,name` starts as an ORC file does, but has no NUL.
_BINARY_SIGNATURES = {"Parquet": rb"PAR1\x15", "Avro": rb"Obj\x01", "ORC": rb"(?s)ORC.{0,1024}\x00", "xlsx": ZIP_START}
#: How files start that no encoding makes readable, and what to tell the user.
_OTHER_FILES = {
    rb"\xd0\xcf\x11\xe0": "an Excel workbook in the old format, or with a password. Save it as .xlsx, with none",
    rb"%PDF-": "a PDF document. Export the data as CSV",
    rb"(?s).{257}ustar(\x0000|  \x00)": "a tar archive. Unpack it, and name the folder",
    rb"(?s)ARROW1\x00|FEA1.{0,1024}\x00|\xff{4}..\x00\x00": "a Feather or Arrow file. Save it as Parquet",
    rb"SQLite format 3\x00": "a SQLite database. Export the table as CSV",
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|\xff\x06\x00\x00sNaPpY|\x1f\x9d": (
        "compressed, but not with gzip, zstd, bzip2 or xz. Decompress it first"
    ),
}
#: The same for what is found once the encoding has been applied.
_OTHER_TEXT = {
    rb"(?i)\s*<(\?xml|!doctype|html)": "XML or a web page. Export the data as CSV or JSON",
    rb"(\xff\xfe|\xfe\xff|\x00?[ -~]\x00[ -~])[^\n]{0,512}\x00": (
        "not text in the expected encoding. If it is UTF-16, pass --encoding utf-16"
    ),
    rb"[^\n]{0,512}\x00": "not text, and in no format that is known. Export the data again",
}


@dataclass(frozen=True)
class ReadOptions:
    records: str | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    #: One of `SUFFIXES`. With None, the format is told from the file.
    format: str | None = None
    #: The line of a table's header, or 0 if it has no header. With None, the header is searched for.
    header_row: int | None = None
    #: The sheet of a workbook. With None, it is the only one that has data.
    sheet: str | None = None
    #: Whether each row is a stored Pub/Sub message. The batches then have its id and publish time too.
    messages: bool = False

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in SUFFIXES:
            raise UsageError(f"--format takes one of {', '.join(SUFFIXES)}; got {self.format!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise UsageError(f"--header-row takes a line number, or 0 for no header; got {self.header_row}.")
        if self.records is not None and self.format not in (None, "json"):
            raise UsageError(f"--records finds a list in a JSON document, so it cannot go with --format {self.format}.")


def uncompressed_name(name: str) -> PurePosixPath:
    """The name in lower case, without an ending such as `.gz`."""
    path = PurePosixPath(name.lower())
    return path.with_suffix("") if path.suffix in compression.SUFFIXES else path


def format_named(name: str) -> str | None:
    """The format that the ending of a file's name stands for."""
    suffix = uncompressed_name(name).suffix
    return next((kind for kind, suffixes in SUFFIXES.items() if suffix in suffixes), None)


def read(
    stream: BinaryIO, name: str, options: ReadOptions = ReadOptions(), partition: Partition | None = None
) -> Iterator[pa.Table]:
    """The file's events in order, as batches with the columns `data` and `attributes`.

    Raises UsageError for a file that cannot be read, possibly after some batches.
    """
    label = "standard input" if name == "-" else name
    try:
        batches = _read(stream, label, options)
        if options.messages:
            yield from stored_messages.read(batches, label)
        else:
            yield from with_partition(batches, partition) if partition else batches
    except OSError as error:
        raise UsageError(f"Cannot read {label}: {error.strerror or error}. Check the file and try again.") from error


def _read(stream: BinaryIO, name: str, options: ReadOptions) -> Iterator[pa.Table]:
    start, content = _peek(blocks.read(stream))
    if codec := compression.codec_of(start):
        start, content = _peek(compression.decompress(content, codec, name))
        if inner := _binary_format(start) or compression.codec_of(start):
            raise UsageError(f"{name} is {inner}, compressed with {codec}. Decompress it first.")
    _refuse(_OTHER_FILES, start, name)
    found = _binary_format(start)
    if found and options.format not in (None, found.lower()):
        raise UsageError(f"{name} is {found}, not {options.format}. Leave out --format.")
    kind = found.lower() if found else options.format or format_named(name)
    if options.sheet is not None and kind != "xlsx":
        raise UsageError(f"{name} is not a workbook, so it has no sheets. Leave out --sheet, or a lookup's `sheet`.")
    reader = partial(_read_workbook, options=options) if kind == "xlsx" else _BINARY_READERS.get(kind or "")
    if not (reader and start):
        yield from _read_text(blocks.as_utf8(content, options.encoding, name), name, options)
    elif stream.seekable():
        yield from reader(stream, name)
    else:
        with tempfile.TemporaryFile() as copy:  # These readers need to seek, which a pipe cannot.
            copy.writelines(content)
            yield from reader(copy, name)


def _read_workbook(stream: BinaryIO, name: str, options: ReadOptions) -> Iterator[pa.Table]:
    book = Workbook(stream, name)
    if (sheet := book.chosen(options.sheet)) is not None:
        book.refuse_missing_results(sheet)
        yield from delimited.read(book.as_csv(sheet, options.header_row or 1), name, ",", options.header_row)


def _peek(content: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    return blocks.peek(content, lambda seen: len(seen) >= 512 or b"\n" in seen)


def _binary_format(start: bytes) -> str | None:
    return next((kind for kind, signature in _BINARY_SIGNATURES.items() if re.match(signature, start)), None)


def _refuse(others: dict[bytes, str], start: bytes, name: str) -> None:
    for signature, advice in others.items():
        if re.match(signature, start):
            raise UsageError(
                f"{name} is {advice}. Headrace reads CSV, TSV, JSON Lines, JSON, .xlsx, Parquet, Avro and ORC."
            )


def _read_text(content: Iterator[bytes], name: str, options: ReadOptions) -> Iterator[pa.Table]:
    start, content = blocks.peek(content, _shows_format)
    start = start.removeprefix(blocks.BOM)
    _refuse(_OTHER_TEXT, start, name)
    content = chain([next(content).removeprefix(blocks.BOM)], content)
    kind = options.format or _text_format(start, format_named(name), options.records)
    if kind == "jsonl":
        return lines.read(content, name)
    if kind == "json":
        return documents.read(content, name, options.records)
    delimiter = "tab" if kind == "tsv" and options.delimiter is None else options.delimiter
    return delimited.read(content, name, delimiter, options.header_row)


def _text_format(start: bytes, named: str | None, records: str | None) -> str:
    """Any table is `csv` here, since its separator is found later."""
    first = _first_lines(start)
    objects = list(map(documents.is_object, first))
    # One document cannot hold two objects with no comma between them.
    by_line = any(map(all, pairwise(objects))) or 2 * sum(objects) >= len(first) > 1
    opens_json = re.match(rb'\s*(\{\s*["}]|\[\s*[{\]])', start)
    opens_brace = named not in ("csv", "tsv") and re.match(rb"\s*\{", start)
    if not (by_line or opens_json or opens_brace or named in ("jsonl", "json")):
        return "csv"
    return "jsonl" if records is None and (by_line or _is_lines(first, named)) else "json"


def _is_lines(first: list[bytes], named: str | None) -> bool:
    """Whether JSON with few good lines is JSON Lines all the same, and not one document."""
    if named == "jsonl":
        return not (
            first and (first[0] in (b"{", b"[") or (first[0][:2] == b"[{" and not documents.is_object(first[-1])))
        )
    return len(first) == 1 and documents.is_event(first[0])


def _first_lines(start: bytes) -> list[bytes]:
    return [found[0].strip() for found, _ in zip(re.finditer(rb"\S[^\r\n]*", start), range(20), strict=False)]


def _shows_format(start: bytes) -> bool:
    """A pipe is not kept waiting for more than two lines, or one that is plainly an event."""
    if len(start) >= blocks.SIZE:
        return True
    first = _first_lines(start[: start.rfind(b"\n") + 1].removeprefix(blocks.BOM))
    return len(first) > 1 or any(map(documents.is_event, first))
