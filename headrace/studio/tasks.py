"""Calls of `Pipeline` that run in the background, each with the command that would do the same."""

import asyncio
import shlex
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from headrace.api.worker import PROGRESS, STOP, Cancelled, Worker
from headrace.errors import HeadraceError
from headrace.progress import WorkProgress

LOG_LINES = 500
_COMMANDS = {"redrive": "dead-letters redrive", "dead_letters": "dead-letters list"}


@dataclass(eq=False)
class Task:
    title: str
    work: partial[Any]
    #: None for what no command does.
    command: str | None = None
    state: Literal["waiting", "running", "stopping", "done", "failed", "stopped"] = "waiting"
    progress: WorkProgress | None = None
    log: deque[str] = field(default_factory=lambda: deque(maxlen=LOG_LINES))
    result: Any = None
    error: str = ""
    cancel: Callable[[], None] = lambda: None

    @property
    def ended(self) -> bool:
        return self.state in ("done", "failed", "stopped")


class Lane:
    """Tasks that take turns in one worker."""

    def __init__(self) -> None:
        self.worker, self._turn = Worker(), asyncio.Lock()

    async def run(self, task: Task) -> None:
        task.cancel = partial(self._cancel, task)
        async with self._turn:
            if task.ended:
                return
            task.state = "running"
            try:
                task.result = await asyncio.to_thread(
                    self.worker.call, task.work, task.log.append, partial(setattr, task, "progress")
                )
                task.state = "done"
            except Cancelled:
                task.state = "stopped"
            except HeadraceError as error:
                task.state, task.error = "failed", str(error)

    def _cancel(self, task: Task) -> None:
        if task.state == "waiting":
            task.state = "stopped"
        elif not task.ended:
            task.state = "stopping"
            self.worker.cancel()


def command_line(method: str, arguments: tuple[Any, ...], flags: dict[str, Any]) -> str:
    """A method's keyword arguments have the names of its command's flags."""
    words = [str(argument) for argument in arguments]
    for name, value in flags.items():
        if value is not None and value is not False and value not in (PROGRESS, STOP):
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return f"headrace {_COMMANDS.get(method, method)} {' '.join(map(_quoted, words))}".strip()


def _quoted(word: str) -> str:
    """SQL is full of single quotes, and is easier to read inside double ones."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)
