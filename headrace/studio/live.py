"""Keeping the preview up with the edits. The newest edit wins."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nicegui import Event

from headrace.api.draft import Draft
from headrace.api.workbench import Bench, Shown, Workbench
from headrace.api.worker import Cancelled
from headrace.editing.mistakes import Mistake, located
from headrace.errors import HeadraceError
from headrace.replay.preview.pages import Page, View
from headrace.replay.preview.samples import Sample

#: If a preview takes longer than this, the rows on the screen are decoded by themselves too, and shown first.
GLANCE_AFTER_SECONDS = 0.15
#: They then have the processor to themselves for this long.
HEAD_START_SECONDS = 0.2
#: A preview that has run this long is stopped for a newer edit, rather than waited for.
PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class Wanted:
    draft: Draft
    text: str
    #: When each file that the spec names was last changed.
    stamps: tuple[int, ...]


class LivePreview:
    def __init__(self) -> None:
        self.changed: Event[[]] = Event()
        self.view = View()
        #: The last preview that worked, and its page, which may be newer than the rest of it.
        self.shown: Shown | None = None
        self.page: Page | None = None
        self.mistakes: list[Mistake] = []
        #: Whether what is shown is behind the last edit.
        self.working = False
        self.wanted: Wanted | None = None
        self._shown_for: Wanted | None = None
        self._whole, self._glancing = Workbench(), Workbench()
        self._wake, self._wake_glance, self._turn = asyncio.Event(), asyncio.Event(), asyncio.Lock()

    @property
    def sample(self) -> Sample:
        return self._whole.sample

    @property
    def _is_slow(self) -> bool:
        return self.shown is not None and self.shown.seconds > GLANCE_AFTER_SECONDS

    def use(self, sample: Sample) -> None:
        self._whole.sample, self.view, self.shown, self.page = sample, View(), None, None
        self._begin()

    def want(self, wanted: Wanted) -> None:
        if (before := self.wanted) is None or (before.text, before.stamps) != (wanted.text, wanted.stamps):
            self.wanted = wanted
            self._wake_glance.set()
            self._begin()
        if (
            self._wake.is_set()
            and time.monotonic() - (self._whole.worker.busy_since or float("inf")) > PATIENCE_SECONDS
        ):
            self.stop()

    def look(self, **changes: Any) -> None:
        """Show other rows or columns."""
        self.view = replace(self.view, **changes)
        self._begin()

    def stop(self) -> None:
        self._whole.worker.cancel(at_once=True)
        self._glancing.worker.cancel(at_once=True)

    async def ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call one of Bench's methods."""
        async with self._turn:
            return await asyncio.to_thread(self._whole.call, method, *arguments)

    async def keep_up(self) -> None:
        await asyncio.gather(_on_each(self._wake, self._show), _on_each(self._wake_glance, self._glance))

    def close(self) -> None:
        self.stop()
        self._whole.worker.close()
        self._glancing.worker.close()

    def _begin(self) -> None:
        self.working = self.wanted is not None
        self._wake.set()
        self.changed.emit()

    async def _show(self) -> None:
        if self._is_slow and self.wanted is not self._shown_for:
            await asyncio.sleep(HEAD_START_SECONDS)
            self._wake.clear()
        if (wanted := self.wanted) is None:
            return
        self._shown_for = wanted
        shown, mistakes = self.shown, []
        try:
            shown = await self.ask(Bench.show, wanted.draft, (wanted.text, wanted.stamps), self.view)
        except Cancelled:
            mistakes = [Mistake("The preview was stopped. It starts again with the next edit.")]
        except HeadraceError as error:
            mistakes = located(wanted.text, error)
        if not self._wake.is_set():
            self.shown, self.page, self.mistakes, self.working = shown, shown.page if shown else None, mistakes, False
            self.view = self.page.view if self.page else self.view
            self.changed.emit()
            if not self._glancing.worker.is_running:
                self._wake_glance.set()  # If it will be needed, it is then ready for the first edit.

    async def _glance(self) -> None:
        if (wanted := self.wanted) and self.page and self._is_slow:
            with suppress(HeadraceError):  # The whole preview will report it.
                old = self.page
                page = await asyncio.to_thread(partial(self._glancing.call, Bench.glance, wanted.draft, old))
                if self.working and self.wanted is wanted and self.page is old:
                    self.page = page
                    self.changed.emit()


async def _on_each(wake: asyncio.Event, work: Callable[[], Any]) -> None:
    while await wake.wait():
        wake.clear()
        await work()
