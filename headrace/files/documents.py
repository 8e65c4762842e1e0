"""JSON documents: a list of events, one event, several in a row, or a list at the path that --records names."""

import shlex
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import pyarrow as pa

from headrace import limits
from headrace.codecs import lenient
from headrace.errors import UsageError
from headrace.files import batching, blocks
from headrace.files.scanner import Oversize, Scanner

#: This value of --records means the document itself, whatever lists it holds.
WHOLE = "."
_any_value = lenient.decoder(msgspec.Raw)


def read(content: Iterator[bytes], name: str, records: str | None) -> Iterator[pa.Table]:
    scanner = Scanner(blocks.as_text(content, name), name)
    return batching.from_rows(map(_on_one_line, _events(scanner, name, records)))


def is_object(line: bytes) -> bool:
    try:
        _any_value(line)
    except (ValueError, RecursionError):
        return False
    return line.startswith(b"{")


def is_event(line: bytes) -> bool:
    """Whether the line is an object, and not mostly a wrapper round a list of others."""
    return is_object(line) and _wrapped_list(line.decode(errors="replace"), "the first line") is None


def _events(scanner: Scanner, name: str, records: str | None) -> Iterator[str]:
    if records is None and scanner.peek() == "{":
        yield _first_object(scanner, name)
    while opening := scanner.peek():
        if records not in (None, WHOLE):
            yield from _records(scanner, name, records)
        elif opening == "[":
            yield from (scanner.value() for _ in scanner.elements())
        elif opening == "{":
            yield scanner.value()
        else:
            raise scanner.mistake("expecting a list or an object")


def _first_object(scanner: Scanner, name: str) -> str:
    try:
        text = scanner.value()
    except Oversize:
        lists = {path: size for path, size, objects in _lists(scanner) if objects}
        if not lists:
            raise
        raise _needs_records(name, max(lists, key=lists.__getitem__)) from None
    if not scanner.peek() and (path := _wrapped_list(text, name)) is not None:
        raise _needs_records(name, path)
    return text


def _needs_records(name: str, path: str) -> UsageError:
    return UsageError(
        f"{name} is one object that wraps a list. If that list holds the events, pass --records {shlex.quote(path)}; "
        f"if the whole object is one event, pass --records {WHOLE}"
    )


def _wrapped_list(text: str, name: str) -> str | None:
    """The path of a list of objects that takes up most of the object."""
    found = _lists(Scanner(iter([text]), name))
    return next((path for path, size, objects in found if objects and 2 * size > len(text)), None)


def _lists(scanner: Scanner, path: tuple[str, ...] = ()) -> Iterator[tuple[str, int, bool]]:
    """Pass over one value of any size, giving each list's path, its length as text, and whether it holds objects."""
    opening, start = scanner.peek(), scanner.position
    if opening == "{" and len(path) < limits.MESSAGE_DEPTH:
        for key in scanner.members():
            yield from _lists(scanner, (*path, key))
    elif opening == "[":
        objects = sum(scanner.value().startswith("{") for _ in scanner.elements())
        yield ".".join(path), scanner.position - start, objects > 0
    else:
        scanner.value()


def _records(scanner: Scanner, name: str, records: str) -> Iterator[str]:
    others: set[str] = set()
    found = False
    for _ in _seek(scanner, records.removeprefix("$").strip("."), (), others):
        found = True
        yield from (scanner.value() for _ in scanner.elements())
    if not found:
        hint = f"Try --records {shlex.quote(min(others) or WHOLE)}" if others else "Check the path, or leave it out"
        raise UsageError(f"{name} has no list at --records {records}. {hint}")


def _seek(scanner: Scanner, wanted: str, path: tuple[str, ...], others: set[str]) -> Iterator[None]:
    """Stop before the list at `wanted`, and note the lists of objects elsewhere."""
    here = ".".join(path)
    if here == wanted and scanner.peek() == "[":
        yield
    elif scanner.peek() == "{" and (not path or wanted.startswith(f"{here}.")):
        for key in scanner.members():
            yield from _seek(scanner, wanted, (*path, key), others)
    else:
        others.update(other for other, _, objects in _lists(scanner, path) if objects)


def _on_one_line(text: str) -> bytes:
    """Indentation is dropped; every name, number and text keeps its spelling."""
    data = text.encode()
    if "\n" in text:
        with suppress(ValueError, RecursionError):
            return msgspec.json.format(data, indent=-1)
    return data
