"""Sending the same sales as attributes, as gzipped batches through a transform, as Avro and as Protobuf."""

import gzip
import json

import pyarrow as pa

from headrace.services import clients
from tests.support import schemas

AVRO = schemas.avro_schema(
    {"id": "string", "sold_at": "string", "version": ["null", "long"], "amount": ["long", "string"]}, version=None
)
PROTOBUF = schemas.descriptor_set(
    {"Event": {"id": "string", "sold_at": "string", "version": "optional int64", "amount": "string"}}
)
FILES = {
    "sale.avsc": AVRO,
    "sale.desc": PROTOBUF,
    "unwrap.py": "def unwrap(event): return event['sale']",
}


def _attributes(events):
    outside = ("id", "sold_at")
    return [
        (
            json.dumps({key: event[key] for key in event if key not in outside}).encode(),
            {key: event[key] for key in outside},
        )
        for event in events
    ]


def _batch(events):
    return [(gzip.compress(json.dumps({"batch": [{"sale": event} for event in events]}).encode()), None)]


def _avro(events):
    return [(schemas.avro_encoder(AVRO)(event), None) for event in events]


def _protobuf(events, encode=schemas.protobuf_encoder(PROTOBUF)):  # noqa: B008
    return [(encode(event | {"amount": str(event["amount"])}), None) for event in events]


#: For each shape, how it changes a spec, and the bodies and attributes that it sends for some events.
SHAPED = {
    "attributes": (
        lambda spec: spec.replace("id: STRING", "id: {type: STRING, attribute: id}").replace(
            "sold_at: TIMESTAMP", "sold_at: {type: TIMESTAMP, attribute: sold_at}"
        ),
        _attributes,
    ),
    "batches": (lambda spec: spec + "message: {compression: gzip, split: batch}\ntransform: unwrap.py:unwrap", _batch),
    "avro": (lambda spec: spec + "message: {format: avro, schema: sale.avsc}", _avro),
    "protobuf": (lambda spec: spec + "message: {format: protobuf, schema: sale.desc, type: shop.Event}", _protobuf),
}


def shaped_project(project, spec, shape):
    """A running project whose messages have this shape, and a function that publishes events in it."""
    if shape == "plain":
        return (p := project(spec)), p.publish
    reshape, messages = SHAPED[shape]
    p = project(reshape(spec), up=False)
    for name, content in FILES.items():
        p.write(name, content)
    p.up()

    def publish(events):
        bodies, attributes = zip(*messages(events), strict=True)
        texts = pa.array([each and json.dumps(each) for each in attributes], pa.string())
        clients.pubsub(p.target).publish(p.target.topic, pa.table({"data": bodies, "attributes": texts}))

    return p, publish
