"""`column_emptied`, on days that the real decoder has read, with no services."""

import math
import random
import re
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from headrace import Pipeline, files
from headrace.decode.decoder import Decoder
from headrace.plan.lookups import read_lookups
from headrace.replay.drift.profile import Fill, Profile
from headrace.replay.holds import emptied_columns
from headrace.replay.runs.record import Run
from headrace.spec import parse_spec
from tests.support.decoding import messages_of
from tests.support.project import SHARED, example_spec, needs_shared_data

FIRST = date(2024, 1, 1)


class Days:
    def __init__(self, spec):
        self.spec, self.published = spec, {}

    def judge(self, day, profile, records, turned_away=0, force=False):
        counts = {"raw": records, "kept": records - turned_away, "rejected": turned_away, "filtered": 0}
        run = Run("run", day, datetime.now(UTC), "plan", counts=counts)
        profile.store_in(run)
        found = [each.finding for each in emptied_columns.find(self.spec, run, self.published, "force it")]
        if force or not found:
            self.published[day] = run
        return "".join(found)

    def rebuild(self, number, events, **options):
        decoded = Decoder(self.spec).decode(messages_of(events))
        profile = Profile.of(self.spec, decoded, np.ones(len(events), bool))
        return self.judge(FIRST + timedelta(number), profile, len(events), **options)


def days_of(column="INT64"):
    return Days(parse_spec(f"name: pay\ncolumns:\n  id: STRING\n  cents: {column}"))


def paid(count, **fields):
    return [{"id": "a", **fields}] * count


@pytest.mark.parametrize(
    ("column", "before", "after", "advice"),
    [
        ("INT64", {"cents": 5}, {"amount": 5}, "cents `from: [cents, amount]`"),
        ("{type: INT64, default: 0}", {"cents": 5}, {"amount": 5}, "`from: [cents, amount]`"),
        ("{type: INT64, store: false}", {"cents": 5}, {"the sum": 5}, '`from: [cents, "the sum"]`'),
        ("STRING", {"cents": "5"}, {"cents": "", "amount": "5"}, "`from: [cents, amount]`"),
        ("{type: INT64, repeated: true}", {"cents": [5]}, {"amounts": [5]}, "`from: [cents, amounts]`"),
        ("{type: INT64, from: p.cents}", {"p": {"cents": 5}}, {"p": {"sum": 5}}, "`from: [p.cents, p.sum]`"),
        ("{type: RECORD, fields: {n: INT64}}", {"cents": {"n": 5}}, {"cents": {"m": 5}}, "n `from: [n, m]`"),
        ("{type: RECORD, repeated: true, fields: {n: INT64}}", {"cents": [{"n": 5}]}, {"cents": [{"m": 5}]}, "[n, m]"),
    ],
)
def test_a_renamed_field_holds_each_day_until_it_is_accepted(column, before, after, advice):
    days = days_of(column)
    assert not days.rebuild(0, paid(20, **before))

    assert advice in days.rebuild(1, paid(20, **after))
    assert advice in days.rebuild(2, paid(20, **after))
    assert days.rebuild(1, paid(20, **after), force=True)
    assert not days.rebuild(2, paid(20, **after))
    assert not days.rebuild(1, paid(21, **after))


def test_a_dropped_field_is_held_even_if_it_went_in_the_middle_of_a_day():
    days = days_of()
    assert not any(days.rebuild(number, paid(90, cents=5) + paid(10)) for number in range(3))
    assert not days.rebuild(3, paid(30, cents=5) + paid(70))

    assert "cents is null or empty in 99 of 100 rows" in days.rebuild(4, paid(1, cents=5) + paid(99))


def test_a_field_that_was_sent_under_both_names_for_a_while_is_named():
    days = days_of()
    assert not any(days.rebuild(n, paid(50, cents=5, **({"amount": 5} if n > 2 else {}))) for n in range(9))

    assert "[cents, amount]" in days.rebuild(9, paid(50, amount=5))


def test_a_sparse_field_that_is_renamed_over_a_week_is_held():
    days = days_of()

    found = [days.rebuild(n, paid(70 - 10 * n, cents=5) + paid(10 * n, amount=5) + paid(600)) for n in range(8)]

    assert not any(found[:7]) and "[cents, amount]" in found[7]


def test_small_days_add_up():
    days = days_of()
    assert not any(days.rebuild(number, paid(6, cents=5)) for number in range(4))

    assert [bool(days.rebuild(number, paid(6, amount=5))) for number in (4, 5, 5, 6)] == [False, False, False, True]


def test_a_spec_that_reads_only_the_new_name_does_not_empty_history():
    days = days_of()
    days.rebuild(0, paid(20, cents=5))
    days.spec = days_of("{type: INT64, from: amount}").spec

    assert "`from: [amount, cents]`" in days.rebuild(0, paid(20, cents=5))


@pytest.mark.parametrize("seed", range(6))
def test_a_healthy_year_is_never_held(seed):
    rng, start, rows = random.Random(seed), FIRST + timedelta(seed * 63), (8, 40, 300, 5_000, 100, 100_000)[seed]
    counts = np.random.default_rng(seed)
    shares = {
        "usual": lambda n, day: 0.97,
        "sparse": lambda n, day: 0.02,
        "rare": lambda n, day: 0.0005,
        "bursts": lambda n, day: 0.9 * (n % 45 > 38),
        "weekends": lambda n, day: day.weekday() > 4,
        "weekdays": lambda n, day: 0.6 * (day.weekday() < 5),
        "weekdays_from_spring": lambda n, day: n > 70 and day.weekday() < 5,
        "month_end": lambda n, day: day.day > 27,
        "december": lambda n, day: day.month == 12,
        "summer": lambda n, day: max(0, -math.cos(day.timetuple().tm_yday / 58)),
        "added": lambda n, day: n > 100,
    }
    days = Days(parse_spec("name: shop\ncolumns: {" + ", ".join(f"{name}: INT64" for name in shares) + "}"))
    new_fields = {f"field{n}": (rng.randrange(365), rng.choice([1, 0.3, 0.01])) for n in range(6)}
    held = []
    for n in range(365):
        day, count = start + timedelta(n), rng.randint(rows // 2, rows * 2)
        columns = {name: Fill(count - int(counts.binomial(count, of(n, day))), count) for name, of in shares.items()}
        fields = {name: int(counts.binomial(count, share)) for name, (first, share) in new_fields.items() if n >= first}
        if finding := days.judge(day, Profile(columns, {name: n for name, n in fields.items() if n}), count):
            held.append((day, finding))

    assert held == []
    renamed = Profile(columns | {"usual": Fill(50, 50)}, {"renamed": 48})
    assert "[usual, renamed]" in days.judge(start + timedelta(365), renamed, 50)


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "example"),
    [
        ("taxi_trips_2019-03.csv", "trips"),
        ("taxi_trips_2019-03.csv", None),
        ("earthquakes_2020-07.geojson", None),
        ("retail_2010-12-01.csv", None),
        ("vgsales.csv", None),
    ],
)
def test_real_files_are_never_held(tmp_path, name, example):
    """A file that has fewer than three days is cut into its hours, or else into days of 300 rows."""
    path, records = str(SHARED / "data" / name), "features" if name.endswith("geojson") else None
    pipeline, options = Pipeline(tmp_path / "pipeline.yaml"), files.ReadOptions(records)
    pipeline.spec_path.write_text(example_spec(example)) if example else pipeline.init(path, records=records)
    spec = pipeline.spec
    decoder, days, by_day = Decoder(spec, read_lookups(spec, None)), Days(spec), defaultdict(list)
    batches = (batch for _, each in files.read_each(files.find([path], options), options) for batch in each)
    events = [data for batch in batches for data in batch["data"].to_pylist()][:7_000]
    for event, day in zip(events, decoder.place(messages_of(events)).days.to_pylist(), strict=True):
        by_day[day].append(event)
    if len(by_day) < 3:
        hours = [re.search(rb'InvoiceDate":"\S+ (\d+)', event) for event in events]
        by_day = defaultdict(list)
        for n, (event, hour) in enumerate(zip(events, hours, strict=True)):
            by_day[FIRST + timedelta(int(hour[1]) if hour else n // 300)].append(event)

    held = [
        days.judge(day, Profile.of(spec, decoder.decode(messages_of(rows)), np.ones(len(rows), bool)), len(rows))
        for day, rows in sorted(by_day.items())
    ]

    assert len(held) > 5 and not any(held)
