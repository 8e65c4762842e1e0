"""The waiting dead letters, by reason."""

from functools import partial

from nicegui import ui

from headrace.api.results import DeadLetter
from headrace.decode import reason_group
from headrace.display import counted
from headrace.errors import HeadraceError
from headrace.studio import parts
from headrace.studio.mend.asking import keep_asking
from headrace.studio.run import actions
from headrace.studio.session import Session
from headrace.studio.tasks import Task

BYTES_SHOWN = 500
EXAMPLES = 3
REASONS_SHOWN = 50


def letters(session: Session) -> None:
    def make() -> Task:
        task = session.task("Reading the dead letters", "dead_letters")
        task.work.keywords["max_bytes"] = BYTES_SHOWN
        return task

    note = "Messages that the consumer rejected. Each is in the archive too."
    keep_asking(session, make, partial(_show, session), "Dead letters", note)


def _show(session: Session, found: list[DeadLetter]) -> None:
    async def shape() -> None:
        try:
            await session.sample_pipeline(dead_letters=True)
            ui.navigate.to("/")
        except HeadraceError as error:
            ui.notify(str(error), type="negative")

    if not found:
        parts.nothing(
            "mark_email_read",
            "No dead letters are waiting",
            "The consumer has rejected nothing, or it has all been dealt with.",
        )
        return
    groups: dict[str, list[DeadLetter]] = {}
    for letter in found:
        groups.setdefault(reason_group(letter.reason), []).append(letter)
    with parts.box("line"):
        parts.text(f"{len(found):,} waiting, for {counted(len(groups), 'reason')}", "title grow")
        parts.button("Redrive all", partial(actions.redrive, session), "send")
        parts.button("Shape the spec on them", shape, "table_edit", "primary")
    for reason, group in sorted(groups.items(), key=lambda pair: -len(pair[1]))[:REASONS_SHOWN]:
        with parts.box("card stack"):
            with parts.box("line"):
                parts.text(f"{len(group):,}", "tag rejected")
                parts.text(reason, "strong grow lines")
                parts.button("Redrive", partial(actions.redrive, session, reason), kind="quiet")
            examples = ((letter.data or b"").decode(errors="backslashreplace") for letter in group[:EXAMPLES])
            parts.text("\n".join(examples), "raw")
