"""What a day is built from."""

from dataclasses import dataclass
from datetime import date

from headrace.archive.objects import STREAM, Archived, fingerprint


@dataclass(frozen=True)
class Sources:
    """One day's part of the archive, as one listing showed it. The run that publishes the day records it.

    A load is in `set_aside` as soon as its replacement is requested. Readers go on seeing its rows until a run
    publishes without it, and `replay/holds/rows_lost.py` decides which runs may.
    """

    #: The streamed messages, and those of the complete loads that are not set aside.
    objects: tuple[Archived, ...] = ()
    #: Messages whose time an earlier spec could not read. They are refiled before the day is built.
    to_refile: tuple[Archived, ...] = ()
    #: The ids of the loads that have been replaced on this day.
    set_aside: frozenset[str] = frozenset()
    #: The ids of the loads that replaced them.
    replacing: frozenset[str] = frozenset()
    #: Why the day's request for a replacement cannot be read, if it cannot.
    damage: str | None = None
    #: The ids of the loads that came with a request which is not in force, because its command has not finished.
    withheld: frozenset[str] = frozenset()

    @property
    def every_object(self) -> tuple[Archived, ...]:
        return self.objects + self.to_refile

    @property
    def loads(self) -> frozenset[str]:
        return frozenset(item.origin for item in self.every_object) - {STREAM}

    @property
    def fingerprint(self) -> str:
        """It changes when the day's messages change, and not when their objects are merged."""
        return fingerprint(self.every_object)


@dataclass(frozen=True)
class Listing:
    """What a look at the archive found."""

    #: The sources of each day that has messages that count.
    days: dict[date, Sources]
    #: The days that were looked at, if not all were.
    only: frozenset[date] | None = None

    @classmethod
    def of_no_days(cls) -> "Listing":
        return cls({}, frozenset())

    def covers(self, day: date) -> bool:
        return self.only is None or day in self.only
