"""Showing what a command has done, or would do."""

from typing import Any

from headrace.api.results import DayResult, Deployed
from headrace.api.wording import of_deployment
from headrace.consumer.redrive import Redriven
from headrace.display import counted
from headrace.producer.infer.preview import Checked
from headrace.replay.preview.impact import Rescue
from headrace.studio import parts

_COUNTS = ("raw", "kept", "duplicates", "rejected", "filtered")
_CHANGES = ("added", "removed", "changed")
FINDINGS_SHOWN = 10


def show(result: Any) -> None:
    if isinstance(result, list):
        days(result)
    elif isinstance(result, Checked):
        checked(result)
    elif isinstance(result, Deployed):
        parts.text("\n".join(of_deployment(result)), "strong lines")
    elif isinstance(result, Redriven):
        left = f" {result.left:,} are too large to send, and stay dead letters." if result.left else ""
        parts.text(f"Sent {counted(result.redriven, 'message')} again, for the consumer to take.{left}")


def days(found: list[DayResult]) -> None:
    if not found:
        parts.text("No day needs rebuilding.", "muted")
        return
    planned = found[0].status == "planned"
    names = ("kept", *_CHANGES) if planned else _COUNTS

    def outcome(day: DayResult) -> str:
        return ("would fail a check" if day.findings else "would be published") if planned else day.status

    rows = [[day.date, outcome(day), *(getattr(day, name) or 0 for name in names)] for day in found]
    parts.table(["Day", "Outcome", *map(str.capitalize, names)], rows)
    findings = [f"{day.date}, {name}: {finding}" for day in found for name, finding in day.findings.items()]
    for finding in findings[:FINDINGS_SHOWN]:
        parts.say("warn", finding)


def checked(found: Checked) -> None:
    if found.raw:
        parts.table(list(map(str.capitalize, _COUNTS)), [[getattr(found, name) for name in _COUNTS]])
    else:
        parts.say("good", f"The spec and its SQL are valid: {found.name}, {counted(len(found.columns), 'column')}.")
    if found.reasons:
        parts.table(["Reason for rejecting", "Rows"], list(found.reasons.items())[:FINDINGS_SHOWN])
    for failed in found.failed_checks[:FINDINGS_SHOWN]:
        parts.say("warn", f"{failed['date'] or 'These rows'} would fail {failed['name']}: {failed['finding']}")
    for note in found.notes:
        parts.say("warn", note)


def rescues(found: list[Rescue]) -> None:
    rescued, waiting = sum(each.rescued for each in found), sum(each.waiting for each in found)
    if not found:
        parts.text("No dead letters are waiting.", "muted")
        return
    parts.say(
        "good" if rescued else "warn", f"This spec rescues {rescued:,} of {counted(waiting, 'waiting dead letter')}."
    )
    parts.table(["Reason", "Waiting", "Rescued"], parts.rows_of(found))
