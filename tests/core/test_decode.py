import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace.decode import paths, values
from headrace.decode.decoder import Decoder
from headrace.errors import UsageError
from headrace.plan.lookups import read_lookups
from headrace.spec import parse_spec
from tests.support.decoding import messages_of, outcomes

NESTED = """
columns:
  id: {type: STRING, required: true}
  tags: {type: STRING, repeated: true}
  at:
    type: RECORD
    fields:
      x: {type: INT64, required: true}
      parts: {type: RECORD, repeated: true, fields: {n: INT64}}
"""


def test_records_and_lists_absent_null_empty_and_wrong():
    events = [
        {"id": "absent"},
        {"id": "null", "tags": None, "at": None},
        {"id": "empty", "tags": [], "at": {"x": 1, "parts": [{}, {"N": "2"}]}},
        {"id": "a", "tags": ["x", None]},
        {"id": "b", "tags": {"x": 1}},
        {"id": "c", "at": {}},
        {"id": "d", "at": [1]},
        {"id": "e", "at": {"x": 1, "parts": [{"n": 1}, {"n": "two"}]}},
    ]
    assert outcomes(NESTED, events) == [
        {"id": "absent", "tags": [], "at": None},
        {"id": "null", "tags": [], "at": None},
        {"id": "empty", "tags": [], "at": {"x": 1, "parts": [{"n": None}, {"n": 2}]}},
        "tags[]: a list cannot hold null",
        "tags: expected a list",
        "at.x: required, but missing or null",
        "at: expected an object",
        "at.parts[].n: not a number",
    ]


def test_a_dotted_path_is_followed_to_any_depth():
    events = [{"a": {"b": {"c": {"d": 1}}}}, {"a.b.c.d": 2}, {"a": {"b": 3}}]
    assert outcomes("columns: {n: {type: INT64, from: a.b.c.d}}", events) == [{"n": 1}, {"n": 2}, {"n": None}]


def test_a_path_can_name_an_element_of_a_list():
    spec = "columns: {sku: {type: STRING, from: 'items[1].sku'}, n: {type: INT64, from: 'a.grid[0][1]'}}"
    events = [
        {"items": [{"sku": "a"}, {"sku": "b"}], "a": {"grid": [[1, 2]]}},
        {"items": [{"sku": "a"}], "a": {"grid": [7]}},
        {"items[1].sku": "header", "a": []},
        {"items": {"1": {"sku": "x"}}},
    ]
    found = [(row["sku"], row["n"]) for row in outcomes(spec, events)]
    assert found == [("b", 2), (None, None), ("header", None), (None, None)]


def test_a_name_with_a_dot_and_a_nested_field_can_each_have_their_own_column():
    spec = f"""
columns:
  flat: {{type: STRING, from: '{paths.exact("session.id")}'}}
  nested: {{type: STRING, from: 'session["id"]'}}
"""
    events = [{"session.id": "a", "session": {"id": "b"}}, {"session": {"id": "b"}}, {"session.id": "a"}]
    assert [(row["flat"], row["nested"]) for row in outcomes(spec, events)] == [("a", "b"), (None, "b"), ("a", None)]


def test_a_message_on_which_decoding_raises_is_rejected_alone(monkeypatch):
    def fragile(text, style):
        raise RuntimeError

    monkeypatch.setitem(values._NUMBERS, "INT64", (r"\d+", fragile))
    decoder = Decoder(parse_spec("name: events\ntime: d\ncolumns: {d: DATE, n: INT64}"))
    decoded = decoder.decode(messages_of([{"d": "2024-01-01", "n": n} for n in (1, 2, "x", 4)]))
    assert decoded.reasons.to_pylist() == [None, None, "decoding failed with RuntimeError", None]
    assert decoded.rows["n"].to_pylist() == [1, 2, 4]
    assert set(map(str, decoded.days.to_pylist())) == {"2024-01-01"}


def test_a_fault_that_no_message_causes_is_raised(monkeypatch):
    monkeypatch.delattr("headrace.decode.keys.digests")
    with pytest.raises(AttributeError):
        outcomes("columns: {n: INT64}", [{"n": 1}, {"n": 2}])


def test_an_unreadable_message_is_rejected_alone():
    deep = b'{"id": "a", "x": %s}'
    cases = {
        b'{"id": "a"': "not valid JSON",
        b"": "not valid JSON",
        b'{"id": "a"} {"id": "b"}': "not valid JSON",
        b'{"id": "\\ud800"}': {"id": "\ufffd"},
        b'["id"]': "not a JSON object",
        b'{"id": "\xff"}': "not valid UTF-8",
        deep % (b"[" * 100 + b"]" * 100): "nested over the limit of 100 levels",
        b"[" * 1_000_000: "nested over the limit of 100 levels",
        deep % (b"[" * 99 + b"]" * 99): {"id": "a"},
        deep % (b'"' + b"[" * 500 + b'"'): {"id": "a"},
        b'{"id": "%s"}' % (b"x" * 9_500_000): "the row is over the size limit of 9 MB",
        b'{"id": "%s"}' % (b"x" * 10_000_000): "over the size limit of 10 MB",
        '{"id": "é"}'.encode(): {"id": "é"},
    }
    assert outcomes("columns: {id: STRING}", list(cases)) == list(cases.values())


def test_names_match_exactly_then_ignoring_case_and_the_first_present_wins():
    spec = "columns:\n  v: {type: INT64, from: [amount, old.sum, 'say \"hi\"']}"
    events = [
        {"AMOUNT": 1, "amount": 2},
        {"Amount": 3},
        {"amount": None, "OLD": {"Sum": 4}},
        {"amount": "", "old.sum": 5},
        {"old": 7, 'say "hi"': 6},
        {},
    ]
    assert [row["v"] for row in outcomes(spec, events)] == [2, 3, 4, 5, 6, None]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4) | st.sampled_from(["1", "2024-01-01", ""]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "ID", "Id", "x", "n", "tags", "at", "parts", "q\\"]), inner)
    ),
    max_leaves=10,
)


@given(st.lists(VALUES.map(lambda value: json.dumps(value).encode()) | st.binary(max_size=8), max_size=60))
def test_a_message_decodes_the_same_in_any_batch(events):
    spec = NESTED.replace("{type: STRING, required: true}", "STRING") + "  other: {type: JSON, from: [at.id, n]}"
    half = len(events) // 2
    assert outcomes(spec, events) == outcomes(spec, events[:half]) + outcomes(spec, events[half:][::-1])[::-1]


def test_a_rare_shape_is_read_anywhere_in_a_large_batch_of_like_messages():
    events = [{"a": n, "b": "x"} for n in range(12_000)]
    expected = [dict(event) for event in events]
    rare = [
        (b'{"A": 1, "b": "y"}', {"a": 1, "b": "y"}),
        (b'{"a": 2, "A": 3, "b": "y", "other": [1]}', {"a": 2, "b": "y"}),
        (b'{"b": "y"}', {"a": None, "b": "y"}),
        (b'{"a": 4, "b": "y", "other": tru}', "not valid JSON"),
        (b'{"a": [\n5\n], "b": "y"}', "a: expected INT64, got a list"),
        (b'{"a": 6, "b": "y", "other": ' + b"[" * 100 + b"]" * 100 + b"}", "nested over the limit of 100 levels"),
    ]
    for place, (data, outcome) in zip((1, 4_000, 4_001, 4_002, 8_002, 11_999), rare, strict=True):
        events[place], expected[place] = data, outcome
    assert outcomes("columns: {a: INT64, b: STRING}", events) == expected


def test_keys_are_exact_and_their_hash_never_changes():
    columns = "{a: STRING, b: STRING, n: INT64, d: NUMERIC, t: TIMESTAMP, f: FLOAT64, y: BOOL}"
    decoder = Decoder(parse_spec(f"name: events\nkey: [a, b, n, d, t, f, y]\ncolumns: {columns}"))
    event = {"a": "ab", "b": "c", "n": 2**53, "d": 1.5, "t": "2024-01-01T00:00:00Z", "f": 0.0, "y": True}
    same = event | {"d": "1.50", "t": "2024-01-01T01:00:00+01:00", "f": -0.0}
    others = [event | {"n": 2**53 + 1}, event | {"a": "a", "b": "bc"}]
    decoded = decoder.decode(messages_of([event, same, *others, event | {"a": ""}, event | {"n": None}]))
    keys = [key.hex() for key in decoded.rows["_key"].to_pylist()]
    assert keys[0] == keys[1] == "f77aa93147c70bbdcbcd9ae4380271b9"
    assert len(set(keys)) == 3
    assert decoded.reasons.to_pylist()[4:] == ["a: the key is null or empty", "n: the key is null or empty"]


def test_the_day_is_the_events_own_or_else_its_arrivals():
    decoder = Decoder(parse_spec("name: events\ntime: t\ntimezone: Asia/Tokyo\ncolumns: {t: TIMESTAMP, n: INT64}"))
    times = ["2024-01-01T15:00:00Z", "0001-01-01T12:00:00Z", "9999-12-31T23:00:00Z", "soon", None]
    batch = messages_of([{"t": time, "n": "bad"} for time in times])
    decoded = decoder.decode(batch)
    assert list(map(str, decoded.days.to_pylist())) == ["2024-01-02", "0001-01-01", *["2024-06-01"] * 3]
    assert decoded.dated.tolist() == [True, True, False, False, False]
    placed = decoder.place(batch)
    days, dated = placed.days, placed.dated
    assert (days, dated.tolist()) == (decoded.days, decoded.dated.tolist())


def test_expr_where_and_rules():
    spec = """
columns:
  kind: STRING
  price: NUMERIC
  n: INT64
  each: {type: NUMERIC, expr: price * price * price / n}
  half: {type: INT64, expr: n / 2}
where: kind != 'click'
rules:
  has a code: CAST(kind AS INT64) > 0
"""
    events = [
        {"kind": "7", "price": "1234.5", "n": 2},
        {"kind": "click", "n": 2},
        {"n": 2},
        {"kind": "1.7", "n": 2},
        {"kind": "7", "price": 1, "n": 0},
        {"kind": "7", "n": 3},
    ]
    assert outcomes(spec, events) == [
        {"kind": "7", "price": "1234.5", "n": 2, "each": "940682981.8125", "half": 1},
        "filtered by where",
        "filtered by where",
        "has a code",
        "each: its expr fails on this row",
        "half: not a whole number",
    ]


def test_a_rule_with_a_subquery_fails_only_the_row_it_cannot_run_on():
    spec = "columns: {l: {type: INT64, repeated: true}}\nrules:\n  ok: (SELECT MIN(1 / x) FROM UNNEST(l) AS x) > 0"
    assert outcomes(spec, [{"l": [1]}, {"l": [0]}, {"l": [2]}]) == [{"l": [1]}, "ok", {"l": [2]}]


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("fair > 0", "fair"),
        ("fare >", "not valid GoogleSQL"),
        ("fare + 1", "type BOOL"),
        ("RAND() > 0.5", "a replay must give"),
        ("SUM(fare) > 0", "one row's columns"),
        ("fare IN (SELECT 1 FROM other)", "one row's columns"),
        ("TRUE; DROP TABLE x", "one SQL statement"),
    ],
)
def test_a_wrong_rule_is_reported_under_its_key(rule, complaint):
    with pytest.raises(UsageError, match=f"rules.mine: .*{complaint}"):
        outcomes(f"columns: {{fare: NUMERIC}}\nrules:\n  mine: {rule}", [])


LOOKUP = """
columns: {zone: INT64}
lookups:
  zones: {file: zones.csv, match: {zone: Id}, take: {town: Town, rate: {from: Rate, type: NUMERIC}}, missing: %s}
"""


def looked_up(folder, text, missing="reject"):
    (folder / "zones.csv").write_text(text)
    lookups = read_lookups(parse_spec("name: events\n" + LOOKUP % missing, folder), None)
    return outcomes(LOOKUP % missing, [{"zone": 7}, {"zone": 8}, {}], lookups)


def test_lookups_match_by_value_and_reject_or_keep_the_rest(tmp_path):
    text = "ID;town;rate\r\n7.0;Ely;0,5\r\n;Nowhere;1\r\n"
    found = {"zone": 7, "town": "Ely", "rate": "0.5"}
    assert looked_up(tmp_path, text) == [found, *["no match in the lookup zones"] * 2]
    assert looked_up(tmp_path, text, "keep")[:2] == [found, {"zone": 8, "town": None, "rate": None}]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("Id,Town,Rate\n7,a,1\n07,b,2\n", "two rows match 7"),
        ("Id,Place,Rate\n7,a,1\n", "no column 'Town'; it has Id, Place, Rate"),
        ("Id,Town,Rate\n7,a,1\n8,b,high\n", "row 2 of zones.csv: rate: not a number"),
        ("Id,Town,Rate\n7,a,1\n8,b,2\n9,c\n", "line 4"),
        ("Id,Town,Rate\n", "has no rows"),
    ],
)
def test_a_wrong_lookup_stops_the_job_before_it_starts(tmp_path, text, complaint):
    with pytest.raises(UsageError, match=f"lookups.zones: .*{complaint}"):
        looked_up(tmp_path, text)
