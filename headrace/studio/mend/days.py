"""The days, as `status` finds them, with the backlog and any drift."""

from functools import partial

from headrace.display import counted
from headrace.replay.status import words
from headrace.replay.status.facts import Day, Status
from headrace.studio import parts
from headrace.studio.mend.asking import keep_asking, open_with
from headrace.studio.run import actions
from headrace.studio.session import Session
from headrace.tables.definitions import COUNTS


def days(session: Session) -> None:
    make = partial(session.task, "Looking at the days", "status")
    note = "What is published, what is held, and what is still to do."
    keep_asking(session, make, partial(_show, session), "Days", note)


def _show(session: Session, status: Status) -> None:
    for warning in status.warnings:
        parts.say("warn", warning)
    with parts.box("figures"):
        total = len(status.days) + status.days_left_out + len(status.future)
        parts.figure("Days", f"{total:,}", words.headline(status))
        parts.figure("Backlog", words.figure(status.backlog.messages), words.backlog(status.backlog))
        reasons = status.dead_letters.reasons if status.dead_letters else []
        parts.figure(
            "Dead letters", words.letters(status.dead_letters), f"Commonest: {reasons[0].reason}" if reasons else ""
        )
    for day in (day for day in status.days + status.future if day.status == "held"):
        with parts.notice("bad", f"{day.date} is held by {', '.join(day.findings)}."):
            parts.button("See why", partial(_day_dialog, session, day))
    if status.pending:
        with parts.notice("warn", f"Waiting to be checked and published: {counted(len(status.pending), 'day')}."):
            parts.button("Replay", partial(actions.replay, session, pending=True))
    if status.days:
        _listed(session, status.days)
    else:
        parts.nothing("calendar_month", "No days yet", "Load a file or start the consumer, on the Run screen.")
    if status.future:
        parts.text(words.FUTURE, "muted")
        _listed(session, status.future)
    drift = [(each.name, f"No column names it. It came {words.occurrences(each)}") for each in status.unnamed_fields]
    if drift := [(each.name, f"It went {words.change(each)}") for each in status.changed_columns] + drift:
        parts.table(["Drift", "What changed"], drift)
    if status.rejection_reasons:
        parts.table(["Commonest reasons for rejection", "Records"], parts.rows_of(status.rejection_reasons))
    if moments := words.freshness(status):
        parts.table(["Freshness", "When"], moments.items())


def _listed(session: Session, found: list[Day]) -> None:
    largest = max(1, *(day.volume for day in found))
    with parts.box("card days choices"):
        with parts.box("day caption"):
            for heading in ("Day", "Status", "Volume", *COUNTS):
                parts.text(heading)
        for day in reversed(found):
            with parts.box("day", "button").on("click", partial(_day_dialog, session, day)):
                parts.text(day.date, "strong")
                parts.text(day.status, f"tag {day.status}")
                bar = parts.box(f"volume {day.status}").style(f"width: {day.volume / largest:.1%}")
                bar.props["title"] = counted(day.volume, "row")
                for name in COUNTS:
                    parts.text(words.figure(getattr(day, name)))


def _day_dialog(session: Session, day: Day) -> None:
    def replay(**force: bool) -> None:
        dialog.close()
        actions.replay(session, date=day.date, **force)

    with parts.dialog(str(day.date), wide=True) as dialog:
        with parts.box("line"):
            parts.text(day.status, f"tag {day.status}")
            parts.text(day.reason, "grow")
            parts.text(f"Readers see {counted(day.visible, 'row')}", "muted")
        for name, finding in day.findings.items():
            parts.say("bad", f"{name}: {finding}")
        with parts.box("line wrap"):
            for label, suffix in (("The candidate", ""), ("Its rejections", "_rejected")) if day.candidate else ():
                sql = f"SELECT * FROM {day.candidate}{suffix}"
                parts.button(label, partial(open_with, session, "sql", sql=sql, run="yes"), "table")
            parts.button("Trace", partial(open_with, session, "trace", day=str(day.date)), "search")
            parts.box("grow")
            if day.status == "held":
                parts.button("Publish it as it is", lambda: replay(force=True))
            parts.button("Replay", replay, kind="primary")
