import json

import pytest

from headrace import Pipeline
from headrace.errors import UsageError
from tests.support.schemas import TIMESTAMP_MICROS, avro_record, avro_schema, descriptor_set

AT = "2024-03-05T10:00:00Z"


def drafted(folder, name, content, event, **options):
    """The spec, its notes, and the row that it makes of the event once that is encoded and read again."""
    (folder / name).write_bytes(content)
    (folder / "one.jsonl").write_text(json.dumps(event))
    pipeline = Pipeline(folder / "specs" / "pipeline.yaml")
    notes = pipeline.init(schema=folder / name, **options).notes
    checked = pipeline.check(folder / "one.jsonl")
    assert (checked.kept, checked.reasons, checked.unnamed_fields) == (len(checked.rows), {}, [])
    return pipeline.spec, " ".join(notes), checked.rows[0]


def types(columns):
    return {
        name: (types(each.fields) or each.type, each.repeated) if each.repeated else types(each.fields) or each.type
        for name, each in columns.items()
    }


def test_from_an_avro_schema(tmp_path):
    wide = {"type": "bytes", "logicalType": "decimal", "precision": 60, "scale": 2}
    fields = {
        "id": "string",
        "due": TIMESTAMP_MICROS,
        "created_at": TIMESTAMP_MICROS,
        "wide": wide,
        "event_date": "int",
    }
    fields |= {"either": ["long", "string"], "parent": ["null", "Event"]}
    fields |= {"gaps": {"type": "array", "items": ["null", "int"]}}
    fields |= {"lines": ["null", {"type": "array", "items": avro_record({"n": "float"}, "Line")}]}
    event = {"id": "a", "due": AT, "created_at": AT, "wide": 1.5, "event_date": 3, "either": 1, "gaps": [None]}

    spec, notes, row = drafted(tmp_path, "orders.avsc", avro_schema(fields), event | {"lines": [{"n": 0.1}]})

    assert (spec.name, spec.message.format, spec.message.schemas) == ("orders", "avro", "../orders.avsc")
    assert (spec.key, spec.time) == ([], "created_at")
    assert types(spec.columns) == {
        **{"id": "STRING", "due": "TIMESTAMP", "created_at": "TIMESTAMP", "wide": "STRING"},
        **{"source_event_date": "INT64", "either": "JSON", "parent": "JSON", "gaps": "JSON"},
        "lines": ({"n": "FLOAT64"}, True),
    }
    assert (row["wide"], row["source_event_date"], row["lines"]) == ("1.50", 3, [{"n": 0.1}])
    assert "add `key: [id]`" in notes and "parent is JSON, since it holds itself" in notes


def test_an_avro_list_of_records_is_split(tmp_path):
    schema = json.dumps({"type": "array", "items": avro_record({"n": "int"})}).encode()
    (tmp_path / "batch.avsc").write_bytes(schema)
    Pipeline(tmp_path / "pipeline.yaml").init(schema=tmp_path / "batch.avsc")
    assert Pipeline(tmp_path / "pipeline.yaml").spec.message.split is True


def test_from_a_descriptor_set_with_a_sample(tmp_path):
    order = {"id": "string", "at": "google.protobuf.Timestamp", "big": "uint64", "took": "google.protobuf.Duration"}
    order |= {"lines": "map<string, Line>", "n": "google.protobuf.Int32Value", "first": "Line", "c": "repeated Colour"}
    schema = descriptor_set({"Line": {"sku": "bytes"}, "Order": order, "Ping": {"n": "int32"}}, {"Colour": ["RED"]})

    event = {"id": "a", "at": AT, "big": 2**64 - 1, "c": ["RED"]}
    spec, notes, row = drafted(tmp_path, "shop.desc", schema, event, file=tmp_path / "one.jsonl")

    assert (spec.message.type, spec.key, spec.time) == ("shop.Order", ["id"], "at")
    assert types(spec.columns) == {
        **{"id": "STRING", "at": "TIMESTAMP", "big": "NUMERIC", "took": "NUMERIC", "lines": "JSON", "n": "INT64"},
        **{"first": {"sku": "BYTES"}, "c": ("STRING", True)},
    }
    assert (row["big"], row["c"]) == (2**64 - 1, ["RED"])
    assert "such as shop.Ping, run init again with --type" in notes
    Pipeline(tmp_path / "ping.yaml").init(schema=tmp_path / "shop.desc", type="shop.Ping")
    assert list(Pipeline(tmp_path / "ping.yaml").spec.columns) == ["n"]


@pytest.mark.parametrize(
    "wrap", [lambda fields: fields, lambda fields: {"type": "TABLE", "schema": {"fields": fields}}]
)
def test_from_a_bigquery_schema(tmp_path, wrap):
    fields = [
        {"name": "n", "type": "INTEGER", "mode": "REQUIRED"},
        {"name": "place", "type": "GEOGRAPHY"},
        {"name": "r", "type": "RECORD", "mode": "REPEATED", "fields": [{"name": "ok", "type": "boolean"}]},
    ]
    spec, notes, row = drafted(tmp_path, "table.json", json.dumps(wrap(fields)).encode(), {"n": "1", "r": [{"ok": 1}]})

    assert spec.message.format == "json" and spec.columns["n"].required
    assert row == {"n": 1, "place": None, "r": [{"ok": True}]}
    assert "no column can be GEOGRAPHY" in notes


def test_a_schema_that_expands_past_the_limits_still_gives_a_spec(tmp_path):
    messages = {f"M{n}": {"a": f"M{n + 1}", "b": f"M{n + 1}"} for n in range(40)} | {"M40": {"n": "int32"}}
    (tmp_path / "deep.desc").write_bytes(descriptor_set(messages))
    assert "over the limit" in Pipeline(tmp_path / "pipeline.yaml").init(schema=tmp_path / "deep.desc").notes[-1]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b'syntax = "proto3";', "protoc --include_imports"),
        (b'{"type": "record",', "not valid JSON"),
        (b'"string"', "no record with fields"),
        (b"[1]", "expected a BigQuery schema"),
        (b'[{"name": "a", "type": "TEXT"}]', "no type that BigQuery knows"),
    ],
)
def test_a_file_that_is_no_schema_is_refused(tmp_path, content, problem):
    (tmp_path / "schema").write_bytes(content)
    with pytest.raises(UsageError, match=problem):
        Pipeline(tmp_path / "pipeline.yaml").init(schema=tmp_path / "schema")
    assert not (tmp_path / "pipeline.yaml").exists()


def test_init_needs_a_sample_or_a_schema(tmp_path):
    with pytest.raises(UsageError, match="a sample FILE, or --schema"):
        Pipeline(tmp_path / "pipeline.yaml").init()
