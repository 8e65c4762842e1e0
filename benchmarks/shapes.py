"""The same events in each shape of message, for comparing what the consumer spends on each with plain JSON."""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

import pyarrow as pa

from benchmarks.events import SPEC
from headrace.codecs.avro.schema import AvroSchema
from headrace.services.pubsub import wire
from tests.support import schemas

EVENTS_IN_A_BATCH = 100
_PLAIN_TYPES = {"id": "string", "session": "string", "kind": "string", "country": "string", "device": "string"}
_AVRO = schemas.avro_schema(
    _PLAIN_TYPES
    | {"happened_at": schemas.TIMESTAMP_MICROS, "user_id": "long", "page": "string", "quantity": "int"}
    | {"amount": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}}
    | {"score": "double", "member": "boolean"}
)
_PROTOBUF = schemas.descriptor_set(
    {
        "Event": _PLAIN_TYPES
        | {"happened_at": "google.protobuf.Timestamp", "user_id": "int64", "page": "string", "quantity": "int32"}
        | {"amount": "string", "score": "double", "member": "bool"}
    }
)


@dataclass(frozen=True)
class Shape:
    spec: str
    #: From events as JSON to the columns `data` and `attributes`.
    messages: Callable[[list[bytes]], pa.Table]
    files: dict[str, bytes] = field(default_factory=dict)


def _table(bodies: list[bytes], attributes: list[str] | None = None) -> pa.Table:
    return pa.table({"data": bodies, "attributes": pa.array(attributes or [None] * len(bodies), pa.string())})


def _with_attributes(lines: list[bytes]) -> pa.Table:
    events = list(map(json.loads, lines))
    attributes = [json.dumps({"id": event.pop("id"), "kind": event.pop("kind")}) for event in events]
    return _table([json.dumps(event, separators=(",", ":")).encode() for event in events], attributes)


def _batches(lines: list[bytes], pack: Callable[[bytes], bytes] = bytes) -> pa.Table:
    lists = (b",".join(lines[start : start + EVENTS_IN_A_BATCH]) for start in range(0, len(lines), EVENTS_IN_A_BATCH))
    return _table([pack(b'{"batch":[%s]}' % each) for each in lists])


def _avro(lines: list[bytes]) -> pa.Table:
    encode = schemas.avro_encoder(_AVRO)
    events = (json.loads(line, parse_float=Decimal) for line in lines)
    typed = (
        each | {"happened_at": datetime.fromisoformat(each["happened_at"]), "score": float(each["score"])}
        for each in events
    )
    return _table(list(map(encode, typed)))


def _protobuf(lines: list[bytes]) -> pa.Table:
    encode = schemas.protobuf_encoder(_PROTOBUF)
    return _table([encode(json.loads(line, parse_float=str)) for line in lines])


def _prefixed(prefix: bytes, plain: Callable[[list[bytes]], pa.Table]) -> Callable[[list[bytes]], pa.Table]:
    return lambda lines: _table([prefix + body for body in plain(lines)["data"].to_pylist()])


def _in_any(lines: list[bytes]) -> pa.Table:
    url = wire.field(1, b"type.googleapis.com/shop.Event")
    return _table([url + wire.field(2, body) for body in _protobuf(lines)["data"].to_pylist()])


_CONFLUENT = b"\0\0\0\0\x07"
_AVRO_SPEC = "message: {format: avro, schema: event.avsc%s}"
_PROTOBUF_SPEC = "message: {format: protobuf, schema: event.desc, %s}"
_UNION = json.dumps([json.loads(_AVRO), schemas.avro_record({"id": "string"}, "Deleted")]).encode()

SHAPES = {
    "plain JSON": Shape(SPEC, _table),
    "two attributes": Shape(
        SPEC.replace("  id: STRING", "  id: {type: STRING, attribute: id}").replace(
            "kind: STRING", "kind: {type: STRING, attribute: kind}"
        ),
        _with_attributes,
    ),
    "split": Shape(SPEC + "message: {split: batch}", _batches),
    "gzip and split": Shape(
        SPEC + "message: {compression: gzip, split: batch}", lambda lines: _batches(lines, gzip.compress)
    ),
    "Protobuf": Shape(
        SPEC + "message: {format: protobuf, schema: event.desc, type: shop.Event}", _protobuf, {"event.desc": _PROTOBUF}
    ),
    "Avro": Shape(SPEC + "message: {format: avro, schema: event.avsc}", _avro, {"event.avsc": _AVRO}),
    "Confluent JSON": Shape(SPEC + "message: {framing: confluent}", _prefixed(_CONFLUENT, _table)),
    "Confluent Protobuf": Shape(
        SPEC + _PROTOBUF_SPEC % "type: shop.Event, framing: confluent",
        _prefixed(_CONFLUENT + b"\0", _protobuf),
        {"event.desc": _PROTOBUF},
    ),
    "Protobuf Any": Shape(SPEC + _PROTOBUF_SPEC % "type: google.protobuf.Any", _in_any, {"event.desc": _PROTOBUF}),
    "Confluent Avro": Shape(
        SPEC + _AVRO_SPEC % ", framing: confluent", _prefixed(_CONFLUENT, _avro), {"event.avsc": _AVRO}
    ),
    "Avro single object": Shape(
        SPEC + _AVRO_SPEC % ", framing: single_object",
        _prefixed(b"\xc3\x01" + bytes.fromhex(AvroSchema(_AVRO).fingerprint), _avro),
        {"event.avsc": _AVRO},
    ),
    "Avro union of records": Shape(SPEC + _AVRO_SPEC % "", _prefixed(b"\0", _avro), {"event.avsc": _UNION}),
    "a transform": Shape(SPEC + "transform: same.py:same", _table, {"same.py": b"def same(event): return event"}),
}
