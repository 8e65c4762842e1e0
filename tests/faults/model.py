"""Seeded events, and what Headrace should make of them. Plain Python: nothing here may import Headrace."""

import gzip
import json
import re
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

SPEC = """
name: sales
message: {compression: gzip, split: true}
transform: clean.py:clean
key: id
unique: always
time: sold_at
keep: {latest: version}
subject: customer
columns:
  id: {type: STRING, required: true}
  sold_at: {type: TIMESTAMP, required: true}
  version: INT64
  amount: NUMERIC
  till: STRING
  customer: STRING
  sender: {type: STRING, attribute: sender}
where: till != 'TRAINING'
rules:
  negative amount: amount >= 0
stream: {window: 200ms, dedupe_for: 5s}
"""
TRANSFORM = """
def clean(event):
    if event["till"] == "demo":
        return None
    return event | {"till": event["till"].upper()}
"""
FILES = {"clean.py": TRANSFORM}
COLUMNS = ["id", "sold_at", "version", "amount", "till", "customer", "sender", "_message_id"]
FIRST_DAY, DAYS = date(2024, 2, 28), 3
CUSTOMERS = 499


class Events:
    """Time runs through the days as `total` events are drawn. Each comes as a line of JSON, or worse."""

    def __init__(self, random, total):
        self._random, self._total = random, total
        self._drawn = 0
        self._earlier = []

    def draw(self, count):
        """The lines of a file with this many events, of which about half are in batches. A batch is a JSON list.

        It starts with a new event and ends with a bad one, so that every step of the pipeline has work.
        """
        lines, left = [_line(self._new())], count - 2
        while left > 0:
            size = min(left, self._random.randint(2, 20) if self._random.random() < 0.1 else 1)
            events = [self._any() for _ in range(size)]
            lines.append(events[0] if size == 1 else b"[%b]" % b",".join(events))
            left -= size
        return [*lines, self._bad()]

    def _any(self):
        chance = self._random.random()
        if chance < 0.01:
            return self._bad()
        if chance < 0.02:
            return _line(self._old() | {"till": self._random.choice(["training", "demo"]), "version": 99})
        if chance < 0.10:
            return _line(self._old())
        if chance < 0.15:  # older, newer, or the same version with other contents
            return _line(self._old() | {"version": self._random.randrange(4), "amount": self._amount()})
        if chance < 0.16:  # the same id, perhaps on another day, where it may win or lose
            time = self._time(self._random.random())
            return _line(self._old() | {"sold_at": time, "version": self._random.randrange(4)})
        return _line(self._new(late=chance < 0.20))

    def _new(self, late=False):
        self._drawn += 1
        progress = min(1, self._drawn / (0.8 * self._total)) * (self._random.random() if late else 1)
        event = {"id": f"s{self._drawn}", "sold_at": self._time(progress), "version": 1, "amount": self._amount()}
        event["customer"] = f"customer-{self._drawn % CUSTOMERS}"
        event["till"] = self._random.choice(["north", "süd", "東"])
        if len(self._earlier) < 20_000:
            self._earlier.append(event)
        else:
            self._earlier[self._random.randrange(20_000)] = event
        return event

    def _old(self):
        return self._random.choice(self._earlier)

    def _bad(self):
        """Most would win their key, if a rejected message could claim one."""
        event = self._old() | {"version": 100}
        faults = [{"amount": "-1"}, {"amount": "much"}, {"id": None}, {"sold_at": "never"}, {"till": None}]
        return self._random.choice([*(_line(event | fault) for fault in faults), _line(event)[:-5], b"[1]"])

    def _amount(self):
        return f"{self._random.randrange(100_000)}.{self._random.randrange(100):02}"

    def _time(self, progress):
        start = datetime.combine(FIRST_DAY, datetime.min.time(), UTC)
        return (start + timedelta(seconds=int(progress * (DAYS * 86_400 - 1)))).isoformat()


def _line(event):
    return json.dumps(event, ensure_ascii=False).encode()


def body_of(line):
    """The producer compresses a batch, and sends a single event as it is."""
    return gzip.compress(line, mtime=0) if line.startswith(b"[") else line


def records_in(body):
    """A message that cannot be opened is one record: its text."""
    text = gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body
    try:
        found = json.loads(text)
    except ValueError:
        return [text]
    return found if isinstance(found, list) else [found]


def customers_of(record):
    """A record that cannot be read is that of every customer whom it mentions."""
    if isinstance(record, dict):
        return frozenset([record["customer"]])
    return frozenset(re.findall(r"customer-\d+", str(record)))


def judge(event):
    """The outcome, the event's time if it can be read, and the row of an accepted record."""
    try:
        time = datetime.fromisoformat(event["sold_at"])
    except (ValueError, TypeError):
        return "rejected", None, None
    # The transform raises an exception on an event with no till.
    if event["id"] is None or event["amount"] == "much" or event["till"] is None:
        return "rejected", time, None
    if event["till"] in ("demo", "training"):
        return "filtered", time, None
    if Decimal(event["amount"]) < 0:
        return "rejected", time, None
    values = event["version"], Decimal(event["amount"]), event["till"].upper(), event["customer"]
    return "accepted", time, (event["id"], time, *values)


class Model:
    def __init__(self):
        #: The bytes of each message, by (id, publish time).
        self.messages = {}
        #: The customers who have been erased. All events are older than any erasure, so its moment does not matter.
        self.erased = set()
        #: For each message that has rejected records, whose each of those is.
        self._rejected = defaultdict(list)
        #: For each id, the rank and the row of the best record so far, and the days that have a copy of it.
        self._winners, self.days_of = {}, defaultdict(set)
        self._outcomes = defaultdict(Counter)

    def add(self, message_id, publish_time, data, sender):
        identity = message_id, publish_time
        if identity in self.messages:
            return
        self.messages[identity] = data
        for index, event in enumerate(records_in(data)):
            outcome, time, row = judge(event)
            day = (time or publish_time).date()
            self._outcomes[day][outcome, customers_of(event)] += 1
            if outcome == "rejected":
                self._rejected[identity].append(customers_of(event))
            if row:
                rank = -event["version"], publish_time, int(message_id), index
                ranked = rank, (*row, sender, f"{message_id}#{index:05}")
                self._winners[event["id"]] = min(self._winners.get(event["id"], ranked), ranked)
                self.days_of[event["id"]].add(day)

    @property
    def days(self):
        return sorted(self._outcomes)

    @property
    def rejected(self):
        return {identity for identity, owners in self._rejected.items() if any(map(self.erased.isdisjoint, owners))}

    def remains(self, identity):
        """The message's bytes, or the list of its other records if some are erased. None if nothing is left of it."""
        data = self.messages.get(identity)
        records = records_in(data) if data and self.erased else []
        others = [record for record in records if self.erased.isdisjoint(customers_of(record))]
        return data if len(others) == len(records) else others or None

    def rows(self, day):
        """The day's events, as COLUMNS."""
        time, customer = COLUMNS.index("sold_at"), COLUMNS.index("customer")
        rows = (row for _, row in self._winners.values() if row[time].date() == day)
        return Counter(row for row in rows if row[customer] not in self.erased)

    def counts(self, day):
        outcomes, kept = Counter(), self.rows(day).total()
        for (outcome, customers), number in self._outcomes[day].items():
            outcomes[outcome] += number * self.erased.isdisjoint(customers)
        return {
            "raw": outcomes.total(),
            "kept": kept,
            "duplicates": outcomes["accepted"] - kept,
            "rejected": outcomes["rejected"],
            "filtered": outcomes["filtered"],
        }
