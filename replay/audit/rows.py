"""Building a day from the archive, publishing nothing, and comparing it with what readers see."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any

from headrace.archive.sources import Sources
from headrace.errors import HeadraceError
from headrace.job import Job
from headrace.replay import refiling, runs
from headrace.replay.audit import records
from headrace.replay.rebuild import checks, compare, losses
from headrace.replay.rebuild.candidate import Candidate, build
from headrace.replay.rebuild.days import ATTEMPTS
from headrace.replay.rebuild.judging import lost_messages
from headrace.replay.stage.runner import Runner
from headrace.replay.stage.steps import Staged
from headrace.spec.model import Retention

KINDS = ("missing", "extra", "different")


class DoesNotAddUp(HeadraceError):
    """The day cannot even be built from its archive."""

    exit_status = 3


@dataclass(frozen=True)
class Audit:
    date: date
    raw: int
    kept: int
    duplicates: int
    rejected: int
    filtered: int
    #: How many events readers lack, have too many of, and see with other values.
    missing: int
    extra: int
    different: int
    examples: dict[str, list[dict[str, Any]]]
    #: What else is wrong with the day, each with its next step.
    problems: list[str]
    #: Whether messages for the day arrived during the audit. They can show as missing or extra.
    still_arriving: bool
    #: Whether the day is sealed, and whether it is past `retention.tables`. Both are None where nothing expires.
    sealed: bool | None = None
    expired: bool | None = None

    @property
    def adds_up(self) -> bool:
        return not (self.missing or self.extra or self.different or self.problems)


def audit(job: Job, day: date, runner: Runner) -> Audit:
    tables, published, before = job.tables, runs.published(job.tables).get(day), job.archive.sources(day)
    sealed = bool(published and published.sealed)
    if day < runs.first_day_kept(job.spec) and not (published and published.plan):
        return Audit(day, 0, 0, 0, 0, 0, 0, 0, 0, {kind: [] for kind in KINDS}, [], False, sealed, True)
    with refiling.previewed(job) as preview, _staged(job, day, runner, preview) as (sources, staged):
        if faults := [*(fault.finding for fault in staged.faults), *filter(None, [sources.damage])]:
            raise DoesNotAddUp("\n".join(f"{day} cannot be built: {fault}" for fault in faults))
        with build(tables, day, staged, published) as candidate:
            stored = [compare.view_with_digests(tables)]
            # A copy in `_live` can hide that a row is gone from `_daily`, but only until `_live` is tidied.
            if runs.is_current(published, before, job):
                stored.append(compare.with_digests(tables, tables.warehouse.ref(tables.daily)))
            found = compare.differences(candidate, stored, KINDS)
            problems = list(records.problems(job, day, sources, candidate.counts["raw"]))
            if not problems and (lost := lost_messages(job, candidate, sources, published)):
                shrank = losses.shrank(lost, job.target.command(f"replay --date {day} --force"), True)
                problems.append((shrank if sources.objects or sealed else checks.empty_archive(lost)).finding)
            if not any(found[kind] for kind in KINDS):
                problems += _view_problems(job, candidate)
    arriving = job.archive.sources(day).fingerprint != before.fingerprint
    figures: dict[str, Any] = {**found, **candidate.counts}
    if sealed or job.spec.retention != Retention():
        figures |= {"sealed": sealed, "expired": False}
    return Audit(date=day, **figures, problems=problems, still_arriving=arriving)


@contextmanager
def _staged(job: Job, day: date, runner: Runner, preview: refiling.Preview) -> Iterator[tuple[Sources, Staged]]:
    for _ in range(ATTEMPTS):
        sources = preview.sources(day)
        with runner.staged(job, {day: sources.objects}) as staged:
            if not (staged[day].moved or staged[day].misfiled):
                yield sources, staged[day]
                return
            preview.refile_misfiled(staged[day].misfiled)
    raise DoesNotAddUp(f"The events of {day} keep moving. Let other commands end, check any transform, and try again.")


def _view_problems(job: Job, candidate: Candidate) -> list[str]:
    """The comparison reads the tables as the view should. This asks the view itself, which someone may have changed."""
    warehouse, day, kept = job.tables.warehouse, candidate.day, candidate.counts["kept"]
    view, ought = warehouse.ref(job.tables.view), f"({job.tables.current(['event_date'])})"
    counts = (f"(SELECT COUNT(*) FROM {source} AS _headrace_row WHERE event_date = @day)" for source in (view, ought))
    [[shown], [wanted]] = warehouse.query("SELECT {} AS shown, {} AS wanted".format(*counts), {"day": day}).columns
    if shown == wanted:
        return []
    return [f"the view shows {shown.as_py():,} rows, not {kept:,}. Define it again: {job.target.command('up')}"]
