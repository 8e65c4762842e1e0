"""Events and files, drawn from so few keys and days that they often collide. Nothing here may import Headrace."""

import json
import re
from dataclasses import dataclass
from datetime import date

DAYS = [date(2024, 2, 28), date(2024, 2, 29)]
#: One is the start of another, and one is too short to be looked for outside its column.
USERS = ["user-1", "user-12", "user-2", "user-3", "user-4", "user-5", "bo"]


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    #: The `--date` that it is loaded with, and whether the spec had a `time` when it was first loaded.
    day: date | None
    timed: bool

    def rows(self, encoding):
        """For each row that this encoding gives, the bytes and the fields of its records."""
        if self.name.endswith(".jsonl"):
            return [list(map(parsed, _split(line))) for line in self.content.splitlines()]
        header, *lines = self.content.decode(encoding).splitlines()
        return [[(line.encode(), tuple(zip(header.split(","), line.split(","), strict=True)))] for line in lines]


def _split(line):
    return [json.dumps(event).encode() for event in json.loads(line)] if line.startswith(b"[") else [line]


def serials_in(content):
    """The serial numbers of the events in these bytes, whatever their format."""
    return [int(digits) for digits in re.findall(rb"Ref(\d+)Ref", content)]


def parsed(line):
    try:
        return line, tuple(json.loads(line).items())
    except (ValueError, AttributeError):
        return line, None


class Events:
    """Each new event has a serial number of its own, so a row can be traced to its message or to a resend of it."""

    def __init__(self, batched):
        self._batched = batched
        self._serial = 0
        self._sent = []

    def good(self, chance, day=None):
        self._serial += 1
        # In Tokyo, 20:00 UTC belongs to the next day.
        at = f"{day or chance.choice(DAYS)}T{chance.choice(['09', '09', '09', '20'])}:00:00Z"
        return {
            "serial": self._serial,
            "ref": f"Ref{self._serial}Ref",
            "id": chance.choice("abcdü"),
            "user": chance.choice(USERS),
            "friend": chance.choice(USERS),
            "at": at,
            "shop": chance.choice(["north", "north", "south", "south", "west", "test"]),
            "version": chance.randrange(3),
            "qty": chance.choice([1, 2, 3, 4, 5, 6, 7, 8, -1, -1, 500]),
            "price": chance.choice(["3", "4", "5", "6", "7", "2.5"]),
            "note": chance.choice(["gift", "rush", "N/A"]),
        }

    def line(self, chance, day=None):
        """A new event or revision, a resend, or a message that only some specs can read, or none."""
        if self._sent and chance.random() < 0.15:
            return chance.choice(self._sent)
        event = self.good(chance, day)
        oddities = [
            {"id": None, "old_id": event["id"]},
            {"id": "N/A", "old_id": event["id"]},
            {"at": None, "old_at": event["at"]},
            {"at": "N/A", "old_at": event["at"]},
            {"at": "never"},
            {"qty": "many"},
            {"user": None},
        ]
        event |= chance.choice(oddities) if chance.random() < 0.3 else {}
        line = json.dumps({name: value for name, value in event.items() if value is not None}).encode()
        self._sent.append(line[:-3] if chance.random() < 0.03 else line)
        return self._sent[-1]

    def lines(self, chance):
        day = None if self._batched else chance.choice([None, *DAYS])
        return [self.line(chance, day) for _ in range(chance.randint(1, 5))]

    def file(self, chance, timed, about=None, **first_row):
        """The first row has a time. That of a CSV file also has a letter that depends on the encoding."""
        about = about or chance.choice([None, *DAYS, *DAYS])
        first, more = self.good(chance, about) | first_row, range(chance.randrange(4))
        day = chance.choice([None, about])
        if chance.random() < (0.8 if self._batched else 0.5):
            rest = self.lines(chance) if self._batched else [self.line(chance, about) for _ in more]
            if self._batched and all(parsed(line)[1] for line in rest):
                rest = [b"[%b]" % b", ".join(rest)]
            lines = [json.dumps(first).encode(), *rest]
            return File(f"{first['serial']}.jsonl", b"\n".join(lines) + b"\n", day, timed)
        events = [first | {"id": "ü"}, *(self.good(chance, about) for _ in more)]
        lines = [",".join(first), *(",".join(map(str, event.values())) for event in events)]
        return File(f"{first['serial']}.csv", "\n".join(lines).encode() + b"\n", day, timed)
