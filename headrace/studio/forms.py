"""A dialog that edits the spec, and shows the edit as a diff while it is being filled in."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nicegui import ui

from headrace.editing.outline import value_at
from headrace.editing.spec_file import difference
from headrace.errors import HeadraceError, UsageError
from headrace.studio import parts
from headrace.studio.session import Session


@dataclass(frozen=True)
class Field:
    label: str
    #: A truth makes a checkbox, and a list lets several of the choices be taken.
    value: str | bool | list[str] = ""
    choices: Sequence[str] = ()
    hint: str = ""
    #: Whether it takes several lines of SQL or YAML.
    code: bool = False


def control(field: Field) -> Any:
    if isinstance(field.value, bool):
        return ui.checkbox(field.label, value=field.value).props("dense")
    made: Any
    if field.choices:
        several = isinstance(field.value, list)
        choices = list(dict.fromkeys([*field.choices, *(field.value if several else filter(None, [field.value]))]))
        made = ui.select(choices, label=field.label, value=field.value or ([] if several else None), multiple=several)
    elif field.code:
        made = ui.textarea(field.label, value=str(field.value)).props("autogrow").classes("code")
    else:
        made = ui.input(field.label, value=str(field.value))
    if field.hint:
        made.props["hint"] = field.hint
    return made.props("outlined dense stack-label spellcheck=false autocomplete=off")


def form(
    session: Session,
    title: str,
    fields: Sequence[Field],
    edit: Callable[..., str],
    above: Callable[[], object] | None = None,
) -> None:
    """`edit` takes the spec's text and then each field's value. `above` draws whatever goes before the fields."""

    opened_on = session.file.text

    def is_as_filled_in(text: str) -> bool:
        """Whether the fields' first values are what this text says."""
        with suppress(HeadraceError):
            return bool(value_at(edit(text, *(field.value for field in fields))) == value_at(text))
        return False

    def edited(text: str) -> str:
        if text != opened_on and is_as_filled_in(opened_on) and not is_as_filled_in(text):
            raise UsageError("This part of the spec has changed since the dialog opened. Cancel, and open it again.")
        return edit(text, *(each.value for each in controls))

    def show(submitted: bool = False) -> None:
        with outcome.clear():
            try:
                if lines := difference(session.file.text, edited(session.file.text), 0):
                    parts.diff(lines)
            except HeadraceError as error:
                parts.say("bad", str(error)) if submitted else None

    def submit() -> None:
        if not dialog.value:
            return  # Enter was pressed twice.
        try:
            session.edit(edited)
            dialog.close()
        except HeadraceError:
            show(submitted=True)

    with parts.dialog(title, wide=above is not None or any(field.code for field in fields)) as dialog:
        if above:
            above()
        controls = [control(field).on_value_change(lambda: show()) for field in fields]
        controls[0].props("autofocus")
        for field, each in zip(fields, controls, strict=True):
            if field.code:
                each.on("keydown.ctrl.enter", submit).on("keydown.meta.enter", submit)
            elif not field.choices and isinstance(field.value, str):
                each.on("keydown.enter.prevent", submit)
        outcome = parts.box("stack")
        with parts.box("line end"):
            parts.button("Cancel", dialog.close)
            parts.button("Make the edit", submit, kind="primary")
    show()


def edit_now(session: Session, edit: Callable[[str], str]) -> None:
    """An edit that needs no more than the click."""
    try:
        session.edit(edit)
    except HeadraceError as error:
        ui.notify(str(error), type="negative", close_button=True)
