"""Choosing the sample: a file, the archive or the dead letters."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from nicegui import events, ui

from headrace.errors import HeadraceError
from headrace.files.formats import format_named
from headrace.studio import parts
from headrace.studio.forms import Field, control
from headrace.studio.session import Session

FILES_OFFERED = 8
_OPTIONS = {
    "delimiter": "Separator",
    "encoding": "Encoding",
    "header_row": "Line of the header",
    "format": "Format",
    "records": "Path of the list, in JSON",
    "sheet": "Sheet",
}


def sample_dialog(session: Session) -> None:
    with parts.dialog("Choose a sample", wide=True) as dialog:
        sample_chooser(session, dialog.close)


def sample_chooser(session: Session, on_taken: Callable[[], object] = lambda: None) -> None:
    async def take(work: Awaitable[None]) -> None:
        with news.clear():
            ui.linear_progress(show_value=False, size="3px").props("indeterminate rounded aria-label=Reading")
        try:
            await work
            on_taken()
        except HeadraceError as error:
            if not news.is_deleted:
                with news.clear():
                    parts.say("bad", str(error))

    file_chooser(session, lambda path, options: take(session.sample_file(path, options)), "Open")
    if session.has_spec:
        parts.text("Or from the pipeline itself", "caption")
        with parts.box("line"):
            parts.button("The dead letters", lambda: take(session.sample_pipeline(dead_letters=True)), "report")
            parts.button("The archive", lambda: take(session.sample_pipeline(date=day.value or None)), "inventory_2")
            day = control(Field("Of one day, if you like")).props("type=date")
    with parts.box() as news:
        if session.no_sample:
            parts.say("bad", session.no_sample)


def file_chooser(session: Session, on_file: Callable[[str, dict[str, Any]], Any], verb: str, start: str = "") -> None:
    """`on_file` gets a path, and the options that were filled in for reading it."""

    async def chosen(path: str) -> None:
        options = {name: each.value for name, each in controls.items() if each.value}
        if "header_row" in options:
            options["header_row"] = int(float(options["header_row"]))
        if path and path != "-" and (waiting := on_file(os.path.expanduser(path), options)):
            await waiting

    async def dropped(event: events.UploadEventArguments) -> None:
        await event.file.save(path := session.scratch_path(event.file.name or "events"))
        upload.reset()
        await chosen(str(path))

    upload = ui.upload(auto_upload=True, on_upload=dropped).props("flat").classes("drop")
    with upload.add_slot("header"), parts.box("stack"):
        parts.icon("upload_file")
        parts.text("Drop a file here", "title")
        parts.text("CSV, Excel, JSON, Parquet, Avro or ORC", "muted")
        # A browser opens its file chooser only from the click itself, so this one does not come by the server.
        with parts.button("Choose a file").on(
            "click", js_handler=f"(e) => getElement({upload.id}).$refs.qRef.pickFiles(e)"
        ):
            ui.element("q-uploader-add-trigger")
    with parts.box("line"):
        path = control(Field("Or the path of a file or folder", start)).classes("grow")
        path.on("keydown.enter", lambda: chosen(path.value.strip()))
        parts.button(verb, lambda: chosen(path.value.strip()), kind="primary")
    with parts.box("line wrap"):
        for near in _files_beside(session.file.path):
            parts.button(near.name, partial(chosen, str(near)), "description", "chip")
    with (
        ui.expansion("How to read it").props("dense dense-toggle switch-toggle-side").classes("more"),
        parts.box("fields"),
    ):
        before = session.read_options if start else {}
        controls = {name: control(Field(label, str(before.get(name, "")))) for name, label in _OPTIONS.items()}
        controls["header_row"].props("type=number min=0")


def _files_beside(spec: Path) -> list[Path]:
    found = (path for path in spec.parent.glob("[!.]*") if format_named(path.name) and path.is_file())
    return sorted(islice(found, FILES_OFFERED))
