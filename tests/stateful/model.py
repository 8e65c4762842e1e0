"""What a pipeline should hold. Nothing here may import Headrace.

The model does not decide which days a command rebuilds, holds or seals. It is told, and gives the rows that follow.
"""

import re
from collections import Counter, defaultdict
from copy import copy, deepcopy
from dataclasses import dataclass, field
from itertools import count
from zoneinfo import ZoneInfo

from tests.stateful.spec import Record, Spec

_numbers = count()


def _records(lines, arrival, file=None):
    return [Record(next(_numbers), line, arrival, file, lines[:n].count(line) + 1) for n, line in enumerate(lines)]


@dataclass
class Day:
    #: The records that were archived under the day, and those among them whose objects have been deleted by hand.
    filed: set = field(default_factory=set)
    lost: set = field(default_factory=set)
    #: The records whose objects were deleted, and that a dead letter has since brought back.
    redriven: set = field(default_factory=set)
    #: The files that have been replaced on the day, and what that set would be if a waiting replacement were withdrawn.
    replaced: set = field(default_factory=set)
    if_withdrawn: set | None = None
    #: The verdict on each record in the published run, or None; and on each that the stream has accepted since.
    published: dict | None = None
    streamed: dict = field(default_factory=dict)
    #: Once raw data has expired, the published verdicts stand for it.
    sealed: bool = False
    #: The keys that have lost to another day's. If that winner goes, they return when this day is rebuilt.
    beaten: set = field(default_factory=set)

    @property
    def records(self):
        return {record for record in self.filed if record.file not in self.replaced}

    @property
    def accepted(self):
        return {record: verdict for record, verdict in (self.published or {}).items() if verdict.row}

    @property
    def unbeaten(self):
        return {record: verdict for record, verdict in self.accepted.items() if verdict.key not in self.beaten}

    @property
    def unpublished(self):
        return {record: verdict for record, verdict in self.streamed.items() if record not in self.accepted}

    @property
    def published_files(self):
        return {record.file for record in self.published or ()}


class Model:
    def __init__(self, spec):
        self.spec, self.days = spec, defaultdict(Day)
        #: The messages that wait for the consumer, and those that are dead letters. Each is a tuple of records.
        self.backlog, self.letters = [], set()
        #: The records of each file, and the names of the files whose loads were completed.
        self.files, self.loaded = {}, set()
        self.erased = set()
        #: The spec's key as it was at the last switch.
        self._stored_key = spec.key

    def is_erased(self, record):
        return re.search(rb'"user": "(.*?)"', record.line)[1].decode() in self.erased

    def _remains(self, records):
        return tuple(record for record in records if not self.is_erased(record))

    def publish(self, lines, now):
        self.backlog.append(tuple(_records(lines, now)))

    def consume(self):
        for message in map(self._remains, self.backlog):
            for record in message:
                day, verdict = self.days[self.spec.day(record)], self.spec.judge(record)
                day.filed.add(record)
                day.redriven |= {record} & day.lost
                day.lost.discard(record)
                if verdict.row:
                    day.streamed[record] = verdict
                elif verdict.outcome == "rejected":
                    self.letters.add(message)
        self.backlog = []

    def redrive(self):
        self.backlog, self.letters = self.backlog + sorted(self.letters), set()

    def deliver(self, file, now):
        """The first attempt at a load fixes its day, even if it is refused, and whatever the time zone becomes."""
        day = file.day or now.astimezone(ZoneInfo(self.spec.zone)).date()
        self.files.setdefault(file, _records(file.lines, day, file.name))

    def load(self, file, replace):
        records = self._remains(self.files[file])
        for record in records:
            date = self.spec.day(record)
            restores = not replace and record in self.days[date].lost & self.days[date].records
            if file.name not in self.loaded or restores or (replace and file.day in (None, date)):
                self.days[date].filed.add(record)
                self.days[date].lost.discard(record)
        self.loaded.add(file.name)
        for date in ({file.day} if file.day else set(map(self.spec.own_day, records)) - {None}) if replace else ():
            day = self.days[date]
            before = day.replaced if day.if_withdrawn is None else day.if_withdrawn
            day.replaced = (day.replaced | {record.file for record in day.filed - day.lost}) - {None, file.name}
            waits = day.replaced & day.published_files
            day.if_withdrawn = before | ({file.name} - day.published_files) if waits else None

    def withdraw(self, date):
        day = self.days[date]
        day.replaced, day.if_withdrawn = day.if_withdrawn, None

    def erase(self, user):
        self.erased.add(user)
        for day in self.days.values():
            day.filed = set(self._remains(day.filed))
            for verdicts in day.published or {}, day.streamed:
                for record in list(filter(self.is_erased, verdicts)):
                    del verdicts[record]
        for letter in [letter for letter in self.letters if any(map(self.is_erased, letter))]:
            self.letters.remove(letter)
            if any(self.spec.judge(record).outcome == "rejected" for record in self._remains(letter)):
                self.letters.add(self._remains(letter))

    def refile(self):
        """Move the records that had no readable time, if they have one now."""
        for date, day in list(self.days.items()):
            for record in day.records - day.lost:
                if not Spec().own_day(record) and (own := self.spec.own_day(record)) not in (None, date):
                    day.filed.remove(record)
                    self.days[own].filed.add(record)

    def refiled(self):
        other = deepcopy(self)
        other.refile()
        return other

    def in_new_epoch(self):
        """Every record is on the day that the spec gives it, and only the sealed days have been published."""
        new = copy(self)
        new.days, new._stored_key = defaultdict(Day), self.spec.key
        new_key = self.spec.key if self.spec.key != self._stored_key else None
        for date, day in self.days.items():
            if day.sealed:
                stored = self.spec.winners({date: day.accepted})[date]
                rows = {record: self.spec.carried(day.published[record]) for record in stored}
                keys = {each.key: tuple(map(each.row.get, new_key)) if new_key else each.key for each in rows.values()}
                rows = {record: each._replace(key=keys[each.key]) for record, each in (day.accepted | rows).items()}
                new.days[date].sealed, new.days[date].published = True, day.published | rows
                new.days[date].beaten = {keys[key] for key in day.beaten & keys.keys()}
            for record in day.records - (day.accepted.keys() if day.sealed else set()):
                new.days[self.spec.day(record)].filed.add(record)
                new.days[self.spec.day(record)].lost |= {record} & day.lost
        return new

    def build(self, date, without_lost=False):
        """The verdicts that a rebuild of the day must give."""
        day = self.days[date]
        verdicts = {record: self.spec.judge(record) for record in day.records - (day.lost if without_lost else set())}
        return day.published | verdicts | day.accepted if day.sealed else verdicts

    def commit(self, date, accepts_loss):
        day = self.days[date]
        day.published, day.streamed, day.if_withdrawn = self.build(date, accepts_loss), {}, None
        day.beaten, day.redriven = set(), set()
        for other, rows in self.daily().items():
            verdicts = self.days[other].accepted
            self.days[other].beaten |= {each.key for each in verdicts.values()} - {verdicts[each].key for each in rows}
        if accepts_loss:
            day.filed, day.lost = day.filed - day.lost, set()
        if day.sealed:
            self.seal(date)

    def seal(self, date):
        day = self.days[date]
        day.sealed, day.filed = True, day.filed - day.records

    def strays(self, date):
        """The day's records that the spec now puts on another."""
        return {record for record in self.days[date].records if self.spec.own_day(record) not in (None, date)}

    def has_strays(self):
        return any(map(self.strays, self.days))

    def is_stale(self, date):
        return self.build(date) != (self.days[date].published or {})

    def returning(self):
        """The days that have the best copy of an event, now that the one which beat it has gone."""
        best = self.spec.winners({date: day.accepted for date, day in self.days.items()})
        return {date for date, rows in best.items() if rows.keys() - self.days[date].unbeaten.keys()}

    def rows(self, date, verdicts):
        """The winners among these verdicts, if they were the day's."""
        others = {other: day.unbeaten for other, day in self.days.items()}
        return self.spec.winners(others | {date: verdicts})[date]

    def counts(self, verdicts, rows):
        outcomes, kept = Counter(verdict.outcome for verdict in verdicts.values()), len(rows)
        return len(verdicts), kept, outcomes["accepted"] - kept, outcomes["rejected"], outcomes["filtered"]

    def daily(self):
        return self.spec.winners({date: day.unbeaten for date, day in self.days.items()})

    def view(self):
        return self.spec.winners({date: day.unpublished | day.unbeaten for date, day in self.days.items()})
