"""The specs that a story chooses among, and what each makes of one record. Nothing here may import Headrace."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tests.stateful import transforms
from tests.stateful.events import ENCODERS, fields_of

#: Two editions of the lookup's file.
TOWNS = {1: {"north": "Leeds", "south": "Hove"}, 2: {"north": "York", "south": "Hove", "west": "Bath"}}
MOST_REJECTED, LARGEST_QUANTITY = 0.4, 100
PRICE_TYPES = {"INT64": int, "NUMERIC": Decimal, "STRING": str}
MESSAGES = {
    "batches": {"compression": "gzip", "split": True},
    "avro": {"format": "avro", "schema": "event.avsc"},
    "protobuf": {"format": "protobuf", "schema": "event.desc", "type": "shop.Event"},
}

#: The values that each field of `Spec` can take. A pipeline keeps those of the first table for life.
FIXED = {
    "shape": ["plain", "plain", "batches", "batches", "batches", "avro", "protobuf"],
    "keep_latest": [False, True],
    "rolling": [False, True],
    "unique": ["always", "always", "per_day"],
}
EDITABLE = {
    "note": [None, "note", "remark"],
    "rule": [False, True],
    "where": [False, True],
    "towns": [None, 1, 2],
    "check": [None, "max_rejected", "nothing_huge"],
    "transform": [None, "rename", "leave_out", "fail", "shift"],
}
#: These decide an event's key, day or types, so that Headrace may ask for `replay --all`.
DEEP = {
    "old_id": [False, True],
    "old_at": [False, True],
    "key": [("id",), ("id", "version"), (), None, None],
    "zone": ["UTC", "Asia/Tokyo"],
    "price": ["INT64", "NUMERIC", "STRING"],
}


class Record(NamedTuple):
    """A row of a file, a message, or one line of a batch."""

    #: Records are numbered in the order of their publish times and ids.
    number: int
    line: bytes
    #: When it was published or loaded, or the day that its file was loaded for.
    arrival: datetime | date
    #: The name of its file, or None if it was streamed.
    file: str | None = None
    #: Its place among the identical lines of its file or message.
    place: int = 1


class Verdict(NamedTuple):
    outcome: str  # accepted, rejected or filtered
    row: dict | None = None
    key: object = None


@dataclass(frozen=True)
class Spec:
    shape: str = "plain"
    keep_latest: bool = True
    #: Whether there is a report that also reads the day before.
    rolling: bool = False
    unique: str = "always"
    #: The name of the optional column that reads the field `note`.
    note: str | None = None
    rule: bool = True
    where: bool = False
    towns: int | None = None
    check: str | None = None
    #: The name of a function in transforms.py.
    transform: str | None = None
    #: Whether `id` and `at` have a fallback name.
    old_id: bool = False
    old_at: bool = False
    #: An empty one is `key: all`, and None is no key.
    key: tuple | None = ("id",)
    zone: str = "UTC"
    price: str = "INT64"

    def document(self, name):
        """The contents of the spec's file."""
        columns = {
            **dict.fromkeys(["ref", "user", "shop"], "STRING"),
            "id": {"type": "STRING", "from": ["id", "old_id"] if self.old_id else "id"},
            "at": {"type": "TIMESTAMP", "from": ["at", "old_at"] if self.old_at else "at"},
            "version": "INT64",
            "qty": "INT64",
            "price": self.price,
        } | ({self.note: {"type": "STRING", "from": "note"}} if self.note else {})
        total = f"SELECT SUM(qty) AS qty FROM {name}_daily WHERE event_date"
        rolling = {"sql": f"{total} BETWEEN DATE_SUB(@run_date, INTERVAL 1 DAY) AND @run_date", "lookback": "1d"}
        huge = f"SELECT qty FROM {name}_daily WHERE event_date = @run_date AND qty > {LARGEST_QUANTITY}"
        checks = {"max_rejected": {"max_rejected": MOST_REJECTED}, "nothing_huge": {"sql": {"nothing_huge": huge}}}
        lookup = {"file": f"towns{self.towns}.csv", "match": {"shop": "shop"}, "take": {"town": "town"}}
        keys = {
            "name": name,
            "columns": columns,
            "time": "at",
            "timezone": self.zone,
            "subject": "user",
            "stream": {"window": "10ms"},
            "message": MESSAGES.get(self.shape),
            "transform": self.transform and f"{name}.py:transform",
            "key": "all" if self.key == () else self.key,
            "unique": self.key and self.unique,
            "keep": {"latest": "version"} if self.keep_latest else "first",
            "where": self.where and "shop != 'test'",
            "rules": self.rule and {"the quantity is not negative": "qty >= 0"},
            "lookups": self.towns and {"towns": lookup},
            "checks": checks.get(self.check),
            "reports": {f"{name}_totals": rolling if self.rolling else f"{total} = @run_date"},
        }
        return {key: value for key, value in keys.items() if value}

    @property
    def columns(self):
        optional = filter(None, [self.note, self.towns and "town"])
        return ["ref", "user", "shop", "id", "at", "version", "qty", "price", *optional]

    def own_day(self, record):
        """The day of the record's time, or None if this spec cannot read one."""
        try:
            return datetime.fromisoformat(self._read(record)[0].get("at")).astimezone(ZoneInfo(self.zone)).date()
        except (TypeError, ValueError):
            return None

    def day(self, record):
        at = record.arrival
        return self.own_day(record) or (at.astimezone(ZoneInfo(self.zone)).date() if isinstance(at, datetime) else at)

    def _read(self, record):
        """The fields that the columns read, and the outcome if there is no event to read."""
        fields, outcome = fields_of(record.line), None
        if fields is None:
            return {}, "rejected"
        try:
            result = getattr(transforms, self.transform)(fields) if self.transform else fields
            fields, outcome = (result, None) if result else (fields, "filtered")
        except ValueError:
            outcome = "rejected"
        return {
            name: fields.get(f"old_{name}") for name in ("id", "at") if getattr(self, f"old_{name}")
        } | fields, outcome

    def judge(self, record):
        """The order is the manual's: transform, columns, key, `where`, lookups, rules."""
        fields, outcome = self._read(record)
        if outcome:
            return Verdict(outcome)
        row = {name: fields.get(name) for name in ("ref", "user", "shop", "id", "version")}
        try:
            row["at"], row["qty"] = datetime.fromisoformat(fields.get("at")), int(fields["qty"])
            row["price"] = PRICE_TYPES[self.price](fields["price"])
        except (TypeError, ValueError):
            return Verdict("rejected")
        row |= {self.note: fields["note"], "town": self.towns and TOWNS[self.towns].get(row["shop"])}
        if any(row[name] is None for name in self.key or ()):
            return Verdict("rejected")
        if self.where and row["shop"] == "test":
            return Verdict("filtered")
        if (self.towns and not row["town"]) or (self.rule and row["qty"] < 0):
            return Verdict("rejected")
        return Verdict("accepted", row, tuple(row[name] for name in self.key or ()) or self._content(record))

    def _content(self, record):
        """What copies share if no column is a key. A binary message does not have the bytes of a file's row."""
        place = (record.place, bool(record.file)) if self.key is None and record.place > 1 else None
        return record.line, self.shape in ENCODERS and not record.file, place

    @property
    def spans_days(self):
        return bool(self.key) and self.unique == "always"

    def winners(self, days):
        """The records that win their events on each day, from each day's mapping of records to verdicts."""
        accepted = [(day, *pair) for day, verdicts in days.items() for pair in verdicts.items() if pair[1].row]
        accepted.sort(key=lambda each: (-each[2].row["version"] if self.keep_latest else 0, each[1].number))
        winners, events = {day: {} for day in days}, set()
        for day, record, verdict in accepted:
            if (event := (self.spans_days or day, verdict.key)) not in events:
                events.add(event)
                winners[day][record] = verdict.row
        return winners

    def carried(self, verdict):
        """A sealed day's verdict, in this spec's columns and types. Raises ValueError if a value cannot be cast."""
        row = {name: verdict.row.get(name) for name in self.columns}
        return verdict._replace(row=row | {"price": PRICE_TYPES[self.price](str(row["price"]))})
