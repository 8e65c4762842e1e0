"""What goes round every screen: the bar at the top, saving, and news of the spec's file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nicegui import ui

from headrace.editing.spec_file import difference
from headrace.errors import HeadraceError
from headrace.studio import parts
from headrace.studio.session import Session

_SCREENS = (("Shape", "/", "table_edit"), ("Run", "/run", "account_tree"), ("Mend", "/mend", "healing"))


@contextmanager
def frame(session: Session, screen: str) -> Iterator[None]:
    ui.page_title(f"{screen} · {session.file.path.name} · Headrace")
    ui.colors(primary="#1690a6", negative="#c2372f", positive="#1d7a46")
    with parts.box("bar", "header"):
        with parts.box("brand"):
            parts.icon("water")
            parts.text("Headrace")
        with parts.box("tabs", "nav").props("aria-label=Screens"):
            for name, path, icon in _SCREENS:
                with ui.link(target=path).props(f"aria-current={'page' if name == screen else 'false'}"):
                    parts.icon(icon)
                    parts.text(name)
        parts.box("grow")
        _file_controls(session)
        _theme(session)
    _file_news(session)
    with parts.box(f"screen {screen.lower()}"):
        yield


def needs_spec(session: Session) -> bool:
    """Whether there is no spec yet, in which case this says so."""
    if not session.has_spec:
        with parts.empty("account_tree", "There is no pipeline yet", "It starts from a sample of your events."):
            parts.button("Choose a sample", lambda: ui.navigate.to("/"), kind="primary")
    return not session.has_spec


def _file_controls(session: Session) -> None:
    def update() -> None:
        state.text = "Unsaved edits" if file.unsaved else "Saved" if session.has_spec else "Not written yet"
        state.classes(replace=f"tag {'warn' * file.unsaved}")
        undo.enabled, redo.enabled, save.enabled = bool(file.undos), bool(file.redos), file.unsaved

    file = session.file
    for label in filter(None, ["" if session.is_local else "Google Cloud", session.env]):
        parts.text(label, "tag accent")
    parts.text(file.path.name, "file").props["title"] = str(file.path.absolute())
    state = parts.text("").props("role=status")
    undo = parts.button("Undo", lambda: session.change(file.undo), "undo", "icon").props("data-key=z")
    redo = parts.button("Redo", lambda: session.change(file.redo), "redo", "icon").props("data-key=y")
    save = parts.button("Save", lambda: save_dialog(session), kind="primary").props("data-key=s")
    update()
    session.edited.subscribe(update)


def _theme(session: Session) -> None:
    async def switch() -> None:
        session.dark = mode.value = not await ui.run_javascript("Quasar.Dark.isActive", timeout=10)

    mode = ui.dark_mode(session.dark)
    parts.button("Switch between light and dark", switch, "contrast", "icon")


def _file_news(session: Session) -> None:
    def keep_copy() -> None:
        try:
            ui.notify(f"Your edits are in {file.save_copy().name}.")
            session.change(file.reload)
        except HeadraceError as error:
            ui.notify(str(error), type="negative")

    def draw() -> None:
        with place.clear():
            if session.unreadable:
                parts.say("bad", session.unreadable)
            elif file.conflict:
                with parts.notice("warn", f"{file.path.name} has changed on disk, and you have unsaved edits here."):
                    parts.button("Load the file; Undo keeps mine", lambda: session.change(file.reload))
                    parts.button("Save mine as a copy, then load it", keep_copy)

    file, place = session.file, parts.box("news")
    draw()
    session.edited.subscribe(draw)


def save_dialog(session: Session, then: Callable[[], object] | None = None) -> None:
    """Show what saving would write. `then` is a command that was waiting for the spec to be saved."""

    def save() -> None:
        try:
            session.draft.spec  # noqa: B018  A spec that cannot be read would stop every command.
            session.change(session.file.save)
        except HeadraceError as error:
            with problem.clear():
                parts.say("bad", str(error))
            return
        dialog.close()
        if then:
            then()

    with parts.dialog(f"Save {session.file.path.name}", wide=True) as dialog:
        first = "Commands read the saved spec, so it is saved first. " * bool(then)
        parts.text(f"{first}Saving changes no table and no published day.", "muted")
        parts.diff(difference(session.file.saved, session.file.text))
        problem = parts.box()
        with parts.box("line end"):
            if not then:
                parts.button("Try it on past days first", lambda: ui.navigate.to("/mend/edit"), "history", "quiet")
            parts.box("grow")
            parts.button("Cancel", dialog.close)
            parts.button("Save and go on" if then else "Save", save, kind="primary").props("autofocus")
