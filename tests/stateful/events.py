"""Events, messages and files, drawn from so few keys and days that they often collide."""

import gzip
import json
import re
from datetime import date
from typing import NamedTuple

from tests.support import schemas

DAYS = [date(2024, 2, 28), date(2024, 2, 29)]
#: The person behind each id. One name is the start of another.
USERS = {"a": "user-1", "b": "user-12", "c": "user-2", "d": "user-3", "ü": "user-4"}
BATCH_RECORDS = 4

_TEXTS = ["ref", "user", "id", "old_id", "at", "old_at", "shop", "qty", "price", "note"]
_AVRO = schemas.avro_schema({"version": "long"} | dict.fromkeys(_TEXTS, ("null", "string")), **dict.fromkeys(_TEXTS))
_PROTOBUF = schemas.descriptor_set({"Event": {"version": "int32"} | dict.fromkeys(_TEXTS, "optional string")})
ENCODERS = {"avro": schemas.avro_encoder(_AVRO), "protobuf": schemas.protobuf_encoder(_PROTOBUF)}
SCHEMA_FILES = {"event.avsc": _AVRO, "event.desc": _PROTOBUF}


class File(NamedTuple):
    name: str
    lines: tuple
    #: The `--date` that it is loaded with.
    day: date | None


def refs_in(content):
    """The references of the events in these bytes, whatever their format."""
    plain = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    return [ref.decode() for ref in re.findall(rb"Ref\d+Ref", plain)]


def fields_of(line):
    try:
        return json.loads(line)
    except ValueError:
        return None


def packed(shape, lines):
    """The body of each message, and the lines that are its records. A line that is cut short is not encoded."""
    if shape == "batches":
        batches = [lines[start : start + BATCH_RECORDS] for start in range(0, len(lines), BATCH_RECORDS)]
        return [(gzip.compress(b"\n".join(batch), mtime=0), batch) for batch in batches]
    encode = ENCODERS.get(shape)
    return [(encode(fields) if encode and (fields := fields_of(line)) else line, [line]) for line in lines]


def _with_repeats(chance, lines):
    return [line for line in lines for _ in range(chance.choice([1, 1, 1, 1, 2, 3]))]


class Events:
    """Each new event has a reference of its own, so a row can be traced to its message or to a resend of it."""

    def __init__(self):
        self._users, self._sent = {}, []

    def refs_of(self, users):
        return {ref for ref, user in self._users.items() if user in users}

    def new(self, chance, day=None, **fields):
        id = chance.choice(list(USERS))
        event = {
            "ref": f"Ref{len(self._users)}Ref",
            "id": id,
            "user": USERS[id],
            # In Tokyo, 20:00 UTC belongs to the next day.
            "at": f"{day or chance.choice(DAYS)}T{chance.choice(['09', '09', '09', '20'])}:00:00Z",
            "shop": chance.choice(["north", "north", "south", "south", "west", "test"]),
            "version": chance.randrange(3),
            "qty": chance.choice([*"12345678", "-1", "-1", "500"]),
            "price": chance.choice([*"34567", "2.5"]),
            "note": chance.choice(["gift", "rush", "none"]),
        }
        event |= fields
        self._users[event["ref"]] = event["user"]
        return event

    def flawless_file(self, chance, day):
        """Every spec keeps its row on that day."""
        fields = {"id": "z", "user": "nobody", "at": f"{day}T09:00:00Z", "shop": "north", "note": "none"}
        event = self.new(chance, version=0, qty="1", price="3", **fields)
        return File(f"{len(self._users)}.jsonl", (json.dumps(event).encode(),), day)

    def line(self, chance, day=None):
        """A new event or revision, a resend, or a message that only some specs can read, or none."""
        if self._sent and chance.random() < 0.15:
            return chance.choice(self._sent)
        event = self.new(chance, day)
        flaws = [
            {"id": None, "old_id": event["id"]},
            {"at": None, "old_at": event["at"]},
            {"at": "never"},
            {"qty": "x"},
        ]
        event |= chance.choice(flaws) if chance.random() < 0.3 else {}
        line = json.dumps({name: value for name, value in event.items() if value is not None}).encode()
        self._sent.append(line[:-3] if chance.random() < 0.03 else line)
        return self._sent[-1]

    def lines(self, chance):
        day = chance.choice([None, None, *DAYS])
        return _with_repeats(chance, [self.line(chance, day) for _ in range(chance.randint(1, 5))])

    def file(self, chance, about=None, **first_row):
        """Its first row has a time."""
        about = about or chance.choice([None, *DAYS, *DAYS])
        first = json.dumps(self.new(chance, about, **first_row)).encode()
        lines = _with_repeats(chance, [first, *(self.line(chance, about) for _ in range(chance.randrange(4)))])
        return File(f"{len(self._users)}.jsonl", tuple(lines), chance.choice([None, about]))
