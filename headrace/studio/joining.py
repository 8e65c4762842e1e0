"""Adding a join: first its file or table, and then the columns, chosen from those that it turns out to have."""

from pathlib import PurePath

from nicegui import ui

from headrace.editing import joins
from headrace.editing.outline import value_at
from headrace.studio import parts, waiting
from headrace.studio.forms import Field, control, form
from headrace.studio.session import Session


def add_join(session: Session) -> None:
    def read() -> None:
        name, is_file = source.value.strip(), kind.value == "file"
        where = {"file" if is_file else "table": name}
        task = session.task("Reading its columns", "lookup_fields", **where)
        waiting.answer(session, place, task, lambda fields: choose(where, fields))

    def choose(where: dict[str, str], theirs: list[str]) -> None:
        dialog.close()
        ours = list(value_at(session.file.text, "columns") or ())
        column, field = joins.likely_match(ours, theirs)
        fields = [
            Field("Our column", column, ours),
            Field("Matches their field", field, theirs),
            Field("Fields to take", [each for each in theirs if each != field][:8], theirs),
            Field("Reject the rows that have no match", True),
        ]
        form(
            session,
            f"Join to {PurePath(*where.values()).name}",
            fields,
            lambda text, *given: joins.add(text, where, joins.Join(*given)),
        )

    with parts.dialog("New join") as dialog:
        kind = ui.radio({"file": "A file", "table": "A warehouse table"}, value="file").props("inline dense")
        source = control(Field("File or table", hint="A path from the spec's folder, or a table's name"))
        source.props("autofocus").on("keydown.enter", read)
        place = parts.box()
        with parts.box("line end"):
            parts.button("Cancel", dialog.close)
            parts.button("Next", read, kind="primary")
