"""Trying the unsaved edit on past days and on the dead letters, and then putting it to work."""

from datetime import date, timedelta
from functools import partial
from typing import Any

from headrace.api.worker import PROGRESS
from headrace.editing.spec_file import difference
from headrace.replay.preview.impact import Impact
from headrace.studio import parts
from headrace.studio.forms import Field
from headrace.studio.frame import save_dialog
from headrace.studio.mend.asking import ask, remembered
from headrace.studio.run import actions, results
from headrace.studio.session import Session

DAYS_AT_FIRST = 7


def try_edit(session: Session) -> None:
    file = session.file
    tried = file.text

    def compare() -> None:
        ask(session, past, session.task("Comparing", "impact", **days(), on_progress=PROGRESS), _impact)
        ask(session, letters, session.task("Trying the dead letters", "rescues"), results.rescues)

    def days() -> dict[str, Any]:
        return {"date": first.value, "to": last.value or None}

    def follow() -> None:
        nonlocal tried
        with edit.clear():
            if file.unsaved:
                parts.diff(difference(file.saved, file.text))
            else:
                parts.text("There are no unsaved edits. Saved ones that are not applied yet can be tried too.", "muted")
        save.enabled = file.unsaved
        if file.text != tried:
            tried = file.text
            past.clear()
            letters.clear()

    def suggest(archived: list[date]) -> None:
        if archived and not first.value:
            recent = [day for day in archived if day <= date.today() + timedelta(days=1)][-DAYS_AT_FIRST:] or archived
            first.value, last.value = str(recent[0]), str(recent[-1])
            session.typed["suggested"] = typed_days()

    def typed_days() -> str:
        return f"{session.typed.get('from')} {session.typed.get('to')}"

    # Only days that the user chose are kept. An earlier suggestion would leave out the days that have come since.
    if session.typed.get("suggested") == typed_days():
        session.typed |= {"from": "", "to": ""}

    parts.heading("Try the edit", "See what your edits would do to real history, before anything changes.")
    edit = parts.box()
    with parts.box("line"):
        first, last = (remembered(session, name.lower(), Field(name)).props("type=date") for name in ("From", "To"))
        parts.button("Compare with the applied spec", compare, kind="primary")
    past, letters = parts.box(), parts.box()
    with parts.box("card line wrap"):
        parts.text("Then put it to work", "title grow")
        save = parts.button("1. Save", partial(save_dialog, session))
        parts.button("2. Apply", partial(actions.apply, session))
        parts.button("3. Redrive", partial(actions.redrive, session))
        parts.button("4. Backfill these days", lambda: actions.replay(session, **days()))
    if not first.value:
        ask(session, past, session.task("Listing the archive", "archived_days"), suggest)
    follow()
    session.edited.subscribe(follow)


def _impact(found: Impact) -> None:
    with parts.box("figures"):
        for name in ("added", "removed", "changed"):
            parts.figure(f"Rows {name}", f"{sum(getattr(day, name) for day in found.days):,}")
    for label, names in ("New columns", found.new_columns), ("Removed columns", found.removed_columns):
        if names:
            parts.text(f"{label}: {', '.join(names)}")
    parts.table(["Day", "Rows after", "Added", "Removed", "Changed"], parts.rows_of(found.days))
    if found.examples:
        parts.text("Some of the changes", "caption")
        parts.table(["Day", "Message", "Column", "Before", "After"], parts.rows_of(found.examples))
