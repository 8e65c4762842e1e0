"""What one pipeline should hold after each command, by the manual. Nothing here may import Headrace."""

from collections import Counter, defaultdict
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import count, product

from tests.stateful.spec import CHECKS, ROLLING, Message, Sent, Spec

#: Only the `--force` of `replay` overrides the first two, and nothing overrides the others.
LOSSES = {"held_replacement", "archive_shrank"}
NEVER_FORCED = {"empty_archive", "all_rows_lost", "moves_to_replaced_day"}

_numbers = count()


class Refused(Exception):
    """The command must be refused, because of a sealed day."""


@dataclass
class Run:
    """One day, built from these messages."""

    spec: Spec
    generation: int
    verdicts: dict
    #: The records that it judged, and those that had moved from the day to another.
    stored: set
    #: The checks that must fail, and those that the manual lets go either way.
    failed: set = field(default_factory=set)
    doubtful: set = field(default_factory=set)
    #: The failed checks that hold nothing, since `--force` overrode them for these same rows.
    overridden: set = field(default_factory=set)
    #: The verdicts and the rows of the day before, as it was published when this day's report was made.
    looked_back: tuple = (None, ())
    #: The spec whose report the day has, if an erasure has rebuilt it since.
    reported_by: Spec | None = None
    #: The copies that stay duplicates though their winner has been erased, or their messages have expired.
    beaten: frozenset = frozenset()
    #: Whether an erasure has changed the day under another spec, which leaves it pending under any.
    is_mixed: bool = False

    @property
    def rows(self):
        return self.spec.winners(self.contenders)

    @property
    def contenders(self):
        return {message: each for message, each in self.verdicts.items() if each.row and message not in self.beaten}

    @property
    def losers(self):
        rows = self.rows
        return frozenset(
            message for message, each in self.verdicts.items() if each.row and not any(each.row is row for row in rows)
        )

    @property
    def reporter(self):
        return self.reported_by or self.spec

    @property
    def loads(self):
        return {message.load for message in self.stored} - {None}

    @property
    def parents(self):
        return {message.parent for message in self.stored}

    @property
    def counts(self):
        outcomes, kept = Counter(verdict.outcome for verdict in self.verdicts.values()), len(self.rows)
        counts = {"raw": len(self.verdicts), "kept": kept, "duplicates": outcomes["accepted"] - kept}
        return counts | {"rejected": outcomes["rejected"], "filtered": outcomes["filtered"]}

    def is_held(self, force, by_load=False):
        return bool(
            self.failed & (NEVER_FORCED | (LOSSES if by_load else set())) if force else self.failed - self.overridden
        )


@dataclass
class Day:
    #: The archive's messages, and the loads among them that do not count.
    filed: set = field(default_factory=set)
    set_aside: set = field(default_factory=set)
    #: The records that a transform has moved to another day, or that were erased. This day still has their objects.
    left: set = field(default_factory=set)
    #: The messages whose objects were deleted, until that loss is accepted.
    lost: set = field(default_factory=set)
    #: Whether those objects had what an erasure left of a batch, whose other records may then be missed here too.
    lost_remains: bool = False
    #: For each message that the stream accepted, the generation of the spec and its verdict.
    streamed: dict = field(default_factory=dict)
    #: Each message that the stream has accepted since the day published, with every verdict that it was given.
    rivals: list = field(default_factory=list)
    #: Each value of `keep_latest` under which copies have been left out of the day's stored rows.
    ranked_by: set = field(default_factory=set)
    published: Run | None = None
    held: Run | None = None
    #: It orders the holds of all days.
    held_at: int = 0
    #: Whether the archive was written to since the day published, even if only with copies.
    touched: bool = False
    #: While a replacement waits: what was set aside before it, and the loads that it brought in.
    undo: tuple | None = None
    #: The loads that each request set aside and those that it brought in, in this epoch and the earlier ones.
    requests: list = field(default_factory=list)
    #: Whether the last command left the day's misfiled records where they are.
    stuck: bool = False
    #: Once it is sealed, its published run stands for all but the later arrivals.
    sealed: bool = False
    #: The records of a sealed day's published run that have not yet expired.
    unexpired: set = field(default_factory=set)

    @property
    def messages(self):
        return {message for message in self.filed if message.load not in self.set_aside}

    @property
    def stored(self):
        return {message for message in self.filed | self.left if message.load not in self.set_aside}

    @property
    def dropped(self):
        """The published loads whose replacement waits."""
        return self.published.loads & self.set_aside if self.published else set()

    @property
    def missing(self):
        return {message for message in self.lost - self.filed - self.left if message.load not in self.set_aside}

    def missed_among(self, parents):
        """A record that had already moved to another day is not missed here while its message is among these."""
        return {each for each in self.missing if each in self.published.verdicts or each.parent not in parents}

    @property
    def visible(self):
        """The verdict on each message that readers must see, unless another copy of its event wins."""
        judged, known = (self.published.contenders, self.published.parents) if self.published else ({}, ())
        verdicts, beaten = dict(judged), self.published.beaten if self.published else ()
        for message, (generation, verdict) in self.streamed.items():
            if message not in beaten and (message.parent not in known or generation > self.published.generation):
                verdicts.setdefault(message, verdict)
        return verdicts

    @property
    def outranked_keys(self):
        """The stream may have left out copies with these keys, for a row whose message now has another verdict."""
        visible = self.visible
        return {verdict.key for message, verdict in self.rivals if visible.get(message) != verdict}

    @property
    def is_held(self):
        """The hold of a day that never published lapses once the messages that it judged have gone."""
        return bool(self.held and (self.published or self.stored or not self.held.stored))

    @property
    def may_stay_held(self):
        """A day that is held and shows no rows does not bar a switch of epoch."""
        return bool(self.held) and not self.visible

    def seal(self):
        self.sealed, self.published.beaten = True, self.published.losers
        self.unexpired |= self.messages
        self.filed, self.left = self.filed - self.stored, self.left - self.stored

    def has_replaced(self, readings):
        """Whether another file has taken the place of the one with these readings."""
        words = [not readings & brought for gone, brought in self.requests if readings & (gone | brought)]
        return words[-1:] == [True] and not any(message.load in readings for message in self.stored)

    def request(self, set_aside, brought):
        self.requests.append((set_aside - self.set_aside, brought))
        before, brought_earlier = self.undo or (self.set_aside, set())
        self.set_aside, self.touched = set_aside, True
        self.undo = (before, brought_earlier | brought) if self.dropped else None


class Model:
    def __init__(self, spec):
        #: The spec in the file, the one that a command last applied, and how many have been applied.
        self.spec = self.applied = spec
        self.generation = 0
        #: The generation at which the reading of times last changed.
        self.times_since = 0
        self.days = defaultdict(Day)
        self.backlog = []
        #: For each waiting dead letter, the verdict on its first bad record.
        self.letters = {}
        #: The messages of each load, by its file and encoding.
        self.loads = {}
        #: Those of loads that were refused part-way. The first attempt at a load fixes its time.
        self.begun = {}
        #: Every record that was ever sent or loaded, and the subjects that have been erased.
        self.records, self.erased = [], set()
        #: Moments between arrivals, each with a number that is above those of all earlier records.
        self.moments = []

    def apply(self):
        self.generation += not self.spec.same_as(self.applied)
        if not self.spec.reads_times_as(self.applied):
            self.times_since = self.generation
        self.applied = self.spec

    def publish(self, body, records, till, now):
        self.backlog.append(Sent(body, _numbered(records, now, till=till)))
        self.records += self.backlog[-1].records

    def mark(self, now):
        self.moments.append((now, next(_numbers)))

    def others(self, records):
        """Those that are not of an erased subject."""
        return tuple(record for record in records if not record.is_of(self.erased))

    def _remains(self, sent):
        others = self.others(sent.records)
        return sent if others == sent.records else Sent(None, others)

    def consume(self, spec, generation):
        """Returns how many records had each outcome."""
        outcomes = Counter(erased=sum(record.is_of(self.erased) for each in self.backlog for record in each.records))
        for sent, message in [(each, record) for each in map(self._remains, self.backlog) for record in each.records]:
            verdict, day = spec.judge(message), self._file(message, spec.day(message))
            outcomes[verdict.outcome] += 1
            if verdict.row:
                day.streamed[message] = generation, verdict
                day.rivals.append((message, verdict))
                day.ranked_by.add(spec.keep_latest)
            elif verdict.outcome == "rejected":
                self.letters.setdefault(sent, verdict)
        self.backlog = []
        return outcomes

    def redrive(self, only_for_the_rule):
        sent = [message for message, verdict in self.letters.items() if verdict.breaks_rule or not only_for_the_rule]
        for message in sent:
            del self.letters[message]
        self.backlog += sent
        return len(sent)

    def _file(self, message, date):
        day = self.days[date]
        day.filed.add(message)
        day.touched = True
        return day

    def refile(self):
        """Move each message that had no readable time, and has one now, to its day."""
        for date, day in list(self.days.items()):
            for message in day.messages:
                if not Spec().own_day(message):
                    self._move(message, date)

    def move_misfiled(self, dates, follow=False, force=False):
        """Move the records of these days that the transform now puts on another. Returns the days to rebuild."""
        gained = set()
        for date in dates:
            day = self.days[date]
            movable = [message for message in day.messages if not self.spec.transformed(message)[1]]
            bound = {(message.load, self.spec.own_day(message)) for message in movable}
            day.stuck = not force and any(load in self.days[own].set_aside for load, own in bound if own in self.days)
            for message in [] if day.stuck else movable:
                if own := self._move(message, date):
                    day.left.add(message)
                    gained.add(own)
        return {*dates, *(self.move_misfiled(gained, follow, force) if follow and gained else ())}

    def _move(self, message, date):
        """Returns the record's own day, if that is not this one."""
        if (own := self.spec.own_day(message)) in (None, date):
            return None
        self.days[date].filed.remove(message)
        self.days[date].touched = True
        self._file(message, own)
        return own

    def load(self, file, encoding, replace, now):
        """Returns the days to rebuild, the loads that this command sets aside on each, and each day's erased rows.

        Raises Refused if it would replace rows of a sealed day.
        """
        self.refile()
        spec, known = self.spec, (file, encoding) in self.loads
        readings = {each[0].load for (other, way), each in self.loads.items() if other == file and way != encoding}
        sealed = {date for date, day in self.days.items() if day.sealed}
        if (replace and file.day in sealed) or any(
            readings & self.days[date].published.loads and not known for date in sealed
        ):
            raise Refused
        if (file, encoding) not in self.begun:
            number, arrival = next(_numbers), file.day or spec.day_of(now)
            self.begun[file, encoding] = [
                each for row in file.rows(encoding) for each in _numbered(row, arrival, load=number)
            ]
            self.records += self.begun[file, encoding]
        rows = self.begun[file, encoding]
        load, messages = rows[0].load, self.others(rows)
        erased = Counter(spec.day(each) for each in rows if each not in messages)
        dates = {spec.own_day(message) for message in messages} - {None}
        corrected = readings & {message.load for day in self.days.values() for message in day.stored}
        if dates & sealed and (corrected or (replace and not file.day)):
            raise Refused
        self.loads[file, encoding] = rows
        replaced = {
            date
            for date, day in self.days.items()
            if readings and day.has_replaced({load, *readings}) and not (replace and file.day in (None, date))
        }
        for message in (each for each in messages if spec.day(each) not in replaced):
            if not known or corrected or (replace and file.day in (None, spec.day(message))):
                self._file(message, spec.day(message))
        rebuilt, asked = dates | ({file.day} - {None}) | (erased.keys() & self.kept().keys()), defaultdict(set)
        for date, day in self.days.items():
            has_rows = any(message.load in {load, *corrected} for message in day.filed | day.left)
            if corrected and has_rows and date not in replaced:
                day.request((day.set_aside | corrected) - {load}, {load})
                asked[date] = corrected
                rebuilt |= {date} if day.published else set()
        for date in ({file.day} if file.day else dates) if replace else ():
            day = self.days[date]
            # A load that the archive has lost is not replaced: only `replay --force` accepts that loss.
            day.request({message.load for message in day.filed | day.left} - {None, load}, {load})
            asked[date] = day.set_aside
        self.refile()
        return sorted(self.move_misfiled(rebuilt)), asked, erased

    def withdraw(self, date):
        day = self.days[date]
        before, brought = day.undo
        after = before | (brought - day.published.loads)
        day.requests.append((after - day.set_aside, day.set_aside - after))
        day.set_aside, day.undo = after, None

    def lose(self, date):
        day = self.days[date]
        day.lost.update(self.others(day.stored))
        erased_from = {message.parent for message in day.stored - day.lost}
        day.lost_remains |= any(each.parent in erased_from for each in self.others(self.records))
        day.filed, day.left = set(), set()

    def erase(self, users):
        """Returns the number of archived records, and the published days that lose some."""
        self.erased |= users
        letters, self.letters = self.letters, {}
        for sent, verdict in letters.items():
            remains = self._remains(sent)
            rejections = [each for each in map(self.spec.judge, remains.records) if each.outcome == "rejected"]
            if remains is sent or rejections:
                self.letters[remains] = verdict if remains is sent else rejections[0]
        archived = {each for day in self.days.values() for each in day.filed | day.unexpired if each.is_of(users)}
        # A message is archived whole under each day that has or had a record of it. So a record that has expired on one
        # day may be found on another.
        parents = {each.parent for day in self.days.values() for each in day.filed | day.left | day.unexpired}
        archived_too = {each for each in self.records if each.parent in parents and each.is_of(users)}
        losing = set()
        for date, day in self.days.items():
            judged = day.published.verdicts if day.published else {}
            # Of an expired message, nothing is left to erase but a row with the subject in its column.
            rows = day.published.contenders if day.sealed else {}
            gone = archived | {message for message, verdict in rows.items() if verdict.row["user"] in users}
            gone |= archived_too if day.sealed else set()
            day.touched |= bool((day.filed | day.left) & gone)
            day.left |= day.filed & gone
            day.filed, day.unexpired = day.filed - gone, day.unexpired - gone
            day.streamed = {message: each for message, each in day.streamed.items() if not message.is_of(users)}
            if gone & judged.keys():
                losing.add(date)
                verdicts = {message: verdict for message, verdict in judged.items() if message not in gone}
                day.published = replace(day.published, verdicts=verdicts, beaten=day.published.losers)
        return len(archived), losing

    def amend(self, date):
        """An erasure rebuilds the day's report by the present spec, and stores its rows in the present columns."""
        run = self.days[date].published
        run.reported_by, run.looked_back = self.spec, self._day_before(date)
        run.is_mixed |= not run.spec.same_as(self.spec)

    def expire(self, number, spared):
        """Drop the records below this number, except on these days. Returns the days that must be sealed, and may."""
        must, may = set(), set()
        for date, day in ((date, day) for date, day in self.days.items() if date not in spared):
            due = {message for message in day.filed | day.left if message.number < number}
            may |= {date} if day.sealed or due & day.stored else set()
            must |= {date} if day.sealed or self.others(due & day.stored) else set()
            day.filed, day.left = day.filed - (due - day.stored), day.left - (due - day.stored)
        return must, may

    def build(self, date, kept, asked=frozenset()):
        """`kept` has each published day's number of rows. `asked` are the loads that this command sets aside."""
        day, spec = self.days[date], self.spec
        run = Run(spec, self.generation, {message: spec.judge(message) for message in day.messages}, day.stored)
        run.looked_back = self._day_before(date)
        if day.sealed:
            stored = day.published
            standing = {
                message: each._replace(row=each.row | spec.carried(each).row)
                for message, each in stored.contenders.items()
            }
            standing |= {message: stored.verdicts[message] for message in stored.beaten & stored.verdicts.keys()}
            run.verdicts, run.stored = stored.verdicts | run.verdicts | standing, stored.stored | day.stored
            run.beaten = stored.beaten
        if day.stuck:
            run.verdicts = {}
            run.failed.add("moves_to_replaced_day")
            run.doubtful |= {"held_replacement"} if day.dropped else set()
            return run
        if not (run.stored or day.sealed) and (not day.published or day.published.rows):
            run.failed.add("empty_archive")
        else:
            run.failed |= set(_failed_checks(spec.check, run, date, kept))
            if not run.rows and day.visible:
                # A day may become empty if a row that it shows has gone to another day.
                moved = [message.parent in run.parents and message not in run.verdicts for message in day.visible]
                if not all(moved):
                    (run.doubtful if any(moved) else run.failed).add("all_rows_lost")
            elif not run.rows and run.counts["rejected"] and run.loads:
                timed = any(spec.own_day(message) for message in day.messages if message.load is not None)
                (run.failed if timed else run.doubtful).add("nothing_kept")
            if day.missing:
                # After a change to how times are read, a rejected message may have left for its own day.
                alike = spec.reads_times_as(day.published.spec) and day.published.generation >= self.times_since
                gone = day.missed_among(run.parents)
                sure = gone if alike else gone & day.visible.keys()
                (run.failed if sure else run.doubtful).add("archive_shrank")
            run.doubtful |= {"archive_shrank"} if day.lost_remains else set()
        if not day.dropped <= asked and not self.is_retried(day):
            (run.doubtful if self.looks_retried(day) else run.failed).add("held_replacement")
        return run

    def redo_reports(self, date, kept):
        published = self.days[date].published
        failed = set(_failed_checks(self.spec.check, published, date, kept))
        run = replace(published, failed=failed, overridden=published.failed, doubtful=set())
        return replace(run, looked_back=self._day_before(date), reported_by=self.spec)

    def _day_before(self, date):
        run = self.days.get(date - timedelta(days=1), Day()).published
        return (run.verdicts, run.rows) if run else (None, ())

    def behind(self):
        """The days whose rolling report must be redone, and those where it may, as the day before was rebuilt."""
        must, may = set(), set()
        for date, day in self.days.items():
            if day.published and day.published.reporter.report == ROLLING:
                (verdicts_then, rows_then), (verdicts, rows) = day.published.looked_back, self._day_before(date)
                may |= {date} if verdicts is not verdicts_then else set()
                must |= {date} if _unordered(rows) != _unordered(rows_then) else set()
        return must, may

    @staticmethod
    def looks_retried(day):
        """The manual allows that as many messages may have left the day as have come."""
        return day.held and "held_replacement" not in day.held.failed and len(day.held.verdicts) == len(day.messages)

    @staticmethod
    def is_retried(day):
        """A held replacement is judged again only for as long as nothing else has come, even if it left again."""
        held = day.held
        is_same = held and held.verdicts.keys() == day.messages and held.stored == day.stored
        return is_same and "held_replacement" not in held.failed

    def end(self, date, run, held):
        day = self.days[date]
        if held:
            day.held, day.held_at = run, next(_numbers)
            return
        for message in day.missing:
            day.streamed.pop(message, None)
        day.published, day.held, day.touched, day.undo, day.lost = run, None, False, None, set()
        day.ranked_by, day.rivals, day.lost_remains = {run.spec.keep_latest}, [], False
        if day.sealed:
            day.seal()

    def kept(self):
        return {date: len(day.published.rows) for date, day in self.days.items() if day.published}

    def dates(self):
        """The days that have messages or have published."""
        return {date for date, day in self.days.items() if day.stored or day.published}

    def is_stale(self, date):
        day, run = self.days[date], self.days[date].published
        if day.sealed:
            return bool(day.stored)
        return not run or run.is_mixed or run.verdicts.keys() != day.messages or not run.spec.same_as(self.spec)

    def pending(self):
        """The days that must be pending unless they are held, and those that may be."""
        stale = set(filter(self.is_stale, self.dates()))
        return stale, stale | {date for date in self.dates() if self.days[date].touched}

    def most_urgent(self, limit, today):
        """Each set of days that `--max-days` may choose. Copies alone may or may not count as a changed archive."""
        stale, touched = self.pending()
        urgencies = []
        for date in sorted(
            touched | {date for date, day in self.days.items() if day.held and (day.stored or day.sealed)}
        ):
            day = self.days[date]
            last = day.held or day.published
            judged = (
                day.messages <= last.verdicts.keys() if day.sealed else last and last.verdicts.keys() == day.messages
            )
            changed = not last or not (day.stuck or judged)
            ways = [True] if changed else [True, False] if day.touched or day.lost or day.lost_remains else [False]
            is_over = date < today or self.spec.check != "volume_band"
            rest = not day.held, -day.held_at if day.held else 0, date
            urgencies.append([(is_over, way, *rest) if way or day.held or date in stale else () for way in ways])
        return [{each[-1] for each in sorted(way, reverse=True)[:limit] if each} for way in product(*urgencies)]

    def in_new_epoch(self):
        """The model after a switch of epoch, before any day is built. Raises Refused if a value cannot be cast."""
        new = copy(self)
        new.applied, new.generation, new.days = self.spec, self.generation + 1, defaultdict(Day)
        for date, day in self.days.items():
            new.days[date].requests, standing = list(day.requests), set()
            if day.sealed:
                run, standing = day.published, day.published.contenders.keys() | day.published.beaten
                try:
                    rows = {message: self.spec.carried(verdict) for message, verdict in run.contenders.items()}
                except ValueError:
                    raise Refused from None
                new.days[date].sealed, new.days[date].published = True, replace(run, verdicts=run.verdicts | rows)
                # Reports are not carried over, so a day that stays held has none.
                new.days[date].published.reported_by = replace(self.spec, report=None)
                new.days[date].unexpired = day.unexpired | (day.messages & standing)
            for message in day.messages - standing:
                new._file(message, self.spec.day(message))
        return new

    def bars_to_a_switch(self, date):
        """The checks on the old epoch's day that must fail, and those that may."""
        day, failed, doubtful = self.days[date], set(), set()
        if day.dropped:
            (doubtful if self.looks_retried(day) else failed).add("held_replacement")
        archived = [
            other.published.stored | other.messages if other.sealed else other.messages for other in self.days.values()
        ]
        if day.missed_among({each.parent for some in archived for each in some}).difference(*archived):
            failed.add("archive_shrank")
        # A message that this day's run knew of, and that was refiled before it was lost, is missed here too.
        if day.lost_remains or (day.published and self.others(day.published.stored.difference(*archived))):
            doubtful.add("archive_shrank")
        accepted = {each for each in day.messages & day.visible.keys() if self.spec.judge(each).row}
        surviving = {each for each in accepted if not self.days[self.spec.day(each)].may_stay_held}
        # The day shows one copy of each event. It loses that row even if another copy moves to another day.
        at_risk = {verdict.key for message, verdict in day.visible.items() if message not in surviving}
        if day.visible and all(verdict.key in at_risk for verdict in day.visible.values()):
            doubtful |= NEVER_FORCED
        return failed, doubtful


def _unordered(rows):
    return Counter(frozenset(item for item in row.items() if item[1] is not None) for row in rows)


def _numbered(records, arrival, **origin):
    """The records of one message, from the bytes and the fields of each."""
    parent = next(_numbers)
    return tuple(Message(next(_numbers), *record, arrival, parent, **origin) for record in records)


def _failed_checks(check, run, date, kept):
    counts = run.counts
    usual = kept.get(date - timedelta(days=1)) or kept.get(date - timedelta(days=7))
    if (
        (check == "max_rejected" and counts["rejected"] > CHECKS[check] * counts["raw"])
        or (check == "volume_band" and usual and abs(counts["kept"] - usual) > CHECKS[check] * usual)
        or (check == "nothing_huge" and any(row["qty"] > CHECKS[check] for row in run.rows))
    ):
        yield check
