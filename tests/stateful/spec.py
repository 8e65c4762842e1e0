"""The specs that the machine chooses among, and what each makes of one message. Nothing here may import Headrace."""

import re
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tests.stateful import transforms

#: Two editions of the lookup's file.
TOWNS = {1: {"north": "Leeds", "south": "Hove"}, 2: {"north": "York", "south": "Hove", "west": "Bath"}}
RULE = "the quantity is not negative"
CHECKS = {"max_rejected": 0.4, "volume_band": 0.75, "nothing_huge": 100}
PRICE_TYPES = {"INT64": int, "NUMERIC": Decimal, "STRING": str}
#: The report that counts the rows of its day and of the day before.
ROLLING = "two days"
#: In `current`, a row with this quantity deletes its shop.
DELETING = 500

#: Each shape of message, and the spec's `message` for it. A pipeline keeps the shape that it starts with.
SHAPES = {
    "plain": None,
    "attributes": None,
    "batches": {"compression": "gzip", "split": True},
    "avro": {"format": "avro", "schema": "event.avsc"},
    "protobuf": {"format": "protobuf", "schema": "event.desc", "type": "shop.Event"},
}

#: The values that each field of `Spec` can take. A change of spec gives one field another value.
CHOICES = {
    "note": [None, "note", "remark"],
    "rule": [False, True],
    "where": [False, True],
    "nulls": [False, True],
    "old_id": [False, True],
    "old_at": [False, True],
    "towns": [None, 1, 2],
    "unknown_shops": ["keep", "reject"],
    "check": [None, *CHECKS],
    "report": [None, "COUNT(*)", "MAX(qty)", ROLLING],
    "view": [None, 2, 5],
    "current": [False, True],
    "keep_latest": [False, True],
    "key": [("id",), ("id", "shop"), ()],
    "timed": [True, False],
    "zone": ["UTC", "Asia/Tokyo"],
    "price": ["INT64", "NUMERIC", "STRING"],
    "transform": [None, "rename", "leave_out", "fail", "shift"],
}


@dataclass(frozen=True)
class Message:
    """One record. Unless it came in a batch, that is a whole message."""

    #: Records are numbered in the order of their publish times and ids.
    number: int
    data: bytes
    #: The event's fields, or None if the bytes are not a JSON object.
    fields: tuple | None
    #: When it was published; or, for a row of a file, the day that the file was loaded for.
    arrival: datetime | date
    #: A number that it shares with the other records of its message.
    parent: int
    #: The number of its load, or None if it was streamed.
    load: int | None = None
    #: Its message's attribute of this name.
    till: str | None = None

    def is_of(self, users):
        """A record whose subject cannot be read is theirs if it mentions one whose name has six bytes."""
        if user := dict(self.fields or ()).get("user"):
            return user in users
        return any(re.search(rf"\b{user}\b".encode(), self.data) for user in users if len(user) >= 6)

    def __hash__(self):
        return self.number

    def __deepcopy__(self, _):
        return self


class Sent(NamedTuple):
    """A message as the broker has it."""

    #: None once some of its records have been erased.
    body: bytes | None
    records: tuple


class Verdict(NamedTuple):
    outcome: str  # accepted, rejected or filtered
    row: dict | None = None
    key: object = None
    breaks_rule: bool = False


@dataclass(frozen=True)
class Spec:
    #: The name of the optional column that reads the field `note`.
    note: str | None = None
    rule: bool = True
    where: bool = False
    nulls: bool = False
    #: Whether `id` and `at` have a fallback name.
    old_id: bool = False
    old_at: bool = False
    towns: int | None = None
    unknown_shops: str = "keep"
    check: str | None = None
    report: str | None = None
    #: The view `<name>_large` has the rows with a quantity above this.
    view: int | None = None
    current: bool = False
    keep_latest: bool = True
    key: tuple = ("id",)
    timed: bool = True
    zone: str = "UTC"
    price: str = "INT64"
    #: The name of a function in transforms.py.
    transform: str | None = None
    shape: str = "plain"

    def document(self, name):
        """The contents of the spec's file."""
        columns = {
            "serial": "INT64",
            "id": {"type": "STRING", "from": ["id", "old_id"] if self.old_id else "id"},
            "at": {"type": "TIMESTAMP", "from": ["at", "old_at"] if self.old_at else "at"},
            "user": "STRING",
            "shop": "STRING",
            "version": "INT64",
            "qty": "INT64",
            "price": self.price,
        }
        if self.shape == "attributes":
            columns["till"] = {"type": "STRING", "attribute": "till"}
        if self.note:
            columns[self.note] = {"type": "STRING", "from": "note"}
        today = f"FROM {name}_daily WHERE event_date = @run_date"
        checks = {self.check: CHECKS.get(self.check)}
        if self.check == "nothing_huge":
            # This names the dataset too, and must see the candidate all the same.
            checks = {"sql": {self.check: f"SELECT qty {today.replace(name, f'main.{name}')} AND qty > 100"}}
        report = f"SELECT {self.report} AS figure {today}"
        if self.report == ROLLING:
            both = today.replace("= @run_date", "BETWEEN DATE_SUB(@run_date, INTERVAL 1 DAY) AND @run_date")
            report = {"sql": f"SELECT COUNT(*) AS figure {both}", "lookback": "1d"}
        lookup = {"file": f"towns{self.towns}.csv", "match": {"shop": "shop"}, "take": {"town": "town"}}
        optional = {
            "message": SHAPES[self.shape],
            "transform": self.transform and f"{name}.py:transform",
            "key": list(self.key),
            "time": self.timed and "at",
            "keep": self.keep_latest and {"latest": "version"},
            "nulls": self.nulls and ["N/A"],
            "where": self.where and "shop != 'test'",
            "rules": self.rule and {RULE: "qty >= 0"},
            "lookups": self.towns and {"towns": lookup | {"missing": self.unknown_shops}},
            "checks": self.check and checks,
            "reports": self.report and {f"{name}_totals": report},
            "views": self.view and {f"{name}_large": f"SELECT * FROM {name} WHERE qty > {self.view}"},
            "current": self.current and {"by": "shop", "latest": "serial", "deleted": f"qty = {DELETING}"},
        }
        always = {"name": name, "timezone": self.zone, "columns": columns, "subject": "user"}
        return always | {"stream": {"window": "10ms"}} | {key: value for key, value in optional.items() if value}

    def same_as(self, other):
        """Two specs can differ in a field that neither uses, and a view decides nothing about a day."""
        ours, theirs = ((replace(spec, view=None).document("any"), spec.transform) for spec in (self, other))
        return ours == theirs

    def reads_times_as(self, other):
        return all(getattr(self, name) == getattr(other, name) for name in ("old_at", "nulls", "transform"))

    @property
    def columns(self):
        optional = [self.shape == "attributes" and "till", self.note, self.towns and "town"]
        return ["serial", "id", "at", "user", "shop", "version", "qty", "price", *filter(None, optional)]

    def needs_new_epoch(self, applied):
        """Whether only `replay --all` can apply this spec after that one."""
        return (
            any(getattr(self, name) != getattr(applied, name) for name in ("key", "timed", "zone", "price"))
            or (bool(self.key) and applied.old_id and not self.old_id)
            or (self.timed and applied.old_at and (not self.old_at or (applied.nulls and not self.nulls)))
        )

    def day_of(self, moment):
        return moment.astimezone(ZoneInfo(self.zone)).date()

    def own_day(self, message):
        """The message's day, or None if the spec wants a time and cannot read one."""
        if not self.timed:
            return self.arrival_day(message)
        try:
            return self.day_of(datetime.fromisoformat(self._read(message, "at", self.old_at)))
        except (TypeError, ValueError):
            return None

    def arrival_day(self, message):
        return self.day_of(message.arrival) if message.load is None else message.arrival

    def day(self, message):
        return self.own_day(message) or self.arrival_day(message)

    def transformed(self, message):
        """The fields that the columns read, and the outcome if the transform gave no event."""
        fields = dict(message.fields or ())
        if not (self.transform and fields):
            return fields, None
        try:
            result = getattr(transforms, self.transform)(fields)
        except ValueError:
            return fields, "rejected"
        return (result, None) if result else (fields, "filtered")

    def _read(self, message, name, fallback=False):
        fields = self.transformed(message)[0]
        values = [fields.get(name), fields.get(f"old_{name}") if fallback else None]
        return next((value for value in values if value is not None and not (self.nulls and value == "N/A")), None)

    @lru_cache(10_000)  # noqa: B019
    def judge(self, message):
        """The order is the manual's: transform, columns, key, `where`, lookups, rules."""
        if outcome := self.transformed(message)[1]:
            return Verdict(outcome)
        types = {"serial": int, "id": str, "at": datetime.fromisoformat, "shop": str, "version": int, "qty": int}
        types |= {"user": str, "price": PRICE_TYPES[self.price]}
        fallbacks = {"id": self.old_id, "at": self.old_at}
        try:
            values = {name: self._read(message, name, fallbacks.get(name)) for name in types}
            row = {name: None if value is None else types[name](value) for name, value in values.items()}
        except ValueError:
            return Verdict("rejected")
        if message.fields is None or (self.timed and not row["at"]) or not all(row[name] for name in self.key):
            return Verdict("rejected")
        row["till"] = message.till
        if self.note:
            row[self.note] = self._read(message, "note")
        if self.where and row["shop"] == "test":
            return Verdict("filtered")
        if self.towns:
            row["town"] = TOWNS[self.towns].get(row["shop"])
            if not row["town"] and self.unknown_shops == "reject":
                return Verdict("rejected")
        if self.rule and row["qty"] < 0:
            return Verdict("rejected", breaks_rule=True)
        # The JSON that a binary message becomes is not spelled like a file's row of the same event.
        content = message.data, message.till, self.shape in ("avro", "protobuf") and message.load is None
        return Verdict("accepted", row, tuple(row[name] for name in self.key) or content)

    def carried(self, verdict):
        """A sealed day's stored verdict, in this spec's columns and types. Raises ValueError if it cannot be cast."""
        if not verdict.row:
            return verdict
        row = {name: verdict.row.get(name) for name in self.columns}
        return verdict._replace(row=row | {"price": PRICE_TYPES[self.price](str(row["price"]))})

    def winners(self, verdicts):
        """The row that wins each key, from a mapping of messages to their verdicts."""
        accepted = [(message, verdict) for message, verdict in verdicts.items() if verdict.row]
        accepted.sort(key=lambda pair: (-pair[1].row["version"] if self.keep_latest else 0, pair[0].number))
        rows = {}
        for _, verdict in accepted:
            rows.setdefault(verdict.key, verdict.row)
        return list(rows.values())

    def figure(self, rows, the_day_before):
        """What the report says of a day's rows."""
        if self.report == ROLLING:
            return len(rows) + len(the_day_before)
        return len(rows) if self.report == "COUNT(*)" else max((row["qty"] for row in rows), default=None)
