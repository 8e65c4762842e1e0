"""How far a long command has come."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class WorkProgress:
    #: What is being done, such as "Rebuilding". A command goes through its steps one after another.
    step: str
    #: How much of this step is done, from 0 to 1.
    share: float
    #: Both are 0 in a step that does not go day by day.
    days_done: int = 0
    days: int = 0


#: It may be called from another thread than the command's.
OnProgress = Callable[[WorkProgress], object]


def unwatched(_: object) -> None:
    """The listener of a command that no one watches."""
