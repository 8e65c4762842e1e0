"""Marks on the days of an epoch that may have changed, so that the nightly job need not list the others.

A writer marks a day after it has changed it, and only `clear` takes a mark away. Nothing is marked until `begin`, so an
archive that is always listed whole has no marks.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from headrace.archive import layout
from headrace.services.storage import Store, concurrently
from headrace.timed_names import timed_name


@dataclass(frozen=True)
class Marks:
    store: Store
    epoch: str

    def begin(self, changed_days: Callable[[], Iterable[date]]) -> None:
        """`changed_days` is asked only once every writer leaves marks, so no change can fall between the two."""
        self.store.create(layout.marks_begun(self.epoch), b"")
        self.mark(changed_days())
        self.store.create(layout.marks_complete(self.epoch), b"")

    def mark(self, days: Iterable[date]) -> None:
        def mark(day: date) -> None:
            if not self.store.exists(name := layout.mark(self.epoch, day)):
                self.store.create(name, b"")

        if (days := sorted(set(days))) and self.store.exists(layout.marks_begun(self.epoch)):
            concurrently.each(mark, days)

    @contextmanager
    def changing(self, days: Iterable[date]) -> Iterator[None]:
        """Also mark the days beforehand, for a change that nothing would repeat if its command were killed."""
        self.mark(days := set(days))
        yield
        self.mark(days)

    def days(self) -> set[date] | None:
        """The marked days. None if `begin` has not finished, and so any day may have changed."""
        names = self.store.objects(layout.marks_folder(self.epoch))
        return set(_by_day(names)) if layout.marks_complete(self.epoch) in names else None

    def clear(self, days: Iterable[date], is_unchanged: Callable[[date], bool]) -> None:
        """Unmark those of these days for which `is_unchanged`, which must list the day anew, holds."""
        found = _by_day(self.store.objects(layout.marks_folder(self.epoch)))

        def clear(day: date) -> None:
            # The writers' mark goes before the day is listed, so a later change makes a new one. A mark with a name of
            # its own stands in for it meanwhile, in case this command is killed.
            shared, own = layout.mark(self.epoch, day), layout.mark(self.epoch, day, timed_name())
            self.store.create(own, b"")
            self.store.delete(shared)
            if not is_unchanged(day):
                self.store.create(shared, b"")
            for name in {own, *found[day]} - {shared}:
                self.store.delete(name)

        concurrently.each(clear, sorted(found.keys() & set(days)))


def _by_day(names: Iterable[str]) -> dict[date, list[str]]:
    days: dict[date, list[str]] = {}
    for name in names:
        if found := layout.MARK_NAME.fullmatch(name):
            days.setdefault(date.fromisoformat(found["day"]), []).append(name)
    return days
