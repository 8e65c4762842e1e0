"""The shapes that a pipeline's messages can have, and packing lines of JSON into messages of each."""

import gzip

from tests.stateful.events import parsed
from tests.support import schemas

BATCH_RECORDS = 4

_TEXTS = ["ref", "user", "friend", "id", "old_id", "at", "old_at", "shop", "qty", "price", "note"]
_AVRO = schemas.avro_schema(
    {"serial": "long", "version": "long"} | dict.fromkeys(_TEXTS, ("null", "string")), **dict.fromkeys(_TEXTS)
)
_PROTOBUF = schemas.descriptor_set(
    {"Event": {"serial": "int32", "version": "int32"} | dict.fromkeys(_TEXTS, "optional string")}
)
_ENCODERS = {"avro": schemas.avro_encoder(_AVRO), "protobuf": schemas.protobuf_encoder(_PROTOBUF)}
SCHEMA_FILES = {"event.avsc": _AVRO, "event.desc": _PROTOBUF}


def packed(shape, lines):
    """The body of each message, and the lines that are its records."""
    if shape == "batches":
        batches = [lines[start : start + BATCH_RECORDS] for start in range(0, len(lines), BATCH_RECORDS)]
        return [(gzip.compress(b"\n".join(batch), mtime=0), batch) for batch in batches]
    return [(_encoded(shape, line), [line]) for line in lines]


def _encoded(shape, line):
    """A line that is cut short goes as it is, and so stands for a body that the schema cannot read."""
    fields = parsed(line)[1]
    if shape not in _ENCODERS or fields is None:
        return line
    return _ENCODERS[shape]({name: str(value) if name in _TEXTS else value for name, value in fields})
