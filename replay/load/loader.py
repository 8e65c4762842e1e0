"""`load`: files into the archive, and then a rebuild of the days that they touch."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from headrace import files
from headrace.archive import erasures
from headrace.archive.catalog import Catalog
from headrace.archive.scratch import scratch_folder
from headrace.decode.sameness import inputs_of
from headrace.display import counted
from headrace.errors import UsageError
from headrace.progress import WorkProgress
from headrace.replay.load import cut_short
from headrace.replay.load.archiving import Load, Means, archive_rows
from headrace.replay.load.delivery import Delivery, receive
from headrace.replay.load.restoring import Published
from headrace.replay.load.stored_messages import load_messages
from headrace.replay.rebuild import refiling
from headrace.replay.rebuild.days import Rebuild, superseded
from headrace.replay.runs import history
from headrace.replay.runs.record import Run
from headrace.replay.stage.ahead import Ahead
from headrace.replay.stage.workers import Workers
from headrace.spec import Spec

#: A file is about this many times as large as its objects in the archive.
COMPRESSION = 3

log = logging.getLogger(__name__)


def refuse_unloadable(spec: Spec) -> None:
    for name in (other for each in (*spec.key, spec.time) if each for other in inputs_of(spec, each)):
        if spec.columns[name].attribute or spec.columns[name].meta:
            raise UsageError(
                f"The spec's key or time needs the column {name}, which comes from a Pub/Sub message, and a loaded "
                "row has none. Send the file with `headrace publish`, and its --attribute if need be. "
                "If it holds stored messages, add --messages."
            )


@dataclass
class Loader:
    rebuild: Rebuild
    options: files.ReadOptions
    day: date | None = None
    replacing: bool = False
    #: What was wrong with the files that could not be loaded. One bad file does not stop the others.
    problems: list[str] = field(default_factory=list)
    #: The loads that this command has read, by their ids.
    _read: dict[str, Load] = field(default_factory=dict)
    #: The days that only a cut copy has rows for, because the cut went through a time.
    _cut_only: set[date] = field(default_factory=set)

    @cached_property
    def _published(self) -> Published:
        return Published(history.published(self.rebuild.job.tables))

    @cached_property
    def _neighbours(self) -> cut_short.Neighbours:
        return cut_short.Neighbours(self.rebuild.job.archive)

    def load(self, found: list[files.DataFile]) -> Iterator[Run]:
        if self.options.messages:
            yield from load_messages(self.rebuild, found, self.options, self.problems)
            return
        done, size = [], 0
        with self.at_work() as means:
            with means.workers:
                for place, file in enumerate(found):
                    # The size is taken before the file is copied, so that the other processes start meanwhile.
                    size += os.path.getsize(file.path) if os.path.isfile(file.path) else 0
                    means.workers.start_for(size // COMPRESSION)
                    try:
                        with receive(self.rebuild.job.spec, file, self.options, self.day) as delivery:
                            done.append(self.archive(means, delivery, place, len(found)))
                    except UsageError as error:
                        self.problems.append(f"{error}\nNothing was loaded from {file.path}.")
            if self.problems and (self.replacing or not done):
                self.problems += ["No other file was loaded either, since --replace needs them all."] if done else []
                return
            yield from self.publish(means, done)

    @contextmanager
    def at_work(self) -> Iterator[Means]:
        """What is staged with these means lasts as long as the block. Their workers need a block of their own."""
        job, store = self.rebuild.job, self.rebuild.job.archive.store
        known = erasures.recorded(store)
        with scratch_folder(store) as scratch:
            ahead = Ahead(scratch, known) if self.rebuild.runner.is_plain else None
            yield Means(job, self.rebuild.name, Workers(job, scratch.folder), ahead)

    def archive(self, means: Means, delivery: Delivery, place: int = 0, count: int = 1) -> Load:
        """The delivery is the one at this place among `count` files."""

        def report(share: float) -> None:
            self.rebuild.on_progress(WorkProgress("Archiving", (place + share) / count))

        means.workers.start_for(delivery.copy.stat().st_size // COMPRESSION)
        report(0)
        load = archive_rows(means, delivery, self.replacing, self._published, report)
        if not load.rows and not self.day:
            raise UsageError(
                f"{load.path} has no rows. Check that it was delivered whole. If it is a table with one row and no "
                "header, add --header-row 0."
            )
        how = ", loaded before" if load.reading.known else " archived"
        how = " archived, in place of the way it was read before" if load.corrects else how
        how += f", and its lost messages restored on {counted(len(load.restored), 'day')}" if load.restored else ""
        if cut := self._cut_copies(delivery, load):
            load.corrects |= cut
            how += ", in place of a copy that was cut short"
        log.info("%s: %s%s.", load.path, counted(load.rows, "row"), how)
        if load.erased:
            erased = counted(load.erased.total(), "row")
            log.info("%s: left out %s of erased subjects, and kept no copy of the file.", load.path, erased)
        if load.undated:
            reasons = "; ".join(reason for reason, _ in load.undated_reasons.most_common(5))
            message = (
                f"{load.path}: {load.undated:,} rows have no readable time, and are filed under "
                f"{load.undated_day} ({reasons})."
            )
            if load.days or self.day or load.erased.keys() - {load.undated_day}:
                log.warning("%s", message)
            else:
                self.problems.append(f"{message} Mend the spec's time column, then run: headrace replay --pending")
        return load

    def _cut_copies(self, delivery: Delivery, load: Load) -> frozenset[str]:
        """The cut copies of the file that count until now. Those on a sealed day can no longer be set aside.

        A cut copy that does not count yet, be it this load or an earlier one of the command, gets its `whole_file`.
        """
        if not load.rows:
            return frozenset()
        archive, self._read[load.load_id] = self.rebuild.job.archive, load
        cut, whole = self._neighbours.compare(delivery, load.load_id, load.first_days)
        # With --replace, the user has asked for this file in place of any earlier one.
        load.whole_file = next((whole[each].file for each in whole if each in self._read or not self.replacing), None)
        for each in cut & self._read.keys():
            self._read[each].whole_file = load.path
        if not cut:
            return frozenset()
        days = load.days | {item.day for item in archive.objects_of(cut)}
        counting = frozenset[str]().union(*(sources.loads for sources in archive.sources_of(days).values()))
        self._cut_only |= days - load.days - {self.day}
        was_replaced = load.reading.known and load.load_id not in counting
        return frozenset() if was_replaced or days & self._published.sealed.keys() else counting & cut

    def publish(self, means: Means, done: list[Load]) -> Iterator[Run]:
        """Requests come before the loads are marked as complete, which is the moment when both take effect."""
        done = self._without_cut_copies(done)
        job, filled = self.rebuild.job, [load for load in done if load.rows]
        refiling.refile_waiting(job)
        named = {self.day} if self.day else set()
        days = named.union(*(load.days for load in done))
        set_aside = self._correct_readings(filled)
        # A file that is read anew is meant to change its own rows. --replace would take other files' rows with them.
        plainly_meant = named if self.replacing and not named else named | set_aside.keys()
        if set_aside:
            days |= set_aside.keys() & history.published(job.tables).keys()
        # With --date, a row from another day must not replace that day's loads.
        for day in (named or set().union(*(load.days for load in done))) if self.replacing else ():
            set_aside[day] = job.archive.replace_loads(day, {load.load_id for load in filled})
        if set_aside and Catalog.interrupt_build(job.archive.store, job.epoch).supersedes(job.epoch):
            raise superseded()
        undated_days = [load.undated_day for load in filled if load.undated and load.undated_day]
        with job.archive.marks.changing(days.union(set_aside, undated_days)):
            for load in filled:
                job.archive.loads.finish(load.load_id, load.digest.value)
        self._admit({load.load_id for load in filled}, days)
        if set_aside:  # A load that counts again was passed over by each refiling while it was set aside.
            refiling.refile_waiting(job)
        for load in filled:
            self._warn_if_replaced(load)
        consent = replace(self.rebuild.consent, replacing=set_aside, named=plainly_meant, may_be_empty=self._cut_only)
        erased = sum((load.erased for load in done), Counter[date]())
        if erased:  # A day is listed for its erased rows, unless it has nothing else.
            days |= erased.keys() & history.published(job.tables).keys()
        runner = replace(self.rebuild.runner, ahead=means.ahead)
        ended = replace(self.rebuild, consent=consent, runner=runner).publish(sorted(days))
        return (replace(run, erased=erased[run.day]) for run in ended) if erased or job.spec.subject else ended

    def _without_cut_copies(self, done: list[Load]) -> list[Load]:
        """A new load that is left out here is never marked as complete, so its rows never count."""
        archive = self.rebuild.job.archive
        cut = {load.load_id: load for load in done if load.whole_file}
        for load in cut.values():
            log.warning("%s is only the start of %s, so it is left out.", load.path, load.whole_file)
        if new := [load_id for load_id, load in cut.items() if not load.reading.known]:
            archive.drop(archive.objects_of(new))
        return [load for load in done if load.load_id not in cut]

    def _correct_readings(self, done: list[Load]) -> dict[date, frozenset[str]]:
        """Set the earlier readings of these files aside. Returns them, for each day that either reading touches."""
        archive = self.rebuild.job.archive
        leaving: dict[date, frozenset[str]] = defaultdict(frozenset)
        coming = defaultdict(set)
        for load in (load for load in done if load.corrects):
            for day in {item.day for item in archive.objects_of({load.load_id, *load.corrects})} - load.replaced_on:
                leaving[day] |= load.corrects
                coming[day].add(load.load_id)
        for day in leaving:
            archive.swap_loads(day, leaving[day], coming[day])
        return dict(leaving)

    def _admit(self, load_ids: set[str], days: set[date]) -> None:
        """A file that a killed command had brought with others, and that is now loaded without them, counts alone."""
        archive = self.rebuild.job.archive
        for day, sources in archive.sources_of(days).items():
            if withheld := sources.withheld & load_ids:
                archive.swap_loads(day, (), withheld)

    def _warn_if_replaced(self, load: Load) -> None:
        archive = self.rebuild.job.archive
        for day in sorted(load.days if load.reading.known else load.days & load.replaced_on):
            if day not in self._published.sealed and load.load_id not in archive.sources(day).loads:
                log.warning("%s does not count on %s. To bring it back, load it with --replace.", load.path, day)
