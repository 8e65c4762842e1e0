"""Laying out the Shape screen, and keeping it up with the session."""

from collections.abc import Callable
from pathlib import PurePath

from nicegui import ui

from headrace.errors import HeadraceError
from headrace.studio import parts
from headrace.studio.frame import frame
from headrace.studio.sampling import sample_chooser, sample_dialog
from headrace.studio.session import Session
from headrace.studio.shape import around, column_menu, side
from headrace.studio.shape.grid import Grid
from headrace.studio.shape.record import record_dialog


def shape_screen(session: Session) -> None:
    def arrange() -> None:
        sampled = len(session.live.sample.messages) > 0
        spec.visible, rows.visible = session.has_spec, sampled
        opening.visible, start.visible = session.opening and not sampled, not (sampled or session.opening)

    with frame(session, "Shape"):
        with parts.box("panel main"):
            with parts.box("empty") as opening:
                ui.spinner(size="2em").props("aria-label=Opening")
            start, rows = parts.box("start"), parts.box("rows")
        with parts.box("side", "aside") as spec:
            with parts.box("panel"):
                side.step_list(session)
            with parts.box("panel yaml"):
                editor = side.yaml_editor(session)
    _when_changed(session, start, lambda: (session.has_spec, session.no_sample), lambda: _start(session))
    with rows:
        _rows(session, editor.reveal_line)
    arrange()
    session.live.changed.subscribe(arrange)


def _when_changed(session: Session, place: ui.element, facts: Callable[[], object], draw: Callable[[], None]) -> None:
    """Draw a part now, and again whenever the facts that it shows have changed."""
    drawn: object = None

    def update() -> None:
        nonlocal drawn
        if (now := facts()) != drawn:
            drawn = now
            with place.clear():
                draw()

    update()
    session.live.changed.subscribe(update)


def _start(session: Session) -> None:
    if session.has_spec:
        parts.heading("Choose a sample", "The grid shows what the spec makes of it. Nothing is loaded or changed.")
    else:
        name = session.file.path.name
        parts.heading("Start with a sample of your events", f"Headrace drafts {name} from it, for you to shape here.")
    sample_chooser(session)


def _rows(session: Session, reveal: Callable[[int], object]) -> None:
    drawn: object = None

    def update() -> None:
        nonlocal drawn
        sample, page = live.sample, live.page
        source.text = PurePath(sample.path).name if sample.path else sample.source.capitalize()
        extent.text = f"{'All' if sample.complete else 'The first'} {len(sample.messages):,} messages"
        busy.visible, no_rows.visible = live.working, bool(page and not page.rows)
        grid.classes(replace="stale" * bool(live.mistakes))
        if live.shown and page and page is not drawn:
            drawn = page
            grid.show(page, session.file.text, {} if live.working else live.shown.changed_cells)
            update_tabs(live.shown)
            for update_pager in pagers:
                update_pager(page)

    def act(name: str, item: str) -> None:
        try:
            column_menu.ITEMS[item].act(session, name)
        except HeadraceError as error:
            ui.notify(str(error), type="negative")

    def by_value(name: str, verb: str, place: int | None) -> None:
        for column in (each for each in (live.page.columns if live.page else ()) if each.name == name):
            column_menu.by_value(session, column, verb, place)

    def noticed() -> object:
        shown = live.shown and (live.shown.refusal, live.shown.reasons, live.shown.unnamed_fields)
        return live.mistakes, live.view.rows, live.view.reason, shown

    live = session.live
    with parts.box("toolbar"):
        source = parts.button("", lambda: sample_dialog(session), "description").props("title='Choose another sample'")
        update_tabs = around.outcome_tabs(session)
        parts.box("grow")
        search = ui.input(placeholder="Find a column", value=live.view.search).props(
            "outlined dense debounce=150 aria-label='Find a column'"
        )
        search.on_value_change(lambda event: live.look(search=event.value, first_column=0))
    news = parts.box("notices")
    grid = Grid().on("act", lambda event: act(*event.args)).on("value", lambda event: by_value(*event.args))
    grid.on("open", lambda event: record_dialog(session, event.args))
    no_rows = parts.text("Nothing in the sample fits this choice.", "empty muted")
    edit = parts.box()
    with parts.box("footer"):
        extent = parts.text("", "muted")
        with parts.box("line tight busy") as busy:
            ui.spinner(size="1em")
            parts.button("Stop the preview", live.stop, kind="quiet")
        parts.box("grow")
        pagers = [around.pager(session, what) for what in ("column", "row")]
    _when_changed(session, news, noticed, lambda: around.notices(session, reveal))
    _when_changed(session, edit, lambda: (session.file.text, live.working), lambda: around.last_edit(session))
    update()
    live.changed.subscribe(update)
