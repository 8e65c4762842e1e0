import json
import random
from decimal import Decimal

import pytest
from google.protobuf import descriptor_pb2, json_format

from headrace.errors import UsageError
from headrace.services.pubsub.wire import field
from tests.codecs.support import AS_JSON, codec, read, round_trip
from tests.support.decoding import outcomes
from tests.support.schemas import descriptor_set, message_class, protobuf_encoder


def schema_of(syntax="proto3", **fields):
    messages = {"Event": fields, "Inner": {"unit_count": "int32"}}
    return descriptor_set(messages, {"Colour": ["NONE", "RED", "BLUE"]}, syntax=syntax)


NESTED = {"b": [1, 2.5, None, {}, []], "a": {"c": "x", "d": True}}
#: A type, a value in Protobuf's JSON form, the column that reads it, and what a query then shows.
CASES = [
    ("sint64", str(-(2**63)), "INT64", -(2**63)),
    ("uint64", str(2**64 - 1), "NUMERIC", str(2**64 - 1)),
    ("float", 0.1, "FLOAT64", 0.1),
    ("double", 1e-300, "FLOAT64", 1e-300),
    ("string", 'é"\n😀', "STRING", 'é"\n😀'),
    ("bytes", "AP8=", "BYTES", "AP8="),
    ("Colour", "BLUE", "STRING", "BLUE"),
    ("Colour", 7, "STRING", "7"),
    ("Colour", None, "STRING", "NONE"),
    ("int32", None, "INT64", 0),
    ("bool", None, "BOOL", False),
    ("bytes", None, "BYTES", ""),
    ("optional int32", None, "INT64", None),
    ("optional int32", 0, "INT64", 0),
    ("oneof:choice string", "", "STRING", ""),
    ("oneof:choice string", None, "STRING", None),
    ("repeated float", [0.1, 2.5], "{type: FLOAT64, repeated: true}", [0.1, 2.5]),
    ("Inner", {"unitCount": 1}, "{type: RECORD, fields: {unit_count: INT64}}", {"unit_count": 1}),
    ("repeated Inner", [{}], "JSON", [{"unit_count": 0}]),
    ("map<int64, Colour>", {"10": "RED", "-1": "NONE"}, "JSON", {"-1": "NONE", "10": "RED"}),
    ("map<bool, Inner>", {"true": {}}, "JSON", {"true": {"unit_count": 0}}),
    ("google.protobuf.Timestamp", "1969-12-31T23:59:59.250Z", "TIMESTAMP", "1969-12-31T23:59:59.250000Z"),
    ("google.protobuf.Timestamp", "2024-03-05T01:02:03.000001999Z", "TIMESTAMP", "2024-03-05T01:02:03.000001Z"),
    ("google.protobuf.Timestamp", None, "TIMESTAMP", None),
    ("google.protobuf.Duration", "-100.000000001s", "NUMERIC", "-100.000000001"),
    ("google.protobuf.Duration", "100s", "INT64", 100),
    ("google.protobuf.Int64Value", "0", "INT64", 0),
    ("google.protobuf.FloatValue", 0.1, "FLOAT64", 0.1),
    ("google.protobuf.StringValue", "", "STRING", ""),
    ("google.protobuf.Struct", NESTED, "JSON", NESTED),
    ("google.protobuf.Value", "x", "JSON", "x"),
    ("google.protobuf.FieldMask", "a,b", "JSON", {"paths": ["a", "b"]}),
    (
        "google.protobuf.Any",
        {"@type": "x/shop.Inner", "unitCount": 1},
        "JSON",
        {"@type": "x/shop.Inner", "unit_count": 1},
    ),
    ("google.type.Date", {"year": 2024, "month": 3, "day": 5}, "DATE", "2024-03-05"),
    ("google.type.TimeOfDay", {"hours": 1, "nanos": 4000}, "TIME", "01:00:00.000004"),
    ("google.type.Decimal", {"value": "1.234"}, "NUMERIC", "1.234"),
]


@pytest.mark.parametrize(("kind", "value", "column", "shown"), CASES, ids=lambda part: str(part)[-20:])
def test_each_type_reaches_its_column_exactly_in_both_encodings_and_can_be_sent_again(kind, value, column, shown):
    schema, event = schema_of(the_value=kind), {} if value is None else {"theValue": value}
    made = codec(schema)

    binary, text = made.to_json(
        [protobuf_encoder(schema)(event), json.dumps(event).encode()], [None, json.dumps(AS_JSON)]
    )

    assert binary == text
    assert outcomes(f"columns: {{the_value: {column}}}", [binary]) == [
        {"the_value": None if shown == "" and kind == "bytes" else shown}
    ]
    for attributes in None, AS_JSON:
        assert round_trip(made, binary, attributes) == json.loads(binary, parse_float=Decimal)


def test_what_is_sent_is_what_googles_library_reads():
    schema = schema_of(at="google.protobuf.Timestamp", n="int64", ok="bool", c="Colour", gone="optional int32")
    row = {"at": "2024-03-05 01:00", "n": "9007199254740993", "ok": "Yes", "c": "RED", "gone": ""}
    body, _ = codec(schema, "timezone: Europe/Paris").from_json(json.dumps(row).encode())

    sent = json_format.MessageToDict(message_class(schema).FromString(body))
    assert sent == {"at": "2024-03-05T00:00:00Z", "n": "9007199254740993", "ok": True, "c": "RED"}


def test_an_empty_cell_gives_way_to_another_member_of_its_oneof():
    made = codec(schema_of(a="oneof:x string", b="oneof:x string", c="oneof:x bytes"))
    assert round_trip(made, {"a": "", "b": "set", "c": ""}) == {"a": None, "b": "set", "c": None}


def test_a_newer_revision_still_reads():
    newer = descriptor_set({"Event": {"c": "Colour", "more": "string"}}, {"Colour": ["NONE", "RED", "BLUE", "PINK"]})
    event = {"c": "PINK", "more": "x"}
    for syntax in "proto2", "proto3":
        made = codec(schema_of(syntax, c="Colour"))
        assert read(made, protobuf_encoder(newer)(event)) == {"c": 3}
        assert read(made, json.dumps(event).encode(), AS_JSON) == {"c": "PINK"}


@pytest.mark.parametrize("value", ["NaN", "-Infinity"])
def test_a_float_that_is_not_finite_is_rejected_by_its_column(value):
    schema = schema_of(v="float")
    texts = codec(schema).to_json([protobuf_encoder(schema)({"v": value})], [None])
    assert outcomes("columns: {v: FLOAT64}", texts)[0].startswith("v: not a number")


def nested(levels):
    body = b""
    for _ in range(levels):
        body = field(1, body)
    return body


@pytest.mark.parametrize(
    ("schema", "body", "reason"),
    [
        (schema_of(v="string"), b"\x0a\xff\xff\xff\xff\x07", "cut short"),
        (schema_of(v="string"), b"\x0a\x01\xff", "not a shop.Event"),
        (schema_of("proto2", v="string"), b"\x0a\x01\xff", "not valid UTF-8"),
        (schema_of(v="string"), b"\x08\x01", "v: it does not have the schema's type"),
        (schema_of(v="string"), b'{"v": "a"}', "looks like JSON"),
        (schema_of(v="Event"), nested(200), "nested too deeply"),
        (schema_of(v="string"), b"\x13" * 1_000_000, "nested over the limit"),
        (schema_of(v="google.protobuf.Timestamp"), field(1, b"\x10\xff\xff\xff\xff\x07"), "nanos"),
        (schema_of(v="repeated bool"), field(1, bytes(3_000_000)), "over the limit"),
        (
            schema_of(v="repeated Event", **{f"n{n}": "int64" for n in range(500)}),
            b"\x0a\x00" * 10**6,
            "over the limit",
        ),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_bad_body_is_rejected(schema, body, reason):
    assert reason in read(codec(schema), body)


def test_a_large_body_within_the_limits_is_read():
    schema = schema_of(s="string", d="repeated double", i="repeated Inner", f="fixed32")
    event = {"s": "x" * 1_000_000, "d": [0.5] * 1_000, "i": [{"unit_count": 300}] * 1_000, "f": 1}
    assert read(codec(schema), protobuf_encoder(schema)(event)) == event


def test_damaged_bodies_never_raise():
    schema = schema_of(**{f"v{n}": case[0] for n, case in enumerate(CASES)})
    event = {f"v{n}": case[1] for n, case in enumerate(CASES) if case[1] is not None}
    rng, made = random.Random(1), codec(schema)
    for good, attributes in (protobuf_encoder(schema)(event), None), (json.dumps(event).encode(), AS_JSON):
        for _ in range(300):
            at = rng.randrange(len(good))
            assert "failed with" not in read(made, good[:at] + rng.randbytes(1) + good[at + 1 :], attributes)
    for odd in None, True, 1.5, "x", "\u0000", [None], {"a": []}, 10**400:
        for name in event:
            assert "failed with" not in read(made, json.dumps({name: odd}).encode(), AS_JSON), (name, odd)


@pytest.mark.parametrize(
    ("schema", "event", "problem"),
    [
        (schema_of(v="Inner"), {"v": {"units": 1}}, "v: the schema has no field 'units'"),
        (schema_of(v="uint32"), {"v": -1}, "unsigned 32-bit"),
        (schema_of(v="Colour"), {"v": "PINK"}, "one of NONE, RED, BLUE"),
        (schema_of(v="repeated int32"), {"v": [1, None]}, "got null"),
        (schema_of(a="oneof:x int32", b="oneof:x int32"), {"a": 1, "b": 2}, "only one of a and b"),
        (schema_of(v="google.protobuf.Struct"), {"v": {"n": 2**53 + 1}}, "would round"),
        (schema_of("proto2", v="required int32"), {}, "v: it is required"),
        (schema_of(v="int32"), [1], "expected an object"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_an_event_that_does_not_fit_is_refused(schema, event, problem):
    with pytest.raises(UsageError, match=problem):
        round_trip(codec(schema), event)


def test_a_descriptor_set_needs_its_imports_unless_they_are_standard():
    files = descriptor_pb2.FileDescriptorSet.FromString(schema_of(v="google.protobuf.Duration"))
    del files.file[:-1]
    with pytest.raises(UsageError, match=r"imports google/type/date\.proto.*--include_imports"):
        codec(files.SerializeToString())
    del files.file[0].dependency[-3:]
    assert round_trip(codec(files.SerializeToString()), {"v": 2}) == {"v": 2}


def test_a_wrong_file_or_type_is_refused():
    with pytest.raises(UsageError, match="not a descriptor set"):
        codec(b'syntax = "proto3";')
    with pytest.raises(UsageError, match=r"no message Event.*shop\.Event, shop\.Inner"):
        codec(schema_of(v="int32"), type="Event")


def test_numbers_that_a_proto2_enum_lacks_keep_their_places_in_lists_and_maps():
    fields = {"all": "repeated Colour", "by": "map<string, Colour>"}
    newer = descriptor_set({"Event": fields}, {"Colour": ["NONE", "RED", "BLUE", "PINK"]})
    body = protobuf_encoder(newer)({"all": ["RED", "PINK", "BLUE"], "by": {"a": "PINK", "b": "RED"}})
    assert read(codec(schema_of("proto2", **fields)), body) == {"all": ["RED", 3, "BLUE"], "by": {"a": 3, "b": "RED"}}


def test_an_any_is_unpacked_only_if_its_type_is_known_and_fits():
    made = codec(schema_of(v="google.protobuf.Any"))

    def packed(name, value):
        return read(made, field(1, field(1, name) + field(2, value)))

    assert packed(b"x/google.protobuf.Duration", b"\x08\x05")["v"] == {
        "@type": "x/google.protobuf.Duration",
        "value": 5,
    }
    assert packed(b"x/shop.Other", b"\x08\x01")["v"] == {"type_url": "x/shop.Other", "value": "CAE="}
    assert packed(b"x/shop.Inner", b"\x08")["v"] == {"type_url": "x/shop.Inner", "value": "CA=="}
    assert "over the limit" in packed(b"x/google.protobuf.ListValue", b"\x0a\x00" * 10**6)


@pytest.mark.parametrize(
    ("fields", "change"),
    [
        ({"b": "int64", "a": "int32"}, "a in shop.Event has moved from place 1 to 2"),
        ({"a": "sint32", "b": "int64"}, "shop.Event.a was int32, and is now sint32"),
        ({"renamed": "int64", "b": "int64", "added": "string"}, None),
    ],
)
def test_an_edit_is_told_from_one_that_would_misread_old_bodies(fields, change):
    changes = codec(schema_of(a="int32", b="int64")).changes_to(codec(schema_of(**fields)))
    assert changes.get(("default", "s")) == change
