"""The planner is a pure function, so these tests need no archive, warehouse or process."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from headrace.archive.objects import Archived
from headrace.archive.sources import Listing, Sources
from headrace.plan.identity import short_hash
from headrace.replay.planning.planner import Recorded, Terms, plan_days
from headrace.replay.planning.stamps import EVERY_DAY, Span, Stamps
from headrace.replay.runs.record import Finding, Run

NOW = datetime(2024, 3, 20, 12, tzinfo=UTC)
TERMS = Terms("plan")


def march(day):
    return date(2024, 3, day)


def sources(*tokens):
    return Sources(tuple(Archived(f"e1/dt=2024-03-01/stream-part-{token:032x}.parquet", 1) for token in tokens))


def run(day, tokens=(1,), **fields):
    usual = {"started_at": NOW, "plan": "plan", "status": "published", "objects": len(tokens), "rows_version": "first"}
    return Run("id", day, archive_fingerprint=sources(*tokens).fingerprint, **usual | fields)


def hold(day, tokens=(1,), **fields):
    return run(day, tokens, status="held", checks=[Finding("volume_band", False, "")], **fields)


def outlook(archive, published=(), held=(), terms=TERMS, only=None, **recorded):
    listing = Listing({day: sources(*tokens) for day, tokens in archive.items()}, only)
    by_day = ({each.day: each for each in runs} for runs in (published, held))
    return plan_days(Recorded(*by_day, **recorded), listing, terms, NOW)


DAY = march(1)
WEEK = replace(TERMS, rows_kept_for=timedelta(days=7))


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (outlook({DAY: [1]}), ("pending", "rebuild", "never been published")),
        (outlook({DAY: [1]}, [run(DAY)]), ("published", None, "up to date")),
        (outlook({DAY: [3]}, [run(DAY, (1, 2))]), ("published", None, "up to date")),
        (outlook({DAY: [1, 2]}, [run(DAY)]), ("pending", "rebuild", "archive has changed")),
        (outlook({}, [run(DAY)]), ("pending", "rebuild", "archive has changed")),
        (outlook({}, [run(DAY)], only=frozenset()), ("published", None, "up to date")),
        (outlook({DAY: [1]}, [run(DAY, plan="earlier")]), ("pending", "rebuild", "the spec")),
        (outlook({DAY: [1]}, [run(DAY)], altered={DAY: 0}), ("pending", "rebuild", "by hand")),
        (outlook({DAY: [1]}, [run(DAY, looked_back="")]), ("pending", "reports", "reports read")),
        (outlook({}, [run(DAY, (), plan="earlier", sealed=True)]), ("sealed", None, "up to date")),
        (outlook({DAY: [1]}, [run(DAY)], [hold(DAY)]), ("held", "rebuild", "volume_band")),
        (outlook({}, held=[hold(DAY, ())]), ("held", None, "volume_band")),
        (outlook({DAY: [1, 2]}, [run(DAY)], terms=WEEK), ("published", "expire", "retention")),
        (outlook({DAY: [1]}, [run(DAY, plan="")], terms=WEEK), ("expired", None, "retention")),
        (outlook({DAY: [1]}, terms=WEEK), ("expired", None, "retention")),
        (outlook({DAY: [1]}, [run(DAY, plan="")]), ("pending", "rebuild", "the spec")),
    ],
)
def test_a_days_state_step_and_reason(seen, expected):
    [day] = seen.days
    assert (day.state, day.step) == expected[:2] and expected[2] in day.reason


def test_a_hold_with_nothing_left_to_mend_is_forgotten():
    assert outlook({}, held=[hold(DAY), hold(march(2), (), started_at=NOW - timedelta(days=8))]).days == []


def test_a_limit_takes_changed_days_then_replanned_then_held_then_today_and_future_days_last():
    future = date(2091, 1, 1)
    archive = dict.fromkeys([*map(march, (1, 2, 3, 4, 5, 20)), future], (1,))
    held = [hold(march(4), finished_at=NOW), hold(march(5), finished_at=NOW - timedelta(days=1))]
    seen = outlook(archive, [run(march(3), plan="earlier")], held, replace(TERMS, checks_volume=True))
    order = [*map(march, (2, 1, 3, 5, 4, 20)), future]
    assert [seen.to_rebuild(most) for most in range(1, 8)] == [sorted(order[:most]) for most in range(1, 8)]
    assert [day.date for day in seen.days if day.future] == [future]


def stamped(span):
    runs = {day: run(day) for day in map(march, range(1, 8))}
    for day in [*runs] * span.depth:
        runs[day].looked_back = Stamps(runs).of(day, span)
    return runs


def behind(runs, span):
    return [
        day.day
        for day in outlook({}, runs.values(), terms=replace(TERMS, span=span), only=frozenset()).dates("pending")
    ]


@pytest.mark.parametrize(
    ("span", "expected"),
    [(Span(), []), (Span(2), [5, 6]), (Span(0, 1), [3]), (Span(EVERY_DAY), [5, 6, 7]), (Span(1, 1, 2), [3, 5])],
)
def test_reports_are_behind_only_where_they_read_a_day_that_changed(span, expected):
    runs = stamped(span)
    assert behind(runs, span) == []
    runs[march(4)].rows_version = "second"
    assert behind(runs, span) == expected


def test_a_report_that_reads_another_is_behind_once_that_one_is_redone():
    runs = stamped(span := Span(0, 2, 2))
    runs[march(7)].rows_version = "second"
    for day in (march(5), march(6)):
        runs[day].looked_back = Stamps(runs).of(day, span)
    assert behind(runs, span) == [3, 4, 5]


def test_the_stamps_of_format_2_are_recognised_and_days_that_they_left_out_are_judged_by_time():
    runs = {day: run(day, finished_at=NOW + timedelta(seconds=day.day)) for day in map(march, (1, 2, 3))}
    runs[march(3)].looked_back = f"1d {short_hash([(march(2), 'first')])}"
    assert behind(runs, Span(EVERY_DAY)) == []
    runs[march(1)].finished_at = NOW + timedelta(days=1)
    assert behind(runs, Span(EVERY_DAY)) == [2, 3]
    runs[march(2)].rows_version = "second"
    assert behind(runs, Span()) == [3]
