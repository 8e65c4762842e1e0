"""The state of each day, the reason for it, and what to do about it. Nothing here reads, writes or looks at a clock."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Literal

from headrace.archive.sources import Listing, Sources
from headrace.replay.planning.stamps import Span, Stamps
from headrace.replay.runs.record import Run
from headrace.spec import zones

#: A day that has no messages cannot be mended, so its hold is dropped after this long.
EMPTY_HOLD = timedelta(days=7)

State = Literal["published", "sealed", "pending", "held", "expired"]
#: To build the day from its archive, to redo only its checks and reports, or to drop its rows.
Step = Literal["rebuild", "reports", "expire"]


@dataclass(frozen=True)
class Recorded:
    """What the tables say."""

    published: Mapping[date, Run] = field(default_factory=dict)
    #: The last run of each day on which that was held.
    held: Mapping[date, Run] = field(default_factory=dict)
    #: The published days in which `_daily` does not have as many rows as their run wrote, and how many it has.
    altered: Mapping[date, int] = field(default_factory=dict)
    #: The days that have streamed rows. Such a day is not forgotten if the archive loses all its objects.
    streamed: Set[date] = frozenset()


@dataclass(frozen=True)
class Terms:
    """What the planner needs to know of the plan."""

    fingerprint: str
    timezone: str = "UTC"
    #: The spec's `retention.tables`.
    rows_kept_for: timedelta | None = None
    span: Span = field(default_factory=Span)
    #: Whether a day can fail its checks only because it is not over yet.
    checks_volume: bool = False

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(zones.zone(self.timezone)).date()

    def first_day_kept(self, now: datetime) -> date:
        """Every earlier day is past `retention.tables`."""
        return self.day_of(now - self.rows_kept_for) if self.rows_kept_for else date.min

    def built(self, run: Run) -> bool:
        """Whether the run's rows are this plan's. Any plan will do for a sealed day."""
        return run.sealed or run.plan == self.fingerprint

    def is_current(self, run: Run | None, sources: Sources) -> bool:
        """Whether a published run was built from these sources and this plan."""
        return bool(run and run.archive_fingerprint == sources.fingerprint and self.built(run))


@dataclass(frozen=True)
class Day:
    date: date
    state: State
    reason: str
    step: Step | None
    published: Run | None
    held: Run | None
    #: These are empty if the listing does not cover the day, which is then taken to be as its published run found it.
    sources: Sources
    #: Whether its archive is not what its published run read.
    changed: bool
    #: Whether a rebuild would change its published rows, or it has never been published.
    stale: bool
    #: Whether it is past `retention.tables`, and whether it has not begun yet in any time zone.
    past: bool
    future: bool


@dataclass(frozen=True)
class Outlook:
    #: In order of date.
    days: list[Day]
    recorded: Recorded
    listing: Listing
    #: The days from this one on are not over, and may fail their checks for that reason alone.
    unfinished_from: date

    def dates(self, *states: State) -> list[date]:
        return [day.date for day in self.days if day.state in states]

    def to_rebuild(self, most: int | None = None) -> list[date]:
        """In order of date.

        With a limit, days whose archive has changed since their last run are chosen first, and then the newest. No day
        that may fail to publish can keep the others waiting: held days come later and take turns, and days that are not
        over come after those. Days that have not begun come last, since only a wrong clock gives them events.
        """

        def urgency(day: Day) -> tuple[bool, bool, bool, bool, float]:
            changed = day.held.archive_fingerprint != day.sources.fingerprint if day.held else day.changed
            turn = -day.held.ended_at.timestamp() if day.held else day.date.toordinal()
            return not day.future, day.date < self.unfinished_from, changed, not day.held, turn

        waiting = sorted((day for day in self.days if day.step == "rebuild"), key=urgency, reverse=True)
        return sorted(day.date for day in waiting[:most])


def plan_days(recorded: Recorded, listing: Listing, terms: Terms, now: datetime) -> Outlook:
    stamps, first = Stamps(recorded.published), terms.first_day_kept(now)

    def plan_day(day: date) -> Day | None:
        run, sources = recorded.published.get(day), listing.days.get(day, Sources())
        hold = _standing_hold(recorded.held.get(day), run, sources, now)
        if not (run or hold or sources.every_object or day in recorded.streamed):
            return None
        changed = listing.covers(day) and sources.fingerprint != (
            run.archive_fingerprint if run else Sources().fingerprint
        )
        why_stale = None if day < first else _why_stale(run, changed, day in recorded.altered, terms)
        verdict: tuple[State, str, Step | None]
        if hold:
            can_build = sources.every_object or day in recorded.streamed or (run and (run.sealed or why_stale))
            failed = ", ".join(check.name for check in hold.failed)
            verdict = "held", f"it failed {failed}", "rebuild" if can_build else None
        elif day < first and not (run and run.plan):
            verdict = "expired", "it is past retention.tables", None
        elif why_stale or not run:
            verdict = "pending", str(why_stale), "rebuild"
        elif day < first:
            verdict = "sealed" if run.sealed else "published", "it is past retention.tables", "expire"
        elif stamps.are_behind(run, terms.span):
            verdict = "pending", "rows that its reports read have changed", "reports"
        else:
            verdict = "sealed" if run.sealed else "published", "it is up to date", None
        future = day > now.date() + timedelta(days=1)
        state, reason, step = verdict
        return Day(day, state, reason, step, run, hold, sources, changed, bool(why_stale), day < first, future)

    days = filter(None, map(plan_day, sorted({*listing.days, *recorded.published, *recorded.held, *recorded.streamed})))
    return Outlook(list(days), recorded, listing, terms.day_of(now) if terms.checks_volume else date.max)


def _standing_hold(hold: Run | None, published: Run | None, sources: Sources, now: datetime) -> Run | None:
    """A hold ends by itself if there is nothing left to mend: the day's messages have been refiled, or it had none."""
    if hold is None or hold.sealed:
        return hold
    if hold.objects:
        return hold if published or sources.every_object else None
    return hold if hold.started_at > now - EMPTY_HOLD else None


def _why_stale(run: Run | None, changed: bool, altered: bool, terms: Terms) -> str | None:
    if run is None:
        return "it has never been published"
    reasons = {
        "its archive has changed": changed,
        "the spec, or a file that it names, has changed": not terms.built(run),
        "its rows were changed by hand": altered,
        "the copy on another day that beat one of its events has gone": run.loser_returns,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)
