"""`load`: files into the archive, then a rebuild of the days that they touch."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from headrace import files
from headrace.errors import UsageError
from headrace.replay.load import delivery as loads
from headrace.replay.load.delivery import Load
from headrace.replay.rebuild.days import Rebuild
from headrace.replay.runs import Run

log = logging.getLogger(__name__)


@dataclass
class Loading:
    rebuild: Rebuild
    options: files.ReadOptions
    day: date | None = None
    replace: bool = False
    #: What was wrong with the files that could not be loaded. One bad file does not stop the others.
    problems: list[str] = field(default_factory=list)

    def files(self, paths: list[str]) -> Iterator[Run]:
        done = []
        for path in paths:
            try:
                with loads.receive(self.rebuild.job, path, self.options, self.day) as delivery:
                    done.append(self.archive(delivery))
            except UsageError as error:
                self.problems.append(f"{error}\nNothing was loaded from {path}.")
        if self.problems and (self.replace or not done):
            self.problems += ["No other file was loaded either, since --replace needs them all."] if done else []
            return iter(())
        return self.publish(done)

    def archive(self, delivery: loads.Delivery) -> Load:
        load = loads.archive_rows(self.rebuild.job, delivery, self.rebuild.name, again=self.replace)
        if not load.rows and not self.day:
            raise UsageError(f"{load.path} has no rows. Check that it was delivered whole.")
        log.info(
            "%s: %s rows%s.", load.path, f"{load.rows:,}", ", already in the archive" if load.known else " archived"
        )
        if load.undated:
            reasons = "; ".join(reason for reason, _ in load.undated_reasons.most_common(5))
            message = (
                f"{load.path}: {load.undated:,} rows have no readable time, and are filed as rejected under "
                f"{load.undated_day} ({reasons})."
            )
            if load.days or self.day:
                log.warning("%s", message)
            else:
                self.problems.append(f"{message} Mend the spec's time column, then run: headrace replay --pending")
        return load

    def publish(self, done: list[Load]) -> Iterator[Run]:
        archive = self.rebuild.job.archive
        for load in done:
            if load.rows:
                archive.finish(load.load_id)
        named = {self.day} if self.day else set()
        days = sorted(named.union(*(load.days for load in done)))
        # With --date, a stray row from another day must not replace that day's loads.
        for day in (named or days) if self.replace else ():
            archive.replace_loads(day, keep={load.load_id for load in done})
        return self.rebuild.days(days)
