"""Framed messages, as Confluent's own serializers write them, and schemas that span several files."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from headrace import Pipeline
from headrace.codecs import codec_for
from headrace.errors import UsageError
from headrace.spec import parse_spec
from tests.codecs.support import read
from tests.support.decoding import outcomes
from tests.support.schemas import avro_encoder, avro_record, avro_schema, descriptor_set, message_class

TOPIC = SerializationContext("orders", MessageField.VALUE)
AB, BA = avro_schema({"a": "long", "b": "long"}), avro_schema({"b": "long", "a": "long"})
EVENT = {"a": 1, "b": 2}


@pytest.fixture
def registry():
    return SchemaRegistryClient.new_client({"url": "mock://"})


def codec(message, **files):
    return codec_for(parse_spec(f"name: events\ncolumns: {{a: INT64}}\nmessage: {{{message}}}"), files)


def test_confluents_id_chooses_the_avro_schema(registry):
    old, new = (AvroSerializer(registry, schema.decode())(EVENT, TOPIC) for schema in (AB, BA))
    one, two = (int.from_bytes(body[1:5]) for body in (old, new))
    made = codec(f"format: avro, framing: confluent, schema: {{{one}: ab, {two}: ba, default: ab}}", ab=AB, ba=BA)

    assert [read(made, body) for body in (old, new, old[5:])] == [EVENT] * 3
    assert made.from_json(json.dumps(EVENT).encode()) == (new, {})
    assert 'has no id "999"' in read(made, b"\0\0\0\x03\xe7" + old[5:])
    assert read(codec("format: avro, framing: confluent, schema: ab", ab=AB), old) == EVENT
    assert "needs message.framing: confluent" in read(codec("format: avro, schema: ab", ab=AB), old)


def test_confluents_indexes_choose_the_protobuf_message(registry):
    schema = descriptor_set({"Order": {"a": "int64"}, "Refund": {"b": "int64"}})
    order, refund = (message_class(schema, f"shop.{name}") for name in ("Order", "Refund"))
    bodies = [ProtobufSerializer(type(each), registry)(each, TOPIC) for each in (order(a=1), refund(b=2))]
    settings = "format: protobuf, framing: confluent, schema: s"
    refunds, every = codec(f"{settings}, type: shop.Refund", s=schema), codec(settings, s=schema)

    assert read(refunds, bodies[1]) == {"b": 2}
    assert "it is a shop.Order" in read(refunds, bodies[0])
    events = [{"@type": "shop.Order", "a": 1}, {"@type": "shop.Refund", "b": 2}]
    assert [read(every, body) for body in bodies] == events
    assert [every.from_json(json.dumps(event).encode())[0][5:] for event in events] == [body[5:] for body in bodies]
    assert "schema lacks" in read(every, bodies[0][:5] + b"\x02\x7e")


def test_json_is_read_with_or_without_confluents_prefix(registry):
    body = JSONSerializer('{"title": "Order", "type": "object"}', registry)(EVENT, TOPIC)
    assert outcomes("columns: {b: INT64}\nmessage: {framing: confluent}", [body, EVENT]) == [{"b": 2}] * 2
    assert "set message.framing: confluent" in outcomes("columns: {b: INT64}", [body])[0]


def test_a_single_objects_fingerprint_chooses_the_schema():
    from avro.schema import parse

    old, new = (b"\xc3\x01" + parse(each.decode()).fingerprint() + avro_encoder(each)(EVENT) for each in (AB, BA))
    made = codec("format: avro, framing: single_object, schema: [ab, ba]", ab=AB, ba=BA)

    assert [read(made, old), read(made, new)] == [EVENT] * 2
    assert made.from_json(json.dumps(EVENT).encode()) == (new, {})
    assert "has no fingerprint" in read(codec("format: avro, framing: single_object, schema: ab", ab=AB), new)


def test_a_bare_body_is_read_with_the_one_file_of_a_list_that_it_fits():
    old, new = avro_schema({"id": "string"}), avro_schema({"n": "long", "id": "string"})
    made = codec("format: avro, schema: [old, new]", old=old, new=new)
    assert read(made, avro_encoder(old)({"id": "abc"})) == {"id": "abc"}
    assert read(made, avro_encoder(new)({"n": 9, "id": "a"})) == {"n": 9, "id": "a"}
    assert "fits several files" in read(made, avro_encoder(new)({"n": 2, "id": "a"}))


def test_named_types_are_found_in_the_files_beside_a_schema(tmp_path):
    state = {"type": "enum", "name": "State", "namespace": "shop", "symbols": ["NEW", "PAID"]}
    change = [avro_record({"id": "string"}, "Created"), avro_record({"id": "string", "why": "string"}, "Deleted")]
    schemas = {
        "order": avro_record({"to": "Address", "state": "shop.State", "change": change}, "shop.Order"),
        "anything": avro_record({"city": "string", "state": "State"}, "shop.Address"),
        "shop.State": state,
    }
    (tmp_path / "schemas").mkdir()
    for name, schema in schemas.items():
        (tmp_path / f"schemas/{name}.avsc").write_text(json.dumps(schema))
    pipeline = Pipeline(tmp_path / "pipeline.yaml")
    pipeline.init(schema=tmp_path / "schemas/order.avsc")
    event = {"to": {"city": "Oslo", "state": "NEW"}, "state": "PAID"}

    [row] = pipeline.check([event | {"change": {"@type": "shop.Created", "id": "a"}}]).rows

    assert row == event | {"change": {"type": "shop.Created", "id": "a", "why": None}}
    (tmp_path / "schemas/other.avsc").write_text(json.dumps(state | {"symbols": ["PAID"]}))
    with pytest.raises(UsageError, match="define differently"):
        pipeline.check()


def test_framed_messages_are_published_streamed_replayed_traced_and_erased(project, registry):
    message = "{format: avro, framing: confluent, schema: {1: s.avsc}}"
    p = project(f"name: pairs\nkey: a\nsubject: a\nmessage: {message}\ncolumns: {{a: INT64, b: INT64}}", up=False)
    p.write("s.avsc", AB)
    p.up()
    p.publish([AvroSerializer(registry, AB.decode())(EVENT, TOPIC)])
    p.pipeline.publish([{"a": 3, "b": 4}])
    p.run("consume", "--until-idle")
    assert p.query("SELECT a, b FROM pairs ORDER BY a") == [EVENT, {"a": 3, "b": 4}]

    [day] = p.pipeline.replay(pending=True)
    assert [each.outcome for each in p.pipeline.trace(day.date, "b = 2")] == ["kept"]
    p.pipeline.erase(1)
    assert p.query("SELECT a, b FROM pairs_daily") == [{"a": 3, "b": 4}]
