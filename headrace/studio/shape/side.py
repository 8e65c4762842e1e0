"""The spec beside the grid: as a list of steps, and as YAML. Both can be edited."""

import json
from contextlib import suppress
from functools import partial

from nicegui import events, ui

from headrace.editing import splicing
from headrace.editing.spec_file import changed_lines
from headrace.editing.steps import steps
from headrace.errors import UsageError
from headrace.studio import editors, parts
from headrace.studio.forms import edit_now
from headrace.studio.joining import add_join
from headrace.studio.session import Session


class StepList(ui.element, component="steps.js"):
    pass


def add_menu(session: Session) -> None:
    kinds = {
        "Computed column": partial(editors.compute, session),
        "Join": partial(add_join, session),
        "Filter": partial(editors.edit_step, session, ("where",)),
        "Rule": partial(editors.edit_named, session, ("rules",)),
        "Check": partial(editors.edit_named, session, ("checks", "sql")),
        "Report": partial(editors.edit_named, session, ("reports",)),
        "View": partial(editors.edit_named, session, ("views",)),
    }
    with parts.button("Add a step", icon="add", kind="quiet"), ui.menu().props("transition-duration=0"):
        for label, add in kinds.items():
            ui.menu_item(label, lambda add=add: add()).props("dense")


def step_list(session: Session) -> None:
    def update() -> None:
        wrong = [f"{mistake.key}." for mistake in session.live.mistakes]
        with suppress(UsageError):  # While the YAML cannot be read, the list stays as it was.
            content = json.dumps(
                [
                    vars(step) | {"bad": any(key.startswith(f"{'.'.join(map(str, step.path))}.") for key in wrong)}
                    for step in steps(session.file.text)
                ]
            )
            if content != listed.props["content"]:
                listed.props["content"] = content

    with parts.box("panel-head"):
        parts.text("Steps", "title grow").props("role=heading aria-level=2")
        add_menu(session)
    listed = StepList()
    listed.props["content"] = "[]"
    listed.on("edit", lambda event: editors.edit_step(session, tuple(event.args)))
    listed.on("remove", lambda event: edit_now(session, lambda text: splicing.remove(text, tuple(event.args))))
    update()
    session.edited.subscribe(update)
    session.live.changed.subscribe(update)


def yaml_editor(session: Session) -> ui.codemirror:
    def typed(event: events.ValueChangeEventArguments) -> None:
        if event.value != file.text:
            session.change(partial(file.edit, event.value, typed=True))

    def follow() -> None:
        if editor.value != file.text:
            first = changed_lines(editor.value, file.text)[:1]
            editor.value = file.text
            for line in first:
                editor.reveal_line(line)

    def marks() -> list[dict[str, object]]:
        lines = file.text.split("\n")
        found = [{"kind": "line", "line": line, "class": "unsaved"} for line in changed_lines(file.saved, file.text)]
        for mistake in [] if session.live.working else session.live.mistakes:
            if mistake.line and mistake.line <= len(lines):
                end = len("\n".join(lines[: mistake.line]))
                found.append({"kind": "line", "line": mistake.line, "class": "mistake"})
                found.append({"kind": "widget", "position": end, "text": mistake.message, "class": "mistake-words"})
        return found

    def mark() -> None:
        # Setting `decorations` would send the text too, and so undo any keystroke that is still on its way here.
        if not session.live.working:
            editor.run_method("setDecorations", marks())

    with parts.box("panel-head"):
        parts.text("YAML", "title grow").props("role=heading aria-level=2")
        parts.text("Esc, then Tab, leaves the editor", "muted hint")
    file = session.file
    editor = ui.codemirror(
        file.text,
        on_change=typed,
        language="YAML",
        theme="githubLight",
        indent="  ",
        line_wrapping=True,
        decorations=marks(),
    )
    session.edited.subscribe(follow)
    session.edited.subscribe(mark)
    session.live.changed.subscribe(mark)
    return editor
