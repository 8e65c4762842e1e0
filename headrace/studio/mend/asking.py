"""What the parts of the Mend screen share: asking the pipeline, and fields that remember what was typed."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nicegui import ui

from headrace.studio import parts, waiting
from headrace.studio.forms import Field, control
from headrace.studio.run import actions
from headrace.studio.session import Session
from headrace.studio.tasks import Task


def ask(session: Session, place: ui.element, task: Task, show: Callable[[Any], object]) -> None:
    waiting.answer(session, place, task, show, partial(actions.remedies, session))


def keep_asking(
    session: Session, make: Callable[[], Task], show: Callable[[Any], object], title: str, note: str
) -> None:
    """A heading, and an answer that is fetched now, on request, and whenever a command has ended."""

    def refresh() -> None:
        ask(session, place, make(), show)

    with parts.box("line"):
        parts.heading(title, note)
        parts.box("grow")
        parts.button("Refresh", refresh, "refresh")
    place = parts.box()
    refresh()
    session.ended.subscribe(refresh)


def remembered(session: Session, key: str, field: Field) -> Any:
    made = control(Field(field.label, session.typed.get(key, field.value), hint=field.hint, code=field.code))
    return made.on_value_change(lambda event: session.typed.update({key: event.value}))


def open_with(session: Session, part: str, **typed: str) -> None:
    """Go to another part, with some of its fields filled in."""
    session.typed |= typed
    ui.navigate.to(f"/mend/{part}")
