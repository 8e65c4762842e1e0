"""The same events in each shape of message, for comparing what the consumer spends on each with plain JSON."""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

import pyarrow as pa

from benchmarks.events import SPEC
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
    "a transform": Shape(SPEC + "transform: same.py:same", _table, {"same.py": b"def same(event): return event"}),
}
