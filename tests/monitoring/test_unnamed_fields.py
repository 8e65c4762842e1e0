"""Counting the fields that no column names, and which of their names are kept."""

import random
import uuid
from collections import Counter

import numpy as np
import pytest

from headrace.decode import unnamed
from headrace.decode.decoder import Decoder
from headrace.replay.drift.profile import MOST_NAMES, Profile, field_names
from headrace.spec import parse_spec
from tests.support.decoding import messages_of
from tests.support.project import encoded

SPEC = """
name: orders
columns:
  id: STRING
  city: {type: STRING, from: address.city}
  extra: JSON
  items: {type: RECORD, repeated: true, fields: {sku: STRING}}
"""
COLUMNS = parse_spec(SPEC).columns


@pytest.mark.parametrize("seed", range(8))
def test_every_field_is_counted_as_a_plain_walk_would(seed):
    rng, expected = random.Random(seed), Counter()
    odds = {name: rng.choice([1, 0.999, 0.5, 0.001]) for name in ["a", "b", 'quo"te', "é", "", "s0"]}

    def with_others(known, prefix):
        others = {name: rng.choice([None, 0, {"deep": 1}]) for name, share in odds.items() if rng.random() < share}
        expected.update(prefix + name for name in others)
        return dict(rng.sample(list((known | others).items()), len(known | others)))

    def event():
        address = with_others({"city": "Oslo"}, "address.") if rng.random() < 0.8 else rng.choice([None, 7, "x", True])
        items = [with_others({"sku": "x"}, "items.") for _ in range(rng.randrange(3))]
        known = {rng.choice(["id", "ID"]): "a", "address": address, "items": items, "extra": {"free": 1}}
        return encoded(with_others(known, ""))

    broken = [b"", b"{", b'[{"x": 1}]', b"null", b'{"\xff": 1}']
    objects = [event() if rng.random() < 0.99 else rng.choice(broken) for _ in range(1_500)]

    assert unnamed.count(objects, COLUMNS) == expected


def test_json_that_is_forgiven_is_counted():
    assert unnamed.count([b'{"x": NaN}'] * 40, COLUMNS) == {"x": 40}


def test_what_the_spec_ignores_or_has_come_to_name_is_not_listed():
    names = ["debug", "debugger", "Trace.id", "utm_source", "address", "address.city", "address.zip", "extra.x", "ID"]

    listed = unnamed.worth_listing(names, parse_spec(SPEC + "ignore: [debug, trace, 'utm_*']"))

    assert listed == ["debugger", "address.zip"]


def test_ignoring_all_that_is_in_an_object_ignores_the_object():
    names = ["m", "m.a", "more", "address.geo", "address.zip"]

    listed = unnamed.worth_listing(names, parse_spec(SPEC + "ignore: ['m.*', 'address.geo.*']"))

    assert listed == ["more", "address.zip"]


def test_names_that_are_ids_are_not_kept():
    ids = dict.fromkeys(["ann.lee@example.com", "u_1048576", str(uuid.UUID(int=7**40)), "10.0.0.7", "x" * 300])
    fields = dict.fromkeys(["sha256", "2005", "@type", "Unit Price"], 1)

    kept = field_names([encoded(ids | fields | {"address": ids})], parse_spec(SPEC))

    assert kept == {"*": 5, "address.*": 5, **fields}


def test_a_map_with_many_keys_hides_no_field():
    events = [{"address": {f"player{n}": 1, "total": 1}} for n in range(3_000)] + [{"rare": 1}]
    wide = [{f"wide{n}": 1 for n in range(700)}] * 9

    kept, most = (field_names(list(map(encoded, each)), parse_spec(SPEC)) for each in (events, wide))

    assert kept == {"address.*": 3_000, "address.total": 3_000, "rare": 1}
    assert len(most) == MOST_NAMES and sum(most.values()) == 6_300


@pytest.mark.parametrize("seed", range(12))
def test_the_objects_that_the_decoder_vouches_for_have_no_other_field(seed):
    rng, spec = random.Random(seed), parse_spec("name: orders\ncolumns: {id: STRING, n: INT64}")
    odds = {"id": 1, "n": rng.choice([1, 0.5]), "N": rng.choice([0, 0.01]), "new": [0, 0.001, 0.01, 0.3][seed % 4]}
    events = [{name: 1 for name, share in odds.items() if rng.random() < share} for _ in range(9_000)]

    decoded = Decoder(spec).decode(messages_of(events))

    found = Profile.of(spec, decoded, np.ones(len(events), bool)).unnamed
    assert found == Counter("new" for event in events if "new" in event)
    assert odds["new"] or odds["N"] or not decoded.may_have_more.any()
