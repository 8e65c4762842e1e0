"""Previews of a spec that is being edited.

They run in a worker that holds the sample, so that an edit costs only decoding it, and a slow one can be stopped.
"""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from headrace.api import previewing
from headrace.api.draft import Draft
from headrace.api.worker import Worker
from headrace.errors import UsageError
from headrace.replay.preview import glancing, pages
from headrace.replay.preview.flow import Flow, flow
from headrace.replay.preview.pages import Page, View
from headrace.replay.preview.preview import Preview, Record
from headrace.replay.preview.samples import Sample

Result = TypeVar("Result")


@dataclass(frozen=True)
class Shown:
    """A page of a preview, and what is known of the whole."""

    page: Page
    counts: dict[str, int]
    reasons: dict[str, int]
    flow: Flow
    unnamed_fields: list[str]
    refusal: str | None
    #: What the last edit changed: each count that moved, the cells of each column, and how many rows in all.
    moved: dict[str, int]
    changed_cells: dict[str, int]
    changed_rows: int
    #: How long the edit took to work out.
    seconds: float = 0


class Bench:
    """The worker's side: a sample, its preview, and the preview from before the last edit."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._lookups = sample, previewing.Lookups()
        self._version: object = None
        self._now: Preview | None = None
        self._seconds = 0.0

    def show(self, draft: Draft, version: object, view: View) -> Shown:
        """`version` changes whenever the spec, or a file that it names, does."""
        began, is_new = time.monotonic(), self._now is None or version != self._version
        if is_new:
            new = draft.preview(self._sample, self._lookups)
            self._earlier, self._now, self._version = self._now, new, version
            self._changes = new.changes_since(self._earlier) if self._earlier else {}
        now, earlier = self._preview(), self._earlier
        changed = reduce(np.logical_or, self._changes.values(), np.zeros(len(now.values), bool))
        if earlier and len(earlier.outcomes) == len(now.outcomes):
            changed = changed | (earlier.outcomes != now.outcomes)
        moved = {name: count - earlier.counts[name] for name, count in now.counts.items()} if earlier else {}
        shown = Shown(
            page=pages.page(now, view, earlier, changed),
            counts=now.counts,
            reasons=now.reasons,
            flow=flow(now),
            unnamed_fields=now.unnamed_fields,
            refusal=now.refusal,
            moved={name: count for name, count in moved.items() if count},
            changed_cells={name: int(rows.sum()) for name, rows in self._changes.items()},
            changed_rows=int(changed.sum()),
        )
        self._seconds = time.monotonic() - began if is_new else self._seconds
        return replace(shown, seconds=self._seconds)

    def glance(self, draft: Draft, page: Page) -> Page:
        draft.read_quickly()
        spec, names = glancing.narrowed(draft.spec, page.view)
        return glancing.redrawn(page, previewing.preview(spec, draft.target, page.sample, self._lookups), names)

    def record(self, index: int) -> Record:
        return self._preview().record(index)

    def answers(self) -> Any:
        from headrace.api.answering import answers  # A preview does not wait for the warehouse to be imported.

        return answers(self._preview())

    def with_column_for(self, text: str, field: str) -> str:
        from headrace.api.suggesting import with_column_for

        return with_column_for(text, self._preview(), field)

    def _preview(self) -> Preview:
        if self._now is None:
            raise UsageError("There is no preview yet. Mend the spec first.")
        return self._now


class Workbench:
    """The caller's side. It hands the sample to a worker that has just started, or that has another."""

    def __init__(self) -> None:
        self.worker, self.sample = Worker(), Sample()
        self._handed: Sample | None = None

    def call(self, method: Callable[..., Result], *arguments: Any) -> Result:
        """`method` is one of Bench's."""
        if self._handed is not (sample := self.sample) or not self.worker.is_running:
            self.worker.call(partial(_hold, sample))
            self._handed = sample
        return self.worker.call(partial(_on_bench, method, *arguments))


_bench = Bench(Sample())


def _hold(sample: Sample) -> None:
    global _bench
    gc.freeze()  # The collector would otherwise pause some edits to walk through all that was imported.
    _bench = Bench(sample)


def _on_bench(method: Callable[..., Result], *arguments: Any) -> Result:
    return method(_bench, *arguments)
