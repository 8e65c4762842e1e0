"""Laying out the Mend screen, whose parts are pages of their own."""

from nicegui import ui

from headrace.studio import parts
from headrace.studio.frame import frame, needs_spec
from headrace.studio.mend import days, letters, query, tracing, trying
from headrace.studio.run.activity import activity
from headrace.studio.session import Session

_PARTS = {
    "days": ("Days", "calendar_month", days.days),
    "letters": ("Dead letters", "report", letters.letters),
    "edit": ("Try the edit", "history", trying.try_edit),
    "trace": ("Trace", "search", tracing.trace),
    "sql": ("SQL", "database", query.query),
}


def mend_screen(session: Session, part: str) -> None:
    part = part if part in _PARTS else "days"
    with frame(session, "Mend"):
        if needs_spec(session):
            return
        with parts.box("tabs", "nav").props("aria-label=Mend"):
            for name, (label, icon, _) in _PARTS.items():
                with ui.link(target=f"/mend/{name}").props(f"aria-current={'page' if name == part else 'false'}"):
                    parts.icon(icon)
                    parts.text(label)
        with parts.box("work"), parts.box("stack"):
            activity(session, only_news=True)
            _PARTS[part][2](session)
