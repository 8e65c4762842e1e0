"""Building a day from the archive, publishing nothing, and comparing it with what readers see."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from headrace.archive.sources import Sources
from headrace.display import counted
from headrace.errors import HeadraceError
from headrace.plan.job import Job
from headrace.replay.planning import survey
from headrace.replay.rebuild import compare, refiling
from headrace.replay.rebuild.candidate import Candidate, build
from headrace.replay.rebuild.days import ATTEMPTS
from headrace.replay.rebuild.judging import StagedDay, loss_of
from headrace.replay.runs import history
from headrace.replay.stage.runner import Runner
from headrace.replay.stage.steps import Staged
from headrace.spec.model import Retention
from headrace.tables import view
from headrace.tables.definitions import Tables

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
    # On BigQuery the view compares keys with recent days only, to save cost. An audit compares them with every day.
    tables = replace(job.tables, is_billed=False)
    published, before = history.published(job.tables).get(day), job.archive.sources(day)
    sealed = bool(published and published.sealed)
    if day < survey.first_day_kept(job) and not (published and published.plan):
        return Audit(day, 0, 0, 0, 0, 0, 0, 0, 0, {kind: [] for kind in KINDS}, [], False, sealed, True)
    with refiling.previewed(job) as preview, _staged(job, day, runner, preview) as (sources, staged):
        if faults := [*(fault.finding for fault in staged.faults), *filter(None, [sources.damage])]:
            raise DoesNotAddUp("\n".join(f"{day} cannot be built: {fault}" for fault in faults))
        with build(
            tables, day, staged, published, others=f"({view.shown(tables, tables.row_schema.names)})"
        ) as candidate:
            stored = [compare.view_with_digests(tables)]
            # A copy in `_live` can hide that a row is gone from `_daily`, but only until `_live` is tidied.
            if survey.terms(job).is_current(published, before):
                stored.append(compare.with_digests(tables, _published_rows(tables)))
            found = compare.differences(candidate, stored, KINDS)
            problems = [*_read_twice(job, sources), *_on_two_days(job, day)]
            if loss := loss_of(job, day, StagedDay(sources, staged, published, None)):
                accept = job.target.command(f"replay --date {day} --force")
                problems.append(loss.finding(job, accept).finding)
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
            if not staged[day].moved:
                yield sources, staged[day]
                return
    raise DoesNotAddUp(f"Other commands keep changing the archive of {day}. Run this again when they have ended.")


def _published_rows(tables: Tables) -> str:
    """`_daily`, less the rows that a streamed copy has beaten and that leave it when that copy's day publishes."""
    daily = tables.warehouse.ref(tables.daily)
    if not tables.spans_days:
        return daily
    return f"({view.without(daily, tables.row_schema.names, view.beaten_while_streamed(tables))})"


def _on_two_days(job: Job, day: date) -> Iterator[str]:
    if not job.tables.spans_days:
        return
    daily = job.tables.warehouse.ref(job.tables.daily)
    [found] = job.tables.warehouse.query(
        f"""SELECT COUNT(DISTINCT _key) AS n, MIN(event_date) AS other FROM {daily} AS _headrace_row
            WHERE event_date != @day AND _key IN (SELECT _key FROM {daily} AS _headrace_own WHERE event_date = @day)""",
        {"day": day},
    ).to_pylist()
    if found["n"]:
        mend = job.target.command(f"replay --date {day}")
        keys = counted(found["n"], "key")
        yield f"Another day, such as {found['other']}, also has {keys} of this one. Mend it: {mend}"


def _read_twice(job: Job, sources: Sources) -> Iterator[str]:
    readings = Counter(load_id.partition("_r")[0] for load_id in sources.loads)
    for file_id in (file_id for file_id, count in readings.items() if count > 1):
        file = job.archive.loads.record(file_id).file
        yield f"{file} counts twice, read in two ways. Load it again with the right options."


def _view_problems(job: Job, candidate: Candidate) -> list[str]:
    """The comparison reads the tables as the view should. This asks the view itself, which someone may have changed."""
    warehouse, day, kept = job.tables.warehouse, candidate.day, candidate.counts["kept"]
    stored, ought = warehouse.ref(job.tables.view), f"({view.shown(job.tables, ['event_date'])})"
    counts = (f"(SELECT COUNT(*) FROM {source} AS _headrace_row WHERE event_date = @day)" for source in (stored, ought))
    [[shown], [wanted]] = warehouse.query("SELECT {} AS shown, {} AS wanted".format(*counts), {"day": day}).columns
    if shown == wanted:
        return []
    return [f"the view shows {shown.as_py():,} rows, not {kept:,}. Define it again: {job.target.command('up')}"]
