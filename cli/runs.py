"""What `replay`, `load` and `audit` print."""

import logging
from collections.abc import Iterable
from typing import Any

from headrace import logs
from headrace.cli.output import note, print_json, say
from headrace.display import cell
from headrace.replay.audit import KINDS
from headrace.replay.runs import Run
from headrace.spec import Spec
from headrace.tables import COUNTS

REASONS_SHOWN = 5
log = logging.getLogger(__name__)


def print_runs(spec: Spec, runs: Iterable[Run], as_json: bool) -> list[Run]:
    """Print each run as it ends. With `as_json` that goes to standard error, and the list comes last."""
    done = []
    for run in runs:
        done.append(run)
        if logs.structured():
            _log(spec, run)
        if not (as_json and logs.structured()):
            (note if as_json else say)("\n".join(_lines(spec, run)))
    if as_json:
        print_json([_as_json(run) for run in done])
    return done


def _log(spec: Spec, run: Run) -> None:
    """The findings stay out: a check's examples are the contents of events."""
    fields = {"event": f"day_{run.status}", "pipeline": spec.name, "date": str(run.day), "run_id": run.run_id}
    fields |= {**run.counts, "failed_checks": [check.name for check in run.failed]}  # type: ignore[dict-item]
    log.log(
        logging.ERROR if run.status == "held" else logging.INFO, "%s %s", run.day, run.status, extra={"fields": fields}
    )


def _as_json(run: Run) -> dict[str, Any]:
    return {
        "date": run.day,
        "run_id": run.run_id,
        **run.counts,
        "status": run.status,
        "failed_checks": [check.name for check in run.failed],
        "findings": {check.name: check.finding for check in run.failed},
        "reasons": run.reasons,
        "candidate": run.candidate,
        **(run.changes or {}),
    }


def _sum(counts: dict[str, Any]) -> str:
    return f"{counts['raw']:,} raw = " + " + ".join(f"{counts[name]:,} {name}" for name in COUNTS[1:])


def _lines(spec: Spec, run: Run) -> Iterable[str]:
    yield f"{run.day} {run.status}: {_sum(run.counts)}"
    for reason, count in list(run.reasons.items())[:REASONS_SHOWN]:
        yield f"  rejected {count:,}: {reason}"
    verdict = {"held": "failed", "published": "overridden by --force:", "planned": "would fail"}[run.status]
    for check in run.failed:
        yield f"  {verdict} {check.name}: {check.finding}"
    if run.changes:
        yield from _differences(spec, run.changes, ("added", "removed", "changed"))
    if run.status == "held":
        yield "  The day's published rows and reports are unchanged."
        if run.candidate:
            yield f'  Inspect: headrace query "SELECT * FROM {run.candidate}" (and {run.candidate}_rejected)'
        if not run.holds(force=True):
            yield "  To publish it as it is, run the command again with --force."


def _differences(spec: Spec, result: dict[str, Any], kinds: tuple[str, ...]) -> Iterable[str]:
    yield "  " + ", ".join(f"{result[kind]:,} {kind}" for kind in kinds)
    for kind in kinds:
        for example in result["examples"][kind]:
            if kind == kinds[2]:
                before, after = example["before"] or {}, example["after"]
                named = {name: after[name] for name in spec.key or ["_message_id"]}
                changed = [name for name in after if before.get(name) != after[name]]
                shown = "; ".join(
                    f"{name} {cell(before.get(name))[:80]} -> {cell(after[name])[:80]}" for name in changed
                )
                yield f"  {kind} {cell(named)}: {shown}"
            else:
                yield f"  {kind} {cell({name: example[name] for name in spec.key if name in example} | example)[:400]}"


def print_audit(spec: Spec, result: dict[str, Any], as_json: bool) -> bool:
    """Returns whether the day adds up."""
    sound = not any(result[kind] for kind in KINDS)
    lines = [f"{result['date']} {'adds up' if sound else 'does not add up'}: {_sum(result)}"]
    lines += _differences(spec, result, KINDS)
    if not sound:
        if result["still_arriving"]:
            lines.append("  Messages for this day arrived during the audit, and can show as missing or extra.")
        lines.append(f"  Mend it: headrace replay --date {result['date']}")
    (note if as_json else say)("\n".join(lines))
    if as_json:
        print_json(result)
    return sound
