"""From a row to the raw messages behind it."""

from headrace.api.results import Traced
from headrace.display import cell, counted
from headrace.studio import parts
from headrace.studio.forms import Field
from headrace.studio.mend.asking import ask, remembered
from headrace.studio.session import Session

COPIES_SHOWN = 50
CHARACTERS_SHOWN = 2_000
_STYLES = {"duplicate": "duplicates"}


def trace(session: Session) -> None:
    def run() -> None:
        ask(session, place, session.task("Reading the archive", "trace", date=day.value, where=where.value), _show)

    parts.heading("Trace", "The raw messages behind some events, and why each won, lost or was rejected.")
    with parts.box("line"):
        day = remembered(session, "day", Field("Day")).props("type=date")
        where = remembered(session, "where", Field("Events where")).classes("grow").on("keydown.enter", run)
        where.props["placeholder"] = "id = 'a1'"
        parts.button("Trace", run, kind="primary")
    with parts.box() as place:
        parts.nothing("search", "Give a day and a condition", "The condition is GoogleSQL over the spec's columns.")


def _show(copies: list[Traced]) -> None:
    if not copies:
        parts.nothing("search_off", "Nothing found", "No archived message of that day meets the condition.")
    for copy in copies[:COPIES_SHOWN]:
        with parts.box("card stack"):
            with parts.box("line"):
                parts.text(copy.outcome, f"tag {_STYLES.get(copy.outcome, copy.outcome)}")
                parts.text(copy.reason, "strong grow")
            attributes = f", with {cell(copy.attributes)[:CHARACTERS_SHOWN]}" if copy.attributes else ""
            parts.text(
                f"Message {copy.message_id} from {copy.source}, at {cell(copy.publish_time)}{attributes}", "muted"
            )
            parts.text((copy.record or copy.data.decode(errors="backslashreplace"))[:CHARACTERS_SHOWN], "raw")
    if len(copies) > COPIES_SHOWN:
        parts.text(f"These are the first {COPIES_SHOWN} of {counted(len(copies), 'message')}.", "muted")
