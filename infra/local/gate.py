"""A gate that any number of threads pass together, and that one can close when no other is inside."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside = 0

    @contextmanager
    def passing(self) -> Iterator[None]:
        """This may be nested, and may end on another thread than it began on."""
        with self._changed:
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    @contextmanager
    def closed(self, patience_seconds: float) -> Iterator[bool]:
        """Gives False if it was never empty in that time. No one is kept out until it is."""
        with self._changed:
            yield self._changed.wait_for(lambda: not self._inside, patience_seconds)
