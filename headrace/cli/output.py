"""Printing results. Text from events stays text: no markup, and no control codes reach the terminal."""

import logging
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from headrace.display import JsonNumber, cell, dumps, harmless


class LogLines(logging.Handler):
    """It looks the stream up for each line, since a progress bar replaces it for a while to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            print(f"{self.format(record)}\n", end="", file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(dumps(value), flush=True)


def print_json_list(pieces: Iterable[list[Any]]) -> None:
    """Print one list without holding all of it. No piece is empty."""
    separator = ""
    print(end="[")
    for piece in pieces:
        print(end=separator + dumps(piece)[1:-1])
        separator = ", "
    print("]", flush=True)


def without_unset(fields: dict[str, Any], *optional: str) -> dict[str, Any]:
    """A result for JSON. It has these keys only where the spec uses what they count."""
    return {key: value for key, value in fields.items() if value is not None or key not in optional}


def with_data_as_text(message: dict[str, Any]) -> dict[str, Any]:
    """A message for JSON. Where its `data` is not UTF-8, the exact bytes are given as `data_base64` too."""
    if (data := message["data"]) is None:
        return message
    text = data.decode(errors="replace")
    return message | {"data": text} | ({} if text.encode() == data else {"data_base64": data})


def say(text: str) -> None:
    """Print a result for people."""
    print(harmless(text), flush=True)


def note(text: str) -> None:
    """Print progress or a warning, apart from the result."""
    print(harmless(text), file=sys.stderr, flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    body = list(rows)
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        numbers = any(type(row[index]) in (int, float, Decimal, JsonNumber) for row in body)
        table.add_column(Text(harmless(heading)), justify="right" if numbers else "left", overflow="fold")
    for row in body:
        table.add_row(*(Text(harmless(cell(value))) for value in row))
    Console(width=None if sys.stdout.isatty() else 100_000).print(table)
