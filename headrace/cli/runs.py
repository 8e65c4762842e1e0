"""What `replay`, `load` and `audit` print."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from headrace import logs
from headrace.api.results import DayResult
from headrace.cli.output import note, print_json, say, without_unset
from headrace.display import cell

if TYPE_CHECKING:
    from headrace.api.pipeline import Pipeline
    from headrace.replay.audit.rows import Audit
    from headrace.spec import Spec
    from headrace.target import Target

REASONS_SHOWN = 5
_OUTCOMES = ("kept", "duplicates", "rejected", "filtered")
_CHANGES = ("added", "removed", "changed")

log = logging.getLogger(__name__)


def day_printer(pipeline: Pipeline, as_json: bool) -> Callable[[DayResult], None]:
    """Prints each day as it ends. With `as_json` that goes to standard error, since the JSON list comes last."""
    spec, target = pipeline.spec, pipeline.target

    def print_day(day: DayResult) -> None:
        if logs.structured():
            _log(spec.name, day)
        if not (as_json and logs.structured()):
            (note if as_json else say)("\n".join(_lines(spec, target, day)))

    return print_day


def print_days_as_json(days: list[DayResult]) -> None:
    print_json([without_unset(vars(day), *_CHANGES, "examples", "erased") for day in days])


def _log(pipeline: str, day: DayResult) -> None:
    """The findings stay out of the log, because a check's examples are the contents of events."""
    fields = {"event": f"day_{day.status}", "pipeline": pipeline, "date": str(day.date)}
    fields |= {key: getattr(day, key) for key in ("run_id", "raw", *_OUTCOMES, "failed_checks")}
    level = logging.ERROR if day.status == "held" else logging.INFO
    log.log(level, "%s %s", day.date, day.status, extra={"fields": fields})


def _sum(counts: DayResult | Audit) -> str:
    return f"{counts.raw:,} raw = " + " + ".join(f"{getattr(counts, name):,} {name}" for name in _OUTCOMES)


def _lines(spec: Spec, target: Target, day: DayResult) -> Iterable[str]:
    yield f"{day.date} {day.status}: {_sum(day)}" + (f", and {day.erased:,} erased" if day.erased else "")
    for reason, count in list(day.reasons.items())[:REASONS_SHOWN]:
        yield f"  rejected {count:,}: {reason}"
    verdict = {"held": "failed", "published": "overridden by --force:", "planned": "would fail"}[day.status]
    for name, finding in day.findings.items():
        yield f"  {verdict} {name}: {finding}"
    if day.examples:
        yield from _differences(spec, vars(day), _CHANGES)
    if day.status == "held":
        yield "  The day's published rows and reports are unchanged."
        if day.candidate:
            query = target.command(f'query "SELECT * FROM {day.candidate}"')
            yield f"  Inspect: {query} (and {day.candidate}_rejected)"
        if day.forceable:
            yield "  To publish it as it is, run the command again with --force."


def _differences(spec: Spec, result: dict[str, Any], kinds: tuple[str, ...]) -> Iterable[str]:
    yield "  " + ", ".join(f"{result[kind]:,} {kind}" for kind in kinds)
    for kind in kinds:
        for example in result["examples"][kind]:
            if kind == kinds[2]:
                before, after = example["before"] or {}, example["after"]
                named = {name: after[name] for name in [key for key in spec.key if key in after] or ["_message_id"]}
                changed = [name for name in after if before.get(name) != after[name]]
                shown = "; ".join(
                    f"{name} {cell(before.get(name))[:80]} -> {cell(after[name])[:80]}" for name in changed
                )
                yield f"  {kind} {cell(named)}: {shown}"
            else:
                yield f"  {kind} {cell({name: example[name] for name in spec.key if name in example} | example)[:400]}"


def print_audit(pipeline: Pipeline, result: Audit, as_json: bool) -> None:
    lines = [f"{result.date} {'adds up' if result.adds_up else 'does not add up'}: {_sum(result)}"]
    lines += _differences(pipeline.spec, vars(result), ("missing", "extra", "different"))
    if result.expired:
        lines = [f"{result.date} is past retention.tables, so readers are to see nothing of it."]
    elif result.sealed:
        lines.append("  The day is sealed: its published rows stand for the raw data that is gone.")
    lines += [f"  {problem}" for problem in result.problems]
    if not (result.adds_up or result.problems):
        if result.still_arriving:
            lines.append("  Messages for this day arrived during the audit, and can show as missing or extra.")
        lines.append(f"  Mend it: {pipeline.target.command(f'replay --date {result.date}')}")
    (note if as_json else say)("\n".join(lines))
    if as_json:
        print_json(without_unset(vars(result), "sealed", "expired"))
