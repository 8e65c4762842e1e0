"""`init` on samples as real producers write them."""

import json
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from bson import Binary, Decimal128, Int64, ObjectId, json_util

from headrace.producer.infer.preview import checked_decoder, offline
from headrace.spec import parse_spec
from tests.files.test_init import drafted

THEN, NOW = "2019-01-02T03:04:05Z", "2024-03-05T10:00:00Z"


@pytest.mark.parametrize("options", [json_util.CANONICAL_JSON_OPTIONS, json_util.RELAXED_JSON_OPTIONS])
def test_mongodbs_documents_get_plain_columns(options):
    documents = [
        {
            "_id": ObjectId(f"65e6ed20aabbccddeeff001{n}"),
            "created": datetime(2024, 3, 5, 10, tzinfo=UTC),
            "views": Int64(2**53 + 1),
            "rate": Decimal128("0.125"),
            "exact": Decimal128("0.1234567890123"),
            "score": [0.125, float("nan")][n],
            "token": Binary.from_uuid(uuid.UUID(int=5)),
            "blob": b"ab",
            "sizes": [1, 2],
            "owner": {"id": ObjectId("65e6ed20aabbccddeeff0011"), "scale": 3},
        }
        for n in range(2)
    ]
    spec, _, result = drafted("".join(json_util.dumps(d, json_options=options) + "\n" for d in documents), "a.jsonl")
    kinds = "STRING TIMESTAMP INT64 NUMERIC STRING FLOAT64 STRING BYTES INT64 RECORD"
    assert " ".join(column.type for column in spec.columns.values()) == kinds
    assert (spec.key, spec.time, result.rows[1]["views"], result.rows[1]["score"]) == (
        ["_id"],
        "created",
        2**53 + 1,
        None,
    )


def test_kafka_connects_schema_gives_the_types():
    decimal = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    fields = [
        decimal | {"field": "unit price"},
        decimal | {"field": "refund"},
        {"field": "prices", "type": "array", "items": decimal},
        {"field": "born", "type": "int32", "name": "io.debezium.time.Date"},
        {"field": "seen", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
        {"field": "ratio", "type": "struct", "name": "io.debezium.data.VariableScaleDecimal"},
        {"field": "code", "type": "string"},
    ]
    top = [{"field": "after", "type": "struct", "fields": fields}, {"field": "ts_ms", "type": "int64"}]
    after = {"unit price": "BNI=", "refund": None, "prices": ["BNI="], "born": -1, "seen": 1690366967048491}
    after |= {"ratio": {"scale": 3, "value": "BNI="}, "code": "1.50"}
    event = {"schema": {"type": "struct", "fields": top}, "payload": {"after": after, "ts_ms": 1709632800000}}
    spec, _, result = drafted([event, event])
    row = result.rows[0]["payload"]["after"]
    assert [row["unit_price"], *row["prices"], row["ratio"]] == list(map(Decimal, ["12.34", "12.34", "1.234"]))
    assert (str(row["born"]), row["code"]) == ("1969-12-31", "1.50") and "10:22:47.048491" in str(row["seen"])
    assert spec.columns["payload"].fields["after"].fields["refund"].scale == 2
    assert spec.columns[spec.time].sources == ["payload.ts_ms"] and spec.ignore == ["schema"]


def test_kafka_connects_schema_shapes_the_fields_that_the_sample_leaves_null():
    price = {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    price["parameters"] = {"scale": "2"}
    fields = [price, {"field": "prices", "type": "array", "items": price}, {"field": "labels", "type": "map"}]
    fields += [{"field": "grid", "type": "array", "items": {"type": "array", "items": {"type": "int32"}}}]
    top = [{"field": name, "type": "struct", "fields": fields} for name in ("before", "after")]
    after = {"price": "BNI=", "prices": [], "labels": None, "grid": None}
    spec = drafted([{"schema": {"type": "struct", "fields": top}, "payload": {"before": None, "after": after}}])[0]
    for record in spec.columns["payload"].fields.values():
        assert [(each.type, each.scale, each.repeated) for each in record.fields.values()] == [
            *(("NUMERIC", 2, False), ("NUMERIC", 2, True)),
            *(("JSON", None, False), ("JSON", None, False)),
        ]


@pytest.mark.parametrize("names", [("traceId", "spanId", "parentSpanId"), ("trace_id", "span_id", "parent_span_id")])
def test_opentelemetrys_ids_stay_text_and_a_span_is_known_within_its_trace(names):
    span = dict(zip(names, ["5b8efff798038103d269b633813fc60c", "1234567890123456", "7000000000000001"], strict=True))
    spec, _, result = drafted(json.dumps(span) + "\n", "spans.jsonl")
    assert (result.rows, spec.key) == ([span], list(names[:2]))


def test_a_decimal_with_no_schema_gets_a_note():
    assert "format: base64_decimal" in drafted([{"price": "BNI="}, {"price": "AeJA"}])[1]


def test_counts_and_texts_in_one_field_get_a_list_of_formats():
    spec, _, result = drafted([{"at": 1709632800000}, {"at": NOW}])
    assert spec.columns["at"].format == ["epoch_ms", "iso8601"] and result.rows[0] == result.rows[1]


def test_pythons_nan_and_half_an_emoji_do_not_hide_the_first_line():
    lines = json.dumps({"x": float("nan"), "text": "a\ud83d"}) + "\n" + json.dumps({"x": 0.125, "text": "b"}) + "\n"
    for name in ("sample.jsonl", "sample.json", "sample"):
        spec, _, result = drafted(lines, name)
        assert (spec.columns["x"].type, result.rows[0]) == ("FLOAT64", {"x": None, "text": "a\ufffd"})


@pytest.mark.parametrize(
    ("field", "value"),
    [("user_pseudo_id", "1234567890.170000000"), ("visitor", "1234567890.1700000000"), ("clientId", "12.10")],
)
def test_an_id_with_a_point_stays_text(field, value):
    assert drafted([{field: value}])[2].rows == [{field: value}]
    assert drafted(f"n,{field}\n1,{value}\n")[2].rows[0][field] == value


REPOSITORY = {"id": 1, "created_at": THEN, "updated_at": THEN}
OBJECT = {"bucket": "b", "metageneration": "1", "timeCreated": THEN, "updated": NOW}


@pytest.mark.parametrize(
    ("event", "source"),
    [
        ({"action": "started", "repository": REPOSITORY}, None),
        ({"action": "closed", "issue": {"created_at": THEN, "closed_at": NOW}, "repository": REPOSITORY}, None),
        ({"starred_at": NOW, "repository": REPOSITORY}, "starred_at"),
        ({"created": NOW, "data": {"object": {"created": THEN}}}, "created"),
        ({"kind": "a", "meta": {"timestamp": NOW}, "user": {"created_at": THEN}}, "meta.timestamp"),
        ({"order": {"id": 1, "created_at": NOW}}, "order.created_at"),
        (OBJECT, None),
        ({"time_deleted": NOW, "time_created": THEN}, None),
        ({"data": OBJECT | {"timeDeleted": NOW}, "time": NOW}, "time"),
        ({"created_at": THEN, "time_deleted": NOW, "event_time": NOW}, "event_time"),
    ],
)
def test_the_time_is_the_events_own_or_none(event, source):
    spec, notes, _ = drafted([event])
    assert (spec.time and (spec.columns[spec.time].sources or [spec.time])[0]) == source
    assert ("No time is clearly the event's own" in notes) == (source is None)


def test_check_leaves_out_an_expr_that_reads_a_lookup_from_a_table():
    spec, notes = offline(
        parse_spec("""
name: events
lookups: {rates: {table: rates, match: {currency: code}, take: {rate: rate}}}
columns: {currency: STRING, euros: {type: NUMERIC, expr: 2 * rate, required: true}}
rules: {positive: euros > 0}
""")
    )
    assert checked_decoder(spec).columns.names == ["currency", "euros"] and not spec.rules
    assert any(note.startswith("columns.euros.expr is not applied") for note in notes)
