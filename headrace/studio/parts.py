"""The small pieces that every screen is made of. style.css gives them their looks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Number
from typing import Any

import pyarrow as pa
from nicegui import ui

from headrace import display

CELL_CHARACTERS = 1_000
ROWS_ON_A_PAGE = 25


def box(classes: str = "", tag: str = "div") -> ui.element:
    return ui.element(tag).classes(classes)


def text(words: object, classes: str = "") -> ui.label:
    return ui.label(str(words)).classes(classes)


def heading(words: str, note: str = "") -> None:
    with box("heading"):
        text(words, "title").props("role=heading aria-level=2")
        if note:
            text(note, "muted")


def button(label: str, on_click: Callable[[], Any] | None = None, icon: str | None = None, kind: str = "") -> ui.button:
    """`kind` is `primary`, `quiet`, or `icon` for a button that shows only its icon."""
    made = ui.button("" if kind == "icon" else label, on_click=on_click, icon=icon and f"sym_r_{icon}", color=None)
    if kind == "icon":
        made.props.update({"aria-label": label, "title": label})
    return made.props("flat no-caps no-wrap :ripple=false").classes(f"button {kind}")


def icon(name: str) -> ui.icon:
    return ui.icon(f"sym_r_{name}")


@contextmanager
def notice(kind: str, words: str) -> Iterator[None]:
    """`kind` is `bad`, `warn` or `good`. The block adds any buttons."""
    with box(f"notice {kind}").props(f"role={'status' if kind == 'good' else 'alert'}"):
        icon({"bad": "error", "warn": "warning", "good": "check_circle"}[kind])
        text(words, "grow lines")
        yield


def say(kind: str, words: str) -> None:
    with notice(kind, words):
        pass


@contextmanager
def empty(icon_name: str, title: str, note: str) -> Iterator[None]:
    with box("empty"):
        icon(icon_name)
        text(title, "title")
        text(note, "muted lines")
        with box("line"):
            yield


def nothing(icon_name: str, title: str, note: str) -> None:
    with empty(icon_name, title, note):
        pass


def figure(label: str, value: str, note: str = "") -> None:
    with box("card"):
        text(label, "caption")
        text(value, "value")
        text(note, "muted")


def command(line: str | None) -> None:
    if line:
        with box("command"):
            text(line, "grow")
            button("Copy the command", lambda: ui.clipboard.write(line), "content_copy", "icon")


def diff(lines: Sequence[str], most: int = 200) -> None:
    with box("diff").props("tabindex=0 aria-label=Changes role=group"):
        for line in lines[:most]:
            text(line, {"+": "added", "-": "removed"}.get(line[0], ""))
        if len(lines) > most:
            text(f" … and {display.counted(len(lines) - most, 'more line')}")


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], grouped: bool = True) -> ui.table:
    """With `grouped`, whole numbers are counts, and are written with commas."""

    def shown(value: Any) -> str:
        return f"{value:,}" if grouped and type(value) is int else display.cell(value)[:CELL_CHARACTERS]

    body = list(rows)
    numeric = [
        any(isinstance(row[n], Number) and type(row[n]) is not bool for row in body) for n in range(len(headings))
    ]
    columns = [
        {"name": f"c{n}", "field": f"c{n}", "label": name, "align": "right" if numeric[n] else "left"}
        for n, name in enumerate(headings)
    ]
    cells = [{"id": at, **{f"c{n}": shown(value) for n, value in enumerate(row)}} for at, row in enumerate(body)]
    paging = ROWS_ON_A_PAGE if len(body) > ROWS_ON_A_PAGE else None
    return ui.table(columns=columns, rows=cells, pagination=paging).props("flat dense wrap-cells").classes("table")


def rows_of(results: Iterable[Any]) -> list[list[Any]]:
    """Dataclasses as the rows of a table."""
    return [list(vars(each).values()) for each in results]


def arrow_table(rows: pa.Table) -> ui.table:
    return table(rows.column_names, (list(row.values()) for row in display.records(rows)), grouped=False)


@contextmanager
def dialog(title: str, wide: bool = False) -> Iterator[ui.dialog]:
    """It belongs to the page, so that it stays open when the part that opened it is drawn again."""
    with ui.context.client.content, ui.dialog(value=True).props("transition-duration=80") as made:
        made.props["aria-label"] = title
        made.on("hide", made.delete)
        with box(f"dialog {'wide' * wide}"):
            with box("line"):
                text(title, "title grow").props("role=heading aria-level=2")
                button("Close", made.close, "close", "icon")
            yield made
