"""`health`: whether anyone needs to act. A monitor asks every minute, so the work does not grow with the history.

It reads neither the rows nor the spec's lookups, and takes the plan to be the one that was last applied.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache

import pyarrow as pa

from headrace.archive.catalog import Catalog
from headrace.archive.epoch import Archive
from headrace.archive.objects import STREAM, Archived
from headrace.archive.sources import Listing
from headrace.display import counted, duration
from headrace.replay.planning.planner import Day, Recorded, Terms, plan_days
from headrace.replay.planning.survey import OBJECTS_LISTED_WHOLE
from headrace.replay.runs import history
from headrace.services import backlog, clients
from headrace.services.backlog import Backlog
from headrace.spec import Spec
from headrace.tables import startup
from headrace.tables.definitions import Tables
from headrace.target import Target
from headrace.timed_names import time_of

#: A finished day may stay pending for this long, which gives the nightly job its turn.
GRACE = timedelta(days=1)
#: Of a large archive, no more days than this are listed.
DAYS_LISTED = 16
DAYS_NAMED = 3


@dataclass(frozen=True)
class Health:
    name: str
    healthy: bool
    #: Why it is not.
    problems: list[str]
    backlog: Backlog
    last_round_at: datetime | None
    dead_letters: int | None
    held: list[date]
    pending: list[date]
    #: The pending days that are over, and have waited for more than a day.
    overdue: list[date]


def gather(spec: Spec, target: Target, max_delay: timedelta) -> Health:
    catalog, waiting = startup.read_catalog(target), backlog.waiting(target)
    held, pending, overdue = _days(spec, target, catalog)
    problems = []
    if (oldest := waiting.backlog.oldest_seconds or 0) > max_delay.total_seconds():
        among = f", of {waiting.backlog.messages:,} in all" if (waiting.backlog.messages or 0) > 1 else ""
        problems.append(f"a message has waited {duration(oldest)}{among}")
    for days, state in (held, "held"), (overdue, "pending for over a day"):
        if days:
            named = ", ".join(map(str, days[:DAYS_NAMED])) + ", ..." * (len(days) > DAYS_NAMED)
            problems.append(f"{counted(len(days), 'day')} {state} ({named})")
    return Health(spec.name, not problems, problems, **vars(waiting), held=held, pending=pending, overdue=overdue)


def _days(spec: Spec, target: Target, catalog: Catalog) -> tuple[list[date], list[date], list[date]]:
    """The held, the pending and the overdue days."""
    tables = Tables(spec, pa.schema([]), catalog.epoch, clients.warehouse(target), target.dataset_names)
    archive = Archive(clients.store(target), catalog.epoch, "".join(catalog.rules[-1:]), tuple(catalog.rules))
    recorded = Recorded(history.published(tables), history.held(tables))
    terms, now = Terms(catalog.plan, spec.timezone, spec.retention.tables), datetime.now(UTC)
    first_kept, first_not_due = terms.first_day_kept(now), terms.day_of(now - GRACE)
    last_run = max((run.ended_at for run in recorded.published.values()), default=now)
    loaded_at = cache(lambda load_id: archive.loads.record(load_id).loaded_at)

    def arrival(item: Archived) -> datetime:
        return time_of(item.part) if item.origin == STREAM else loaded_at(item.origin)

    def pending_since(day: Day) -> datetime:
        run, causes = day.published, []
        if day.changed:
            arrivals = (at for at in map(arrival, day.sources.every_object) if not run or at > run.started_at)
            causes.append(min(arrivals, default=run.ended_at if run else now))
        if run and not terms.built(run):
            causes.append(max(catalog.applied_at or run.ended_at, run.ended_at))
        return min(causes, default=last_run)

    def judge(listing: Listing, unlisted: Iterable[date]) -> tuple[list[date], list[date], list[date]]:
        # A hold lapses only when its day has no messages left. A held day that was not listed is assumed to have some.
        unseen = {day for day, run in recorded.held.items() if run.objects and not listing.covers(day)}
        seen = plan_days(recorded, listing, terms, now)
        held = unseen.union(seen.dates("held"))
        days = [day for day in seen.days if day.state == "pending" and not day.future]
        overdue = [day.date for day in days if day.date < first_not_due and pending_since(day) < now - GRACE]
        return sorted(held), sorted({day.date for day in days}.union(unlisted) - held), overdue

    changed = archive.marks.days()
    if changed is None:
        first_days, is_all = archive.first_days(3 * OBJECTS_LISTED_WHOLE)
        if is_all:
            return judge(Listing(archive.days()), ())
        # `tidy` starts marking changed days in an archive this large, so it has not run lately. Overdue days are then
        # most likely among the oldest or the newest.
        suspects = first_days | {first_not_due - timedelta(days=back) for back in range(1, DAYS_LISTED // 2 + 1)}
        changed = first_days - recorded.published.keys()
    else:
        suspects = changed
    begun = {day for day in changed if first_kept <= day <= now.date() + timedelta(days=1)}
    unlisted = {day for day in begun if day >= first_not_due or day not in recorded.published}
    due = sorted((day for day in suspects - recorded.held.keys() if first_kept <= day < first_not_due), reverse=True)
    due.sort(key=lambda day: day not in unlisted)
    # Listing an untidied day can be slow. So one day is listed first, and the rest only if none is overdue yet.
    listing = Listing.of_no_days()
    for days in due[:1], due[1:DAYS_LISTED]:
        listing = archive.relisted(listing, [*days, *_unpublished_holds(recorded, listing)])
        if (found := judge(listing, unlisted - set(listing.only or ())))[2] or len(due) < 2:
            break
    return found


def _unpublished_holds(recorded: Recorded, listing: Listing) -> list[date]:
    """Such a hold ends when the day's messages are refiled."""
    days = sorted(recorded.held.keys() - recorded.published.keys())[:DAYS_LISTED]
    return [day for day in days if not listing.covers(day)]
