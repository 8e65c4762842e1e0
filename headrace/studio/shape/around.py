"""What goes round the grid: which rows it shows, mistakes, unnamed fields, what the last edit did, and paging."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from headrace.api.workbench import Bench, Shown
from headrace.display import counted
from headrace.editing.spec_file import difference
from headrace.errors import HeadraceError
from headrace.replay.preview.pages import PAGE_COLUMNS, PAGE_ROWS, Page
from headrace.studio import parts
from headrace.studio.session import Session

CHIPS_SHOWN = 12
MISTAKES_SHOWN = 3


def outcome_tabs(session: Session) -> Callable[[Shown], None]:
    """Returns the function that brings them up to date. They are not drawn anew, so that one can keep the focus."""

    def update(shown: Shown) -> None:
        counts = {"all": shown.flow.raw, **shown.counts, "changed": shown.changed_rows}
        for name, (tab, count, moved) in tabs.items():
            count.text, moved.text = f"{counts[name]:,}", f"{shown.moved[name]:+,}" if name in shown.moved else ""
            tab.props(f"aria-pressed={str(session.live.view.rows == name).lower()}")
        tabs["changed"][0].visible = bool(shown.changed_rows) or session.live.view.rows == "changed"

    tabs = {}
    with parts.box("outcomes").props("role=group aria-label=Rows"):
        for name in ("all", "kept", "duplicates", "rejected", "filtered", "changed"):
            with parts.box(name, "button").on("click", partial(_look, session, rows=name, reason=None)) as tab:
                parts.text(name.capitalize())
                tabs[name] = tab, parts.text("", "count"), parts.text("", "moved")
    return update


def _look(session: Session, **changes: object) -> None:
    session.live.look(first_row=0, **changes)


def notices(session: Session, reveal: Callable[[int], object]) -> None:
    live = session.live
    for mistake in live.mistakes[:MISTAKES_SHOWN]:
        with parts.notice("bad", mistake.message):
            if mistake.line:
                parts.button(f"Line {mistake.line:,}", partial(reveal, mistake.line))
    if (shown := live.shown) is None or live.mistakes:
        return
    if shown.refusal:
        parts.say("warn", f"A load would refuse this file. {shown.refusal}")
    if live.view.rows == "rejected" and shown.reasons:
        with parts.box("line wrap strip"):
            parts.text("Reasons", "caption")
            for reason, count in list(shown.reasons.items())[:CHIPS_SHOWN]:
                chosen = reason == live.view.reason
                chip = parts.button(
                    f"{reason} · {count:,}", partial(_look, session, reason=None if chosen else reason), kind="chip"
                )
                chip.props(f"aria-pressed={str(chosen).lower()}")
    if shown.unnamed_fields:
        with parts.box("line wrap strip"):
            parts.text("Fields with no column", "caption")
            for field in shown.unnamed_fields[:CHIPS_SHOWN]:
                parts.button(field, partial(_add_column, session, field), "add", "chip")
            if rest := shown.unnamed_fields[CHIPS_SHOWN:]:
                more = ui.select(rest, label=f"{len(rest):,} more", with_input=True).props("outlined dense")
                more.on_value_change(lambda event: _add_column(session, event.value))


async def _add_column(session: Session, field: str) -> None:
    client, before = ui.context.client, session.file.text
    try:
        after = await session.live.ask(Bench.with_column_for, before, field)
        if session.file.text != before:
            raise HeadraceError("The spec was edited meanwhile. Try again.")
        session.edit(lambda _: after)
    except HeadraceError as error:
        with client:
            ui.notify(str(error), type="negative")


def last_edit(session: Session) -> None:
    file, live = session.file, session.live
    if not file.earlier:
        return
    cells = {} if live.shown is None or live.mistakes else live.shown.changed_cells
    names = ", ".join(list(cells)[:4]) + ", …" * (len(cells) > 4)
    with parts.box("last-edit"):
        with parts.box():
            parts.text("Last edit", "caption")
            effect = f"{counted(sum(cells.values()), 'cell')} changed, in {names}" if cells else "No cell changed"
            parts.text("Working…" if live.working else "It has a mistake" if live.mistakes else effect).props(
                "role=status"
            )
        parts.diff(difference(file.earlier, file.text, 0), 20)


def pager(session: Session, what: str) -> Callable[[Page], None]:
    """`what` is `row` or `column`. Returns the function that brings it up to date."""

    def turn(pages: int) -> None:
        session.live.look(**{f"first_{what}": getattr(session.live.view, f"first_{what}") + pages * size})

    def update(page: Page) -> None:
        first, count = getattr(page.view, f"first_{what}"), getattr(page, f"{what}_count")
        words.text = f"{what.capitalize()}s {first + 1:,} to {min(first + size, count):,} of {count:,}"
        back.enabled, on.enabled, whole.visible = first > 0, first + size < count, count > size

    size = PAGE_ROWS if what == "row" else PAGE_COLUMNS
    with parts.box("line tight") as whole:
        words = parts.text("", "muted")
        back = parts.button(f"Previous {what}s", lambda: turn(-1), "chevron_left", "icon")
        on = parts.button(f"Next {what}s", lambda: turn(1), "chevron_right", "icon")
    return update
