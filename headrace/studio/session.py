"""All that the studio knows. Every tab shows the same session, so no tab can overwrite another's edits."""

import asyncio
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

from nicegui import Event, background_tasks

from headrace.api.draft import Draft
from headrace.api.pipeline import Pipeline
from headrace.editing.spec_file import SpecFile
from headrace.editing.steps import file_stamps
from headrace.errors import HeadraceError
from headrace.replay.preview.samples import Sample
from headrace.studio import erasures
from headrace.studio.live import LivePreview, Wanted
from headrace.studio.tasks import Lane, Task, command_line

LOOK_EVERY_SECONDS = 0.5
TASKS_KEPT = 20

log = logging.getLogger(__name__)


class Session:
    def __init__(self, spec_path: Path, target: Literal["local", "gcp"], env: str | None) -> None:
        self._where = spec_path, target, env
        self.pipeline, self.file, self.live = Pipeline(*self._where), SpecFile(spec_path), LivePreview()
        self.is_local, self.env = target == "local", env or os.environ.get("HEADRACE_ENV")
        #: The flags that make a command act on this pipeline.
        self._flags = {
            "spec": None if spec_path == Path("pipeline.yaml") else spec_path,
            "target": None if self.is_local else target,
            "env": self.env,
        }
        #: Emitted when the text, or whether it is saved, has changed.
        self.edited: Event[[]] = Event()
        #: The first is emitted when a command begins or ends, and the second only when it ends.
        self.ran: Event[[]] = Event()
        self.ended: Event[[]] = Event()
        #: One lane answers questions, one changes things, and one streams.
        self.asking, self.acting, self.streaming = Lane(), Lane(), Lane()
        #: The commands that have been started, newest first.
        self.tasks: list[Task] = []
        #: Why the spec's file cannot be read at present, and why there is no sample.
        self.unreadable = self.no_sample = ""
        #: How the sample's file was read.
        self.read_options: dict[str, Any] = {}
        self.opening = True
        self.dark: bool | None = None
        #: What was last typed in each field of the Mend screen.
        self.typed: dict[str, str] = {}
        #: Dropped files and downloads stay here until the studio stops, or someone is erased.
        self.scratch = tempfile.TemporaryDirectory(prefix="headrace-studio-")

    @property
    def draft(self) -> Draft:
        """The pipeline with the unsaved edits."""
        return Draft(self.file.text, *self._where)

    @property
    def has_spec(self) -> bool:
        return self.file.exists

    def change(self, action: Callable[[], object]) -> None:
        """Do something to the spec's file, and bring every tab and the preview along."""
        try:
            action()
        finally:
            self._preview()
            self.edited.emit()

    def edit(self, edit: Callable[[str], str]) -> None:
        self.change(partial(self.file.edit, edit(self.file.text)))

    def task(self, title: str, method: str, *arguments: Any, draft: bool = False, **flags: Any) -> Task:
        """A call of one of the pipeline's methods. With `draft`, and for a method of Draft's own, edits count."""
        is_command = hasattr(Pipeline, method)
        work = partial(getattr(self.pipeline if is_command and not draft else self.draft, method), *arguments, **flags)
        return Task(title, work, command_line(method, arguments, flags | self._flags) if is_command else None)

    async def ask(self, task: Task) -> Any:
        """The task's result. Raises HeadraceError if it has none."""
        await self.asking.run(task)
        if task.state != "done":
            raise HeadraceError(task.error or "It was stopped.")
        return task.result

    def begin(self, task: Task, lane: Lane) -> None:
        async def run() -> None:
            await lane.run(task)
            self.ran.emit()
            self.ended.emit()

        self.tasks = [task, *(each for n, each in enumerate(self.tasks) if n < TASKS_KEPT or not each.ended)]
        background_tasks.create(run())
        self.ran.emit()

    async def sample_file(self, path: str, options: dict[str, Any]) -> None:
        """With no spec, one is first drafted from the file."""
        sample = await self.ask(self.task("Reading the file", "sample", path, **options))
        if not self.has_spec:
            await self.ask(self.task("Drafting a spec", "init", path, **options))
            self.change(self.file.reload)
            self.file.undos.clear()
        self.read_options, self.no_sample = options, ""
        self.live.use(sample)

    async def sample_pipeline(self, **which: Any) -> None:
        sample, self.no_sample = await self.ask(self.task("Taking a sample", "sample", **which)), ""
        self.live.use(sample)

    def start(self, file: str | None) -> None:
        # Google Cloud is not asked until the user has taken something from it.
        watching = erasures.watch(self.pipeline, lambda: self.is_local or self._sampled_pipeline, self._forget_events)
        for work in (self.live.keep_up(), self._watch(), watching, self._open(file)):
            background_tasks.create(work)

    async def close(self) -> None:
        if self.file.unsaved:
            log.warning("Your unsaved edits are in %s.", self.file.save_copy())
        self.live.close()
        await asyncio.gather(
            *(asyncio.to_thread(lane.worker.close) for lane in (self.asking, self.acting, self.streaming))
        )
        self.scratch.cleanup()

    def scratch_path(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch.name)) / name

    async def _open(self, file: str | None) -> None:
        try:
            if file:
                await self.sample_file(file, {})
            elif self.has_spec and self.is_local:
                with suppress(HeadraceError):  # There may be no archive yet.
                    await self.sample_pipeline()
        except HeadraceError as error:
            self.no_sample = str(error)
        self.opening = False
        self.live.changed.emit()

    def _forget_events(self) -> None:
        """Drop the studio's own copies of events. A sample of the user's own file stays, as that file does."""
        if self._sampled_pipeline or Path(self.live.sample.path or "").is_relative_to(self.scratch.name):
            self.no_sample = "Someone has been erased, so the sample was dropped. Choose it again."
            self.live.use(Sample())
        for folder in Path(self.scratch.name).iterdir():
            shutil.rmtree(folder, ignore_errors=True)
        self.tasks = [task for task in self.tasks if not task.ended]
        self.ran.emit()

    @property
    def _sampled_pipeline(self) -> bool:
        return bool(self.live.sample.source) and self.live.sample.path is None

    async def _watch(self) -> None:
        while True:
            before = self.unreadable
            try:
                news, self.unreadable = self.file.look(), ""
            except HeadraceError as error:
                news, self.unreadable = False, str(error)
            self._preview()
            if news or self.unreadable != before:
                self.edited.emit()
            await asyncio.sleep(LOOK_EVERY_SECONDS)

    def _preview(self) -> None:
        if self.has_spec:
            self.live.want(Wanted(self.draft, self.file.text, file_stamps(self.file.text, self.file.path.parent)))
