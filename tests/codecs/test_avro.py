import io
import json
import math
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest

from headrace.errors import UsageError
from tests.codecs.support import AS_JSON, codec, read, round_trip
from tests.files.support import avro, events
from tests.support.decoding import outcomes
from tests.support.schemas import TIMESTAMP_MICROS, avro_encoder, avro_record, avro_schema


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


ID = UUID("12345678-1234-5678-1234-567812345678")
PRICE = logical("bytes", "decimal", precision=38, scale=9)
COLOUR = {"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]}
#: A type, a value as fastavro takes it, the column that reads it, and what a query then shows.
CASES = [
    ("long", -(2**63), "INT64", -(2**63)),
    ("float", 0.1, "FLOAT64", 0.1),
    ("double", 1e-300, "FLOAT64", 1e-300),
    ("boolean", True, "BOOL", True),
    ("string", 'é"\n😀', "STRING", 'é"\n😀'),
    ("bytes", b"\x00\xff", "BYTES", "AP8="),
    ({"type": "fixed", "name": "Two", "size": 2}, b"\xfe\x01", "BYTES", "/gE="),
    (COLOUR, "BLUE", "STRING", "BLUE"),
    (PRICE, Decimal("-12345678901234567890123456789.000000001"), "STRING", "-12345678901234567890123456789.000000001"),
    (logical("fixed", "decimal", name="D", size=4, precision=6, scale=2), Decimal("-0.05"), "NUMERIC", "-0.05"),
    (logical("string", "uuid"), ID, "STRING", str(ID)),
    (logical("fixed", "uuid", name="U", size=16), ID.bytes, "STRING", str(ID)),
    (logical("int", "date"), date(1969, 12, 31), "DATE", "1969-12-31"),
    (logical("int", "time-millis"), time(1, 2, 3, 4000), "TIME", "01:02:03.004000"),
    (logical("long", "time-micros"), time(23, 59, 59, 999999), "TIME", "23:59:59.999999"),
    (logical("long", "timestamp-millis"), -1, "TIMESTAMP", "1969-12-31T23:59:59.999000Z"),
    (TIMESTAMP_MICROS, datetime(9999, 12, 31, 1, 2, 3, 4, UTC), "TIMESTAMP", "9999-12-31T01:02:03.000004Z"),
    (logical("long", "timestamp-nanos"), 1_000_001_999, "TIMESTAMP", "1970-01-01T00:00:01.000001Z"),
    (logical("long", "local-timestamp-micros"), 1, "DATETIME", "1970-01-01T00:00:00.000001"),
    (["null", TIMESTAMP_MICROS], 1, "TIMESTAMP", "1970-01-01T00:00:00.000001Z"),
    (["null", "long"], None, "INT64", None),
    (["string", "long"], 7, "JSON", 7),
    ({"type": "array", "items": "float"}, [0.1, 2.5], "{type: FLOAT64, repeated: true}", [0.1, 2.5]),
    ({"type": "map", "values": ["null", COLOUR]}, {"a": "RED", "b": None}, "JSON", {"a": "RED", "b": None}),
    (["null", avro_record({"n": "int"}, "a.Inner")], {"n": 1}, "{type: RECORD, fields: {n: INT64}}", {"n": 1}),
]


@pytest.mark.parametrize(("kind", "value", "column", "shown"), CASES, ids=lambda part: str(part)[:20])
def test_each_type_reaches_its_column_exactly_and_can_be_sent_again(kind, value, column, shown):
    schema = avro_schema({"v": kind})
    made, body = codec(schema), avro_encoder(schema)({"v": value})

    [text] = made.to_json([body], [None])

    assert outcomes(f"columns: {{v: {column}}}", [text]) == [{"v": shown}]
    assert made.from_json(text) == (body, {})
    assert read(made, *made.from_json(text, AS_JSON)) == read(made, body)


def test_the_json_encoding_that_fastavro_writes_reads_as_the_binary_does():
    inner = avro_record({"c": COLOUR}, "a.Inner")
    schema = avro_schema({"p": PRICE, "t": ["null", TIMESTAMP_MICROS], "b": "bytes", "r": ["null", "long", inner]})
    event = {"p": Decimal("-1.5"), "t": datetime(2024, 3, 5, tzinfo=UTC), "b": b"\xff\x00", "r": {"c": "BLUE"}}
    text = io.StringIO()
    fastavro.json_writer(text, json.loads(schema), [event])

    expected = {"p": Decimal("-1.5"), "t": "2024-03-05T00:00:00Z", "b": "/wA=", "r": {"c": "BLUE"}}
    assert read(codec(schema), text.getvalue().encode(), AS_JSON) == expected
    assert read(codec(schema), avro_encoder(schema)(event)) == expected
    assert "needs the attribute googclient_schemaencoding=JSON" in read(codec(schema), text.getvalue().encode())


@pytest.mark.parametrize(
    ("kind", "value", "column"),
    [("double", math.nan, "FLOAT64"), ("float", -math.inf, "FLOAT64"), (TIMESTAMP_MICROS, 2**62, "TIMESTAMP")],
)
def test_a_value_that_no_column_holds_is_rejected_by_its_column(kind, value, column):
    schema = avro_schema({"v": kind})
    [reason] = outcomes(
        f"columns: {{v: {column}}}", codec(schema).to_json([avro_encoder(schema)({"v": value})], [None])
    )
    assert reason.startswith("v: ")


HUGE = b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f"


@pytest.mark.parametrize(
    ("kind", "body", "reason"),
    [
        ("long", b"\x02\x02", "bytes are left over"),
        ("string", b"\x06ab", "cut short"),
        ("string", b"\x02\xff", "does not follow"),
        ("string", HUGE, "cut short"),
        (COLOUR, b"\x01", "does not follow"),
        (["null", "long"], b"\x01\x02", "does not follow"),
        ({"type": "array", "items": "long"}, HUGE, "cut short"),
        ({"type": "array", "items": "null"}, HUGE, "over the limit"),
        ({"type": "array", "items": avro_record({}, "Nothing")}, HUGE, "over the limit"),
        (["null", "Event"], b"\x02" * 1_000_000, "nested over the limit"),
        ({"type": "array", "items": "Event"}, b"\x02" * 1_000_000, "nested over the limit"),
        (
            {"type": "array", "items": avro_record({"b": "boolean"} | {f"n{n}": "null" for n in range(500)}, "Wide")},
            HUGE + bytes(100_000),
            "over the limit",
        ),
    ],
    ids=lambda part: str(part)[:20],
)
def test_a_bad_body_is_rejected(kind, body, reason):
    assert reason in read(codec(avro_schema({"v": kind})), body)


def test_a_recursive_record_and_a_top_level_list_are_read():
    tree = avro_schema({"n": "float", "below": {"type": "array", "items": "Event"}})
    event = {"n": 1.5, "below": [{"n": 2.5, "below": []}]}
    assert read(codec(tree), avro_encoder(tree)(event)) == event
    batch = json.dumps({"type": "array", "items": avro_record({"c": COLOUR, "d": "Colour"})}).encode()
    assert round_trip(codec(batch), [{"c": "RED", "d": "BLUE"}]) == [{"c": "RED", "d": "BLUE"}]


def test_damaged_bodies_never_raise():
    schema = avro_schema({f"v{n}": case[0] for n, case in enumerate(CASES) if "'values'" not in str(case[0])})
    body = avro_encoder(schema)({f"v{n}": case[1] for n, case in enumerate(CASES)})
    rng, made = random.Random(1), codec(schema)
    for good, attributes in (body, None), made.from_json(made.to_json([body], [None])[0], AS_JSON):
        for _ in range(300):
            at = rng.randrange(len(good))
            assert "failed with" not in read(made, good[:at] + rng.randbytes(1) + good[at + 1 :], attributes)


V1, V2 = avro_schema({"id": "string"}), avro_schema({"n": "long", "id": "string"})


def test_the_revision_id_chooses_the_schema():
    old, new = avro_encoder(V1)({"id": "a"}), avro_encoder(V2)({"id": "a", "n": 1})
    made = codec({"r1": V1, "r2": V2})

    assert read(made, old, {"googclient_schemarevisionid": "r1"}) == {"id": "a"}
    assert read(made, new, {"googclient_schemarevisionid": "r2"}) == {"n": 1, "id": "a"}
    assert 'message.schema has no revision "r3"' in read(made, new, {"googclient_schemarevisionid": "r3"})
    assert "`default` in message.schema" in read(made, old)
    assert read(codec({"default": V1, "r2": V2}), old) == {"id": "a"}
    assert "left over" in read(codec(V1), new, {"googclient_schemarevisionid": "r2"})
    assert made.from_json(b'{"id": "a", "n": 1}') == (new, {"googclient_schemarevisionid": "r2"})
    assert made.from_json(b'{"id": "a"}', {"googclient_schemarevisionid": "r1"})[0] == old


def test_a_tables_texts_are_encoded():
    fields = {"n": "long", "p": PRICE, "t": TIMESTAMP_MICROS, "ok": "boolean", "gone": ["null", "int"], "s": "string"}
    fields |= {"tags": {"type": "array", "items": "int"}, "usual": "bytes", "na": ["null", "double"]}
    made = codec(avro_schema(fields, usual="\xff"), "timezone: Europe/Paris\nnulls: [N/A]")
    row = {"n": "9007199254740993", "p": "0.10", "t": "2024-03-05 01:00", "ok": "yes", "gone": "", "s": ""}

    assert round_trip(made, row | {"tags": "[1, 2]", "na": "N/A"}) == {
        **{"n": 9007199254740993, "p": Decimal("0.1"), "t": "2024-03-05T00:00:00Z", "ok": True, "gone": None, "s": ""},
        **{"tags": [1, 2], "usual": "/w==", "na": None},
    }


@pytest.mark.parametrize(
    ("kind", "event", "problem"),
    [
        ("int", {"v": 1, "extra": 2}, "no field 'extra'"),
        (["null", avro_record({"n": "int"}, "In")], {"v": {"n": 1, "m": 2}}, "v: the schema has no field 'm'"),
        ("int", {}, "v: it is missing"),
        ("int", {"v": 2**31}, "32-bit"),
        ("long", {"v": 1.5}, "not a whole number"),
        ("long", {"v": True}, "got a boolean"),
        ("float", {"v": 1e300}, "outside the range"),
        ("double", {"v": "1,5"}, "expected a number"),
        ("string", {"v": None}, "got null"),
        (logical("bytes", "decimal", precision=4, scale=2), {"v": "1.234"}, "more than 2 decimals"),
        (logical("bytes", "decimal", precision=4, scale=2), {"v": 100}, "more than the 4 digits"),
        (TIMESTAMP_MICROS, {"v": "03/04/2024"}, "expected a time"),
        (COLOUR, {"v": "GREEN"}, "one of RED, BLUE"),
        (["int", "boolean"], {"v": "x"}, "fits none of int, boolean"),
    ],
)
def test_an_event_that_does_not_fit_is_refused(kind, event, problem):
    with pytest.raises(UsageError, match=problem):
        round_trip(codec(avro_schema({"v": kind})), event)


@pytest.mark.parametrize("content", [b"{", b"{}", b'{"type": "Nowhere"}', b"[" * 5000, b'["int", "int"]'])
def test_a_bad_schema_is_refused(content):
    with pytest.raises(UsageError, match=r"message\.schema: s: not an Avro schema"):
        codec(content)


CHANGE = ["null", avro_record({"id": "string"}, "shop.Created"), avro_record({"id": "string"}, "shop.Deleted")]


def test_a_union_of_records_says_which_one_it_holds():
    schema = avro_schema({"v": CHANGE, "last": "shop.Deleted"})
    made, last = codec(schema), {"last": {"id": "z"}}
    body = avro_encoder(schema)({"v": ("shop.Deleted", {"id": "a"})} | last)
    event = {"v": {"@type": "shop.Deleted", "id": "a"}} | last

    assert read(made, body) == round_trip(made, event, AS_JSON) == event
    assert made.from_json(json.dumps({"v": {"@type": "Deleted", "id": "a"}} | last).encode())[0] == body
    with pytest.raises(UsageError, match=r"fits both shop\.Created and shop\.Deleted, so name one in its field @type"):
        round_trip(made, {"v": {"id": "a"}} | last)
    assert events(avro({"v": CHANGE}, [{"v": ("shop.Deleted", {"id": "a"})}]), "a.avro") == [{"v": event["v"]}]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"a": "long", "b": "long"}, {"b": "long", "a": "int"}),
        ({"a": ["null", "long"], "b": ["null", "string"]}, {"b": ["null", "string"], "a": ["null", "long"]}),
        ({"v": COLOUR}, {"v": COLOUR | {"symbols": ["BLUE", "RED"]}}),
        ({"v": PRICE}, {"v": PRICE | {"scale": 2}}),
        ({"v": TIMESTAMP_MICROS}, {"v": logical("long", "timestamp-millis")}),
        ({"v": CHANGE}, {"v": [CHANGE[0], CHANGE[2], CHANGE[1]]}),
    ],
)
def test_revisions_that_would_give_one_body_other_values_are_refused(one, other):
    with pytest.raises(UsageError, match=r"fit both r1\.schema and r2\.schema"):
        codec({"r1": avro_schema(one), "r2": avro_schema(other)})


def test_revisions_may_rename_widen_and_add():
    one = avro_schema({"a": "int", "c": COLOUR, "r": ["null", avro_record({"x": "long"}, "In")]})
    wider = COLOUR | {"symbols": ["RED", "BLUE", "PINK"]}
    other = avro_schema({"b": "long", "c": wider, "r": ["null", avro_record({"y": "long", "x": "long"}, "In")]})
    assert round_trip(codec({"r1": one, "r2": other}), {"b": 1, "c": "PINK"}) == {"b": 1, "c": "PINK", "r": None}
