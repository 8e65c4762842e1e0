"""Showing a task while it runs, and then its result or its error."""

import asyncio
from collections.abc import Callable
from typing import Any

from nicegui import background_tasks, ui

from headrace.studio import parts
from headrace.studio.session import Session
from headrace.studio.tasks import Task

ABANDONED_SECONDS = 2


def progress(task: Task) -> None:
    """A bar and a Stop button for a task that has not ended."""

    def update() -> None:
        now = task.progress
        days = f", {now.days_done:,} of {now.days:,} days done" if now and now.days else ""
        doing = f"{now.step}{days}" if now else f"{task.title}…"
        words.text = {"waiting": "Waiting for its turn…", "stopping": "Stopping…"}.get(task.state, doing)
        stop.text = "Stop at once" if task.state == "stopping" else "Stop"
        if now:
            bar.props(remove="indeterminate").value = now.share

    with parts.box("line progress"):
        words = parts.text("", "muted").props("role=status")
        bar = ui.linear_progress(show_value=False, size="3px").props("indeterminate rounded").classes("grow")
        stop = parts.button("Stop", lambda: task.cancel())
    update()
    ui.timer(0.25, update)


def answer(
    session: Session,
    place: ui.element,
    task: Task,
    show: Callable[[Any], object],
    remedy: Callable[[str], object] | None = None,
) -> None:
    """Run a task that changes nothing, in `place`. `remedy` draws any buttons that go with an error."""
    with place.clear(), parts.box("stack") as own:
        progress(task)
    left = asyncio.Event()
    own.client.on_disconnect(left.set)

    async def run() -> None:
        running = background_tasks.create(session.asking.run(task))
        while (await asyncio.wait([running], timeout=ABANDONED_SECONDS))[1]:
            # An answer that no one will see must not keep other questions waiting.
            if own.is_deleted or (left.is_set() and not own.client.has_socket_connection):
                task.cancel()
        if own.is_deleted:
            return
        with own.clear():
            if task.state == "done":
                for line in task.log:
                    parts.say("warn", line)
                show(task.result)
            else:
                with parts.notice("bad" if task.error else "warn", task.error or "It was stopped."):
                    remedy(task.error) if remedy else None
            parts.command(task.command)

    background_tasks.create(run())
