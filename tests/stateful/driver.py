"""One pipeline and its model. Each method runs a command, tells the model what came of it, and checks the promises."""

import inspect
import json
import time
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from headrace import Pipeline, Publisher
from headrace.errors import UsageError
from tests.stateful import holds, transforms
from tests.stateful.events import Events, packed, refs_in
from tests.stateful.model import Model
from tests.stateful.observing import Observer, messages_in

#: The hours in UTC at which a day ends in the time zones of the specs.
MIDNIGHTS = (0, 15)


def now():
    """Waits for a midnight that is near to pass, so that the model and the pipeline agree on the day of arrival."""
    while (soon := datetime.now(UTC) + timedelta(seconds=10)).hour in MIDNIGHTS and not soon.minute:
        time.sleep(1)
    return datetime.now(UTC)


def same(what, expected, found):
    assert expected == found, f"{what}: expected {expected}, found {found}"


def same_items(what, expected, found):
    expected, found = Counter(expected), Counter(found)
    assert expected == found, f"{what}: lacks {list(expected - found)}, and should not have {list(found - expected)}"


class Driver:
    def __init__(self, folder, name, spec, note):
        """`note` is given each outcome that is reached, and any details for the log."""
        self.folder, self.name, self.note = folder, name, note
        self.pipeline, self.model, self.events = Pipeline(folder / f"{name}.yaml"), Model(spec), Events()
        #: The days whose last rebuild was held, and the contents of the objects that were deleted from each day.
        self.held, self.backups = set(), {}
        self.edit(spec)
        self.pipeline.up()
        self.seen = Observer(self.pipeline)

    def edit(self, spec, **other_keys):
        self.pipeline.spec_path.write_text(json.dumps(spec.document(self.name) | other_keys))
        if spec.transform:
            source = inspect.getsource(getattr(transforms, spec.transform))
            (self.folder / f"{self.name}.py").write_text(f"{source}\ntransform = {spec.transform}\n")
        self.model.spec = spec

    def publish(self, lines):
        self.note("messages published", *lines)
        with Publisher(self.pipeline.spec_path) as publisher:
            for body, records in packed(self.model.spec.shape, lines):
                self.model.publish(records, now())
                publisher.publish(body)

    def consume(self):
        self.pipeline.consume(until_idle=True)
        self.model.consume()

    def redrive(self):
        self.note("redrives")
        expected = [refs_in(b"".join(record.line for record in letter)) for letter in self.model.letters]
        found = [refs_in(letter.data) for letter in self.pipeline.dead_letters()]
        same_items("the dead letters", map(tuple, expected), map(tuple, found))
        with self.refusable({"replay --all": self.model.has_strays()}):
            self.pipeline.redrive()
            self.model.redrive()

    def load(self, file, replace=False, force=False):
        self.note("files loaded", file, f"{replace=} {force=}")
        (self.folder / file.name).write_bytes(b"\n".join(file.lines) + b"\n")
        self.model.deliver(file, now())
        with self.refusable({"sealed": replace and self._has_sealed_days(), "replay --all": self.model.has_strays()}):
            results, path = [], self.folder / file.name
            self.pipeline.load(path, date=file.day, replace=replace, force=force, on_day=results.append)
            self.model.load(file, replace)
            self.model.refile()
            return self._record(results, force, accepts_loss=False)
        self.model.refile()
        return []

    def replay(self, **flags):
        self.note("replays", flags)
        force, epoch, raw = flags.get("force", False), self.seen.epoch(), self.seen.messages()
        with self.refusable(self._causes_to_refuse(flags)):
            results = []
            self.pipeline.replay(**flags, on_day=results.append)
            for date, day in list(self.model.days.items()) if flags.get("withdraw_replacement") else ():
                if day.if_withdrawn is not None and flags.get("date", str(date)) == str(date):
                    self.model.withdraw(date)
            if self.seen.epoch() != epoch:
                self.note("switches made")
                return self._switch(results, force)
            self._kept_raw_data(raw, {result.date for result in results if result.status == "published"})
            if flags.get("all") and all(result.status != "published" for result in results):
                self.note("switches barred", results)
                self._check_foreseen(results, flags)
                return results
            self.model.refile()
            if force and "date" in flags:
                self._note_sealing(results)
            return self._record(results, force, accepts_loss=force)
        if "date" in flags:
            self.model.refile()
        return []

    def dry_run(self, **flags):
        self.note("dry runs", flags)
        before = self.seen.everything()
        with self.refusable(self._causes_to_refuse(flags)):
            self._check_foreseen(self.pipeline.replay(**flags, dry_run=True), flags)
        same("what a dry run changed", set(), before ^ self.seen.everything())

    def erase(self, user):
        self.note("erasures", user)
        before = self.seen.everything()
        self.pipeline.erase([user], dry_run=True)
        same("what a dry run changed", set(), before ^ self.seen.everything())
        self.pipeline.erase([user])
        self.model.erase(user)

    def expire(self):
        """Let all the raw data expire that may."""
        self.edit(self.model.spec, retention={"archive": "1s"})
        time.sleep(1.1)
        self.pipeline.tidy()
        status, left = self.pipeline.status(), [refs_in(letter.data) for letter in self.pipeline.dead_letters()]
        assert status.pending or status.held or not left, "dead letters outlived the archive"
        for letter in sorted(self.model.letters):
            if (refs := refs_in(b"".join(record.line for record in letter))) in left:
                left.remove(refs)  # Equal messages have a letter each, and only some of them may have expired.
            else:
                self.model.letters.remove(letter)
        self.edit(self.model.spec)
        for date in self.pipeline.status().sealed:
            if not self.model.days[date].sealed:
                self.note("days sealed", date)
                assert not self.model.is_stale(date), f"raw data expired before it was published: {date}"
                self.model.seal(date)

    def delete(self, path):
        """Delete an object, and each other of its day that has one of its events."""
        date, refs = messages_in(path)[0].day, set()
        contents = {
            each: {ref for message in messages_in(each) for ref in refs_in(message.data)}
            for each in self.seen.objects(date)
        }
        while more := [each for each in contents if each == path or contents[each] & refs]:
            for each in more:
                refs |= contents.pop(each)
                self.backups.setdefault(date, {})[each] = each.read_bytes()
                each.unlink()
        self.note("deletions", date, sorted(refs))
        day = self.model.days[date]
        day.lost |= {record for record in day.filed if refs.intersection(refs_in(record.line))}

    def restore(self, date):
        self.note("days restored", date)
        for path, content in self.backups.pop(date).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        self.model.days[date].lost = set()

    @contextmanager
    def refusable(self, causes):
        """The command may be refused in any of these words for which there is cause, if it changes no raw data."""
        raw = self.seen.messages()
        try:
            yield
        except UsageError as error:
            if not (words := [words for words, cause in causes.items() if cause and words in str(error)]):
                raise
            self.note(f"refusals that say {words[0]!r}", error)
            self._kept_raw_data(raw)

    def _causes_to_refuse(self, flags):
        known = {str(date) for date, day in self.model.refiled().days.items() if day.records or day.published}
        return {
            "cannot be cast": "all" in flags and self._has_sealed_days(),
            "no raw data to work out": "all" in flags and self._has_sealed_days() and not flags.get("force"),
            "has no messages for": "date" in flags and str(flags["date"]) not in known,
        }

    def _has_sealed_days(self):
        return any(day.sealed for day in self.model.days.values())

    def _kept_raw_data(self, before, published=()):
        """No message has come or gone, and only undated ones have moved. A sealed day that published may drop some."""
        settled = {
            each.identity
            for each in before
            if each.dated and each.day in published and self.model.days[each.day].sealed
        }
        after = self.seen.messages()
        same(
            "the raw messages that came or went",
            *({(each.identity, each.data) for each in side} for side in (before, after)),
        )
        movable = settled | {each.identity for each in before if not each.dated}
        same("the dated messages that moved", [], [each for each in before ^ after if each.identity not in movable])

    def _note_sealing(self, results):
        """A day that has lost all its raw data may be forced, and its rows then stand for that data."""
        for result in (result for result in results if result.status == "published"):
            day = self.model.days[result.date]
            if day.records and day.records <= day.lost and day.unbeaten and not day.sealed:
                self.note("lost days sealed", result.date)
                day.sealed = True

    def _switch(self, results, force):
        old, self.model, self.held, self.backups = self.model, self.model.in_new_epoch(), set(), {}
        self._record(results, force, accepts_loss=force, others=[old])
        for date, rows in old.view().items():
            assert not (rows and date in self.held), f"a switch hid the rows of a held day: {date}"
        for date, day in self.model.days.items():
            if force:
                day.filed, day.lost = day.filed - day.lost, set()
            assert date in self.held or not self.model.is_stale(date), f"a switch left out a day: {date}"
        return results

    def _record(self, results, force, accepts_loss, others=()):
        """Check each day's result in the order in which they came, and publish it in the model too."""
        # A run is given again, with other counts, once a later day has beaten its rows.
        model, rebuilt, results = self.model, {}, list({result.run_id: result for result in results}.values())
        only_reports = self.seen.runs("action = 'reports'") if model.spec.rolling and results else ()
        for result in results:
            date, is_rebuilt = result.date, result.run_id not in only_reports
            self.note(f"days {result.status}", date, result.findings)
            for name in result.failed_checks:
                self.note(f"days {'held by' if result.status == 'held' else 'published past'} {name}")
            verdicts = model.build(date, without_lost=True) if is_rebuilt else model.days[date].published
            causes = [holds.troubles(model, date, result, verdicts)]
            causes += [holds.troubles(other, date, result, other.build(date, True)) for other in others]
            same("the checks that healthy data failed", set(), set(result.failed_checks).difference(*causes))
            if result.status == "held":
                assert result.failed_checks, f"a day was held for no reason: {date}"
                self.held.add(date)
                continue
            self.held.discard(date)
            if is_rebuilt:
                model.commit(date, accepts_loss)
                self.backups.pop(date, None)
            if is_rebuilt and not model.days[date].sealed:
                rebuilt[date] = result
                failed = holds.failed_checks(model, date, result, verdicts)
                if all(record.file and not model.spec.own_day(record) for record in verdicts):
                    failed -= {"max_rejected"}  # Loaded rows with no time are a share of their files, not of the day.
                assert force or not failed, f"a day was published though it fails a check: {date}, {failed}"
                strays = [record for record in model.days[date].accepted if model.spec.own_day(record) != date]
                same("the rows that were published on another day than their own", [], strays)
        if model.returning():
            self.note("commands after which a loser has to return")
        if rebuilt and any(day.beaten for day in model.days.values()):
            self.note("commands after which a row is beaten by another day's")
        for result in rebuilt.values():  # A later day may have beaten its rows.
            counts = model.counts(model.days[result.date].published, model.daily()[result.date])
            same("the counts of a day", counts, _counts(result))
        return results

    def _check_foreseen(self, results, flags):
        """These results changed nothing. Each must be true of the days as they are, or as `--all` would file them."""
        models = [self.model.refiled()]
        with suppress(ValueError):
            models += [self.model.in_new_epoch()] if flags.get("all") else []
        for result in results:
            built = [(model, model.build(result.date, without_lost=True)) for model in models]
            if self.model.spec.rolling and (published := self.model.days[result.date].published):
                built.append((self.model, published))  # Only its report may be due.
            causes = [holds.troubles(model, result.date, result, verdicts) for model, verdicts in built]
            same("the checks that healthy data failed", set(), set(result.failed_checks).difference(*causes))
            if not (result.failed_checks or self.model.days[result.date].sealed):
                counts = [model.counts(verdicts, model.rows(result.date, verdicts)) for model, verdicts in built]
                found = _counts(result)
                if self.model.spec.spans_days and len(results) > 1:  # Which copy wins depends on the other results.
                    counts, found = [(raw, *rest) for raw, _, _, *rest in counts], (found[0], *found[3:])
                assert found in counts, f"the counts that were foreseen: {result}, and not {counts}"

    def compare(self, caught_up=False):
        """`caught_up` says that no day should be pending, so that reports which read other days are right too."""
        model, columns = self.model, self.model.spec.columns
        daily = model.daily()
        for suffix, days in ("", model.view()), ("_daily", daily):
            found = self.seen.table(suffix, columns)
            for date in sorted({*found, *days}):
                rows = (tuple(map(row.get, columns)) for row in days.get(date, {}).values())
                same_items(f"the rows of {suffix or 'the view'} on {date}", rows, found[date])
            # The manual allows that a sealed day keeps its row of a record which comes again for another day.
            places = Counter(record for date, rows in days.items() if not model.days[date].sealed for record in rows)
            same("the records that are on two days", [], [record for record, times in places.items() if times > 1])
        rejected, totals = self.seen.table("_rejected", ["outcome", "preview"]), self.seen.table("_totals", ["qty"])
        for date in sorted({*rejected, *totals, *model.days}):
            self._compare_rejections(date, rejected[date])
            if not model.spec.rolling or (caught_up and date not in self.held):
                self._compare_report(date, daily, totals[date])
        archived = {
            ref: record
            for day in model.days.values()
            for record in day.records - day.lost
            for ref in refs_in(record.line)
        }
        refs = self.seen.refs()
        same("the events that the archive lacks", set(), archived.keys() - refs)
        same("the erased events in the archive", set(), refs & self.events.refs_of(model.erased))

    def _compare_rejections(self, date, found):
        day = self.model.days[date]
        quoted = [(outcome, *refs_in((preview or "").encode())) for outcome, preview in found.elements()]
        if day.sealed:
            # A switch may move a message to a sealed day, where it stays until the next expiry.
            refs = {ref for _, *refs in quoted for ref in refs}
            same("the expired messages that _rejected quotes", set(), refs and refs - self.seen.refs())
            return
        expected = [
            (verdict.outcome, *(refs_in(record.line) if verdict.outcome == "rejected" else ()))
            for record, verdict in (day.published or {}).items()
            if not verdict.row
        ]
        same_items(f"the rows of _rejected on {date}", expected, quoted)

    def _compare_report(self, date, daily, found):
        read = [date, date - timedelta(days=1)] if self.model.spec.rolling else [date]
        quantities = [row["qty"] for each in read for row in daily.get(each, {}).values()]
        day = self.model.days[date]
        # A day that stays held through a switch has no reports.
        if not (day.sealed and not day.accepted and not found):
            expected = [] if day.published is None else [(sum(quantities) if quantities else None,)]
            same_items(f"the report on {date}", expected, found)


def _counts(result):
    return result.raw, result.kept, result.duplicates, result.rejected, result.filtered
