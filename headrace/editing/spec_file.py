"""A spec's file while it is being edited: its text, undo and redo, saving, and changes that others make to the file."""

import difflib
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from headrace import limits
from headrace.errors import Conflict, UsageError
from headrace.timed_names import timed_name

UNDO_STEPS = 200
#: Keystrokes that follow one another this closely are undone together.
TYPING_PAUSE_SECONDS = 1.0


class SpecFile:
    """`text` always has plain line feeds. The file keeps its own line endings and byte order mark."""

    def __init__(self, path: Path) -> None:
        self.path = path
        #: The file's content when it was last read or written, or None if there was no file.
        self._stored = self._read()
        self.text = self.saved
        #: The text before the last edit, undo or redo.
        self.earlier: str | None = None
        self.undos: list[str] = []
        self.redos: list[str] = []
        #: Whether the file has changed while there were unsaved edits.
        self.conflict = False
        self._typed_at = float("-inf")

    @property
    def saved(self) -> str:
        return _plain(self._stored or "")

    @property
    def exists(self) -> bool:
        return self._stored is not None

    @property
    def unsaved(self) -> bool:
        return self.text != self.saved

    def edit(self, text: str, typed: bool = False) -> None:
        if text == self.text:
            return
        if not typed or time.monotonic() - self._typed_at > TYPING_PAUSE_SECONDS:
            self.undos = [*self.undos[1 - UNDO_STEPS :], self.text]
        self.text, self.earlier, self.redos = text, self.undos[-1] if self.undos else self.text, []
        self._typed_at = time.monotonic() if typed else float("-inf")

    def undo(self) -> None:
        self._move(self.undos, self.redos)

    def redo(self) -> None:
        self._move(self.redos, self.undos)

    def _move(self, source: list[str], other: list[str]) -> None:
        if source:
            other.append(self.text)
            self.earlier = self.text
            self.text, self._typed_at = source.pop(), float("-inf")

    def look(self) -> bool:
        """Pick up a change of the file, unless there are unsaved edits. Returns whether there is anything new."""
        before, stored = (self.saved, self.conflict), self._read()
        if stored is None and self._stored is not None:
            return False  # An editor may be about to put a new file in its place. If not, saving brings it back.
        self.conflict = stored != self._stored and self.unsaved and _plain(stored or "") != self.text
        if stored != self._stored and not self.conflict:
            self.reload()
        return before != (self.saved, self.conflict)

    def reload(self) -> None:
        """Take the file's text. Undo brings back what it replaces."""
        self._stored, self.conflict = self._read(), False
        self.edit(self.saved)

    def save(self) -> None:
        self.look()
        if self.conflict:
            raise Conflict(
                f"{self.path.name} has changed on disk, so it was not overwritten. Your edits are kept here."
            )
        old, target = self._stored or "", self.path.resolve()
        content = "\ufeff" * old.startswith("\ufeff") + self.text.replace("\n", "\r\n" if "\r\n" in old else "\n")
        draft = target.with_name(f".{timed_name()}.part")
        try:
            draft.write_bytes(content.encode())
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            os.replace(draft, target)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise UsageError(f"Cannot write {self.path}: {error.strerror}. Your edits are kept here.") from error
        self._stored = content

    def save_copy(self) -> Path:
        """Write the text to a new file beside the spec."""
        number = 1
        while os.path.lexists(copy := self.path.with_name(f"{self.path.stem}.unsaved-{number}{self.path.suffix}")):
            number += 1
        try:
            copy.write_bytes(self.text.encode())
        except OSError as error:
            raise UsageError(f"Cannot write {copy}: {error.strerror}.") from error
        return copy

    def _read(self) -> str | None:
        try:
            with self.path.open("rb") as file:
                content = file.read(limits.SPEC_BYTES + 1)
            if len(content) > limits.SPEC_BYTES:
                raise UsageError(f"{self.path} is over the limit of {limits.SPEC_BYTES:,} bytes. Is it a data file?")
            return content.decode()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UsageError(f"Cannot read the spec {self.path}: {error.strerror}.") from error
        except UnicodeDecodeError as error:
            raise UsageError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from error


def difference(before: str, after: str, context: int = 1) -> list[str]:
    """The lines of a unified diff, without its headings."""
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=context, lineterm=""))[3:]
    return [" …" if line.startswith("@@") else line for line in lines]


def changed_lines(before: str, after: str) -> list[int]:
    """The numbers of the lines of `after` that are new."""
    changes = difflib.SequenceMatcher(None, before.split("\n"), after.split("\n")).get_opcodes()
    return [line + 1 for kind, _, _, first, stop in changes if kind != "equal" for line in range(first, stop)]


def _plain(content: str) -> str:
    return content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
