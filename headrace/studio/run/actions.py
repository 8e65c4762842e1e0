"""Starting commands. One that changes anything first says what it will do."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nicegui import ui

from headrace.api.worker import PROGRESS, STOP
from headrace.studio import parts, waiting
from headrace.studio.forms import Field, control
from headrace.studio.frame import save_dialog
from headrace.studio.run import results
from headrace.studio.sampling import file_chooser
from headrace.studio.session import Session
from headrace.studio.tasks import Lane, Task


def confirm(
    session: Session,
    task: Task,
    words: str,
    plan: Task | None = None,
    lane: Lane | None = None,
    show: Callable[[Any], None] = results.show,
) -> None:
    """`plan` works out what the task would do, and the task cannot be started until it has."""
    if session.file.unsaved:
        save_dialog(session, lambda: confirm(session, task, words, plan, lane, show))
        return

    def planned(result: Any) -> None:
        show(result)
        go.enable()

    def start() -> None:
        if not dialog.value:
            return
        dialog.close()
        session.change(session.file.look)
        if session.file.saved == spec and not session.file.conflict:
            session.begin(task, lane or session.acting)
        else:
            ui.notify("The spec has changed since this was worked out, so nothing was started.", type="negative")

    spec = session.file.saved
    with parts.dialog(task.title, wide=True) as dialog:
        parts.text(words)
        place = parts.box()
        parts.command(task.command)
        with parts.box("line end"):
            parts.button("Cancel", dialog.close).props("autofocus")
            go = parts.button(task.title, start, kind="primary")
    if plan:
        go.disable()
        plan.command = None
        dialog.on_value_change(lambda: plan.cancel())
        waiting.answer(session, place, plan, planned, partial(remedies, session, first=dialog.close))


def remedies(session: Session, error: str, first: Callable[[], object] = lambda: None) -> None:
    """A button for the command that an error names as the next step."""
    if "headrace up" in error:
        parts.button("Start the services" if "not running" in error else "Apply", lambda: apply(session)).on_click(
            lambda: first()
        )
    elif "replay --all" in error:
        parts.button("Replay every day", lambda: replay(session, all=True)).on_click(lambda: first())


def validate(session: Session) -> None:
    session.begin(session.task("Validate", "check", draft=True), session.asking)


def apply(session: Session) -> None:
    local = "starts the local services if they are stopped, and " * session.is_local
    confirm(
        session,
        session.task("Apply", "up"),
        f"This {local}creates or updates the topics, tables and views to match the spec. Readers see new and removed "
        "columns at once. Published rows stay as they are until their days are replayed.",
    )


def stop_services(session: Session) -> None:
    session.begin(session.task("Stop the services", "down"), session.acting)


def load(session: Session) -> None:
    def chosen(path: str, options: dict[str, Any]) -> None:
        dialog.close()
        confirm(
            session,
            session.task("Load", "load", path, on_progress=PROGRESS, **options),
            "This archives the file, and rebuilds each day that it touches. A day is published if its checks pass, and "
            "held if not. By itself, the file gives:",
            session.task("Reading the whole file", "check", path, rows=0, draft=True, **options),
        )

    with parts.dialog("Load a file", wide=True) as dialog:
        file_chooser(session, chosen, "Next", session.live.sample.path or "")


def consume(session: Session) -> None:
    confirm(
        session,
        session.task("Start the consumer", "consume", stop=STOP),
        "This streams the topic's messages into the archive and the view, until you stop it or close the studio.",
        lane=session.streaming,
    )


def consumers(session: Session) -> list[Task]:
    return [task for task in session.tasks if task.work.func.__name__ == "consume" and not task.ended]


def stop_consuming(session: Session) -> None:
    for task in consumers(session):
        task.cancel()


def choose_replay(session: Session) -> None:
    def chosen() -> None:
        dialog.close()
        days = {"date": first.value or "", "to": last.value or None}
        replay(session, **(days if which.value == "days" else {which.value: True}))

    with parts.dialog("Replay") as dialog:
        which = ui.radio({"pending": "The pending days", "days": "These days", "all": "Every day"}, value="pending")
        with parts.box("line").bind_visibility_from(which, "value", value="days"):
            first, last = (control(Field(label)).props("type=date").classes("grow") for label in ("From", "To"))
        with parts.box("line end"):
            parts.button("Cancel", dialog.close)
            parts.button("Next", chosen, kind="primary")


def replay(session: Session, **which: Any) -> None:
    outcome = "even if its checks fail" if which.get("force") else "if its checks pass"
    confirm(
        session,
        session.task("Replay", "replay", on_progress=PROGRESS, **which),
        f"This rebuilds these days from the archive, and replaces each one's published rows and reports {outcome}.",
        session.task("Working out what would change", "replay", dry_run=True, on_progress=PROGRESS, **which),
    )


def redrive(session: Session, reason: str | None = None) -> None:
    confirm(
        session,
        session.task("Redrive", "redrive", reason=reason),
        "This sends the dead letters to the topic again. A consumer adds to the view those that it now accepts, and "
        "the others return as dead letters.",
        session.task("Trying the dead letters", "rescues", reason),
        show=results.rescues,
    )


def deploy(session: Session) -> None:
    plan = session.task("Asking Dataflow", "deploy", dry_run=True)
    confirm(session, session.task("Deploy", "deploy"), "This runs the streaming job on Dataflow.", plan)
