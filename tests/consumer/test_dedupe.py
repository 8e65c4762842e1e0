"""Deduplication against a plain model, with no services."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cmp_to_key
from hashlib import md5

import numpy as np
import pyarrow as pa
import pytest

from headrace.consumer.dedupe.copies import LAST, Copies
from headrace.consumer.dedupe.memory import RING_BAGS, Memory
from headrace.consumer.dedupe.write import write_winners
from headrace.messages import TIMESTAMP

START = datetime(2024, 1, 1, tzinfo=UTC)
HORIZON = 80
#: Type, values, and whether the summary holds each of them exactly.
KEEPS = {
    "first": (pa.int64(), [1, 2], True),
    "last": (pa.int64(), [1, 2], True),
    "int": (pa.int64(), [-5, 0, 3, 2**53, 2**53 + 1, 2**63 - 1], True),
    "lowest int": (pa.int64(), [-(2**63), -(2**63) + 1], False),
    "float": (pa.float64(), [-1e300, -1.5, -0.0, 0.0, 1e-300, 2.5], True),
    "bool": (pa.bool_(), [False, True], True),
    "date": (pa.date32(), [date(1, 1, 1), date(2024, 1, 1), date(9999, 1, 1)], True),
    "timestamp": (TIMESTAMP, [datetime(1960, 1, 1, tzinfo=UTC), START, START + timedelta(microseconds=1)], True),
    "numeric": (pa.decimal128(38, 9), [Decimal(text) for text in ("-7", "0", "1e-9", "19.99")], True),
    "wide numeric": (pa.decimal128(38, 9), [Decimal(text) for text in ("-2e20", "-1e20", "1", "1e20", "2e20")], False),
    "text": (pa.string(), ["", "a", "a\0", "ab", "é", "zzzzzzz"], True),
    "long text": (pa.string(), ["version", "version 1", "version 10", "version 2", "w"], False),
}
#: What a shard is given to keep the latest of, where that is not the version.
COLUMNS = {"first": None, "last": LAST}


class Bag(list):
    def read(self):
        return iter(self)

    def add(self, value):
        self.append(value)


class Shard:
    def __init__(self, keep=None, kind=None, max_keys=10**6):
        self.keep, self.kind, self.max_keys = keep, kind or pa.int64(), max_keys
        self.bags = [Bag() for _ in range(1 + RING_BAGS)]

    def memory(self, now):
        return Memory(self.bags[0], self.bags[1:], now, HORIZON, self.max_keys)

    def write(self, rows, now, refuse=lambda row: False):
        landed = []

        def append(table):
            landed.extend(row for row in table.to_pylist() if not refuse(row))
            return {index: "no" for index, row in enumerate(table.to_pylist()) if refuse(row)}

        schema = pa.schema({"version": self.kind, "event_date": pa.date32(), "_key": pa.binary()})
        schema = schema.append(pa.field("_message_id", pa.string())).append(pa.field("_publish_time", TIMESTAMP))
        result = write_winners(pa.Table.from_pylist(rows, schema), self.keep, self.memory(now), append)
        assert result.count == len(landed)
        return landed, [rows[index] for index in result.refused]


def row(key, message_id, second=0, version=None, day=1):
    return {
        "version": version,
        "event_date": date(2024, 1, day),
        "_key": md5(str(key).encode()).digest(),
        "_message_id": str(message_id),
        "_publish_time": START + timedelta(seconds=second),
    }


def event(row):
    return row["event_date"], row["_key"]


def best(rows, keep):
    def compare(one, other):
        a, b = one["version"], other["version"]
        if keep == "version" and a != b:
            return -1 if b is None or (a is not None and a > b) else 1
        a, b = ((each["_publish_time"], len(each["_message_id"]), each["_message_id"]) for each in (one, other))
        return ((a > b) - (a < b)) * (-1 if keep == LAST else 1)

    return min(rows, key=cmp_to_key(compare))


def by_event(rows):
    groups = {}
    for each in rows:
        groups.setdefault(event(each), []).append(each)
    return groups


def random_windows(rng, values, prefixes, instants):
    ids = rng.sample(range(5_000), 600)
    pool = [
        row(
            rng.randrange(25),
            f"{rng.choice(prefixes)}{n}",
            n % instants,
            rng.choice([None, *values]),
            rng.choice([1, 2]),
        )
        for n in ids
    ]
    return [rng.choices(pool, k=rng.randint(1, 25)) for _ in range(40)]


@pytest.mark.parametrize("name", KEEPS)
@pytest.mark.parametrize("seed", range(3))
def test_the_true_winner_is_always_written_whatever_is_refused_forgotten_or_retried(name, seed):
    rng = random.Random(f"{name} {seed}")
    kind, values, _ = KEEPS[name]
    shard = Shard(COLUMNS.get(name, "version"), kind, max_keys=rng.choice([24, 120, 10**6]))
    windows = random_windows(rng, values, ["", "", "0", "m"], instants=3)
    live, now = [], 0

    def refuse(row):
        return row["_message_id"].endswith("7")

    for rows in windows:
        now += rng.choice([-3, 1, 5, 30])
        if rng.random() < 0.2:
            before = [Bag(bag) for bag in shard.bags]
            live += shard.write(rows, now, refuse)[0]
            shard.bags = before
        landed, refused = shard.write(rows, now, refuse)
        live += landed
        rivals = by_event(each for each in rows if not refuse(each))
        assert all(each == best(rivals[event(each)], shard.keep) for each in landed)
        assert len({each["_message_id"] for each in refused}) == len(refused)
        assert len(by_event(landed)) == len(landed)

    everything = by_event(each for rows in windows for each in rows if not refuse(each))
    assert {key: best(rows, shard.keep) for key, rows in by_event(live).items()} == {
        key: best(rows, shard.keep) for key, rows in everything.items()
    }


@pytest.mark.parametrize("name", [name for name, (_, _, exact) in KEEPS.items() if exact])
@pytest.mark.parametrize("seed", range(3))
def test_within_the_horizon_a_row_is_written_exactly_when_it_beats_all_before_it(name, seed):
    rng = random.Random(f"{name} {seed}")
    kind, values, _ = KEEPS[name]
    shard = Shard(COLUMNS.get(name, "version"), kind)
    winners = {}
    for index, rows in enumerate(random_windows(rng, values, [""], instants=3 if name in COLUMNS else 5_000)):
        expected = []
        for key, rivals in by_event(rows).items():
            if (winner := best(rivals + winners.get(key, []), shard.keep)) not in winners.get(key, []):
                expected.append(winner)
                winners[key] = [winner]
        assert sorted(shard.write(rows, 2 * index)[0], key=event) == sorted(expected, key=event)


def test_a_message_is_not_written_twice_even_when_the_summary_cannot_order_it():
    shard = Shard("version", pa.string())
    first, other = row("a", "m1", version="a long version 1"), row("a", "m2", version="a long version 2")
    assert [shard.write([each], 0)[0] for each in (first, first, other, other)] == [[first], [], [other], []]


def test_a_refused_row_claims_no_key():
    shard = Shard()
    refused, runner_up, third = (row("a", number) for number in (1, 2, 3))
    assert shard.write([refused], 0, refused.__eq__) == ([], [refused])
    assert shard.write([third, refused, refused, runner_up], 1, refused.__eq__) == ([runner_up], [refused])
    assert shard.write([third], 2) == ([], [])


def test_a_busy_shard_remembers_for_the_horizon_and_at_most_an_eighth_longer():
    shard = Shard()
    for now in range(4 * HORIZON):
        shard.write([row(now, now)], now)
        known, gone = now - HORIZON, now - HORIZON - HORIZON // 8 - 1
        probe = Shard()
        probe.bags = [Bag(bag) for bag in shard.bags]
        if gone >= 0:
            landed, _ = probe.write([row(key, 9_999, 1) for key in (known + 1, now, gone)], now)
            assert landed == [row(gone, 9_999, 1)]


def test_state_stays_within_its_cap_and_forty_bytes_a_key_by_forgetting_the_oldest():
    rng, shard, windows = np.random.default_rng(1), Shard(max_keys=24_000), []
    for _ in range(60):
        high, low = np.sort(rng.integers(0, 2**64, (2, 1_000), np.uint64))
        windows.append(Copies(high, low, np.ones(1_000, np.int64), np.ones(1_000, np.int64), low.astype(np.uint32)))
        shard.memory(0).record(windows[-1])
        assert sum(len(run) for bag in shard.bags for run in bag) <= 40 * 24_000
        assert max(sum(map(len, bag)) for bag in shard.bags) <= 40 * 24_000 // len(shard.bags)
        # Beam caches a fetched bag only as far as its first part, which is sure to hold the first page.
        assert all(len(bag) <= 1 for bag in shard.bags[1:])
    forgotten = [bool(shard.memory(0).worth_writing(copies).any()) for copies in windows]
    assert forgotten == sorted(forgotten, reverse=True)
    assert 18 <= forgotten.count(False) <= 26
