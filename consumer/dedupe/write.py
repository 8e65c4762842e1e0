"""Writing the best copy of each event among some rows, and remembering it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from headrace.consumer.dedupe.copies import rank, starts_event, summarize
from headrace.consumer.dedupe.memory import Memory

#: A function that writes rows, and returns the reason for each that was refused, by its index.
Append = Callable[[pa.Table], dict[int, str]]


@dataclass
class Written:
    count: int = 0
    #: The reason for each refused row, by its index among the given rows.
    refused: dict[int, str] = field(default_factory=dict)


def write_winners(rows: pa.Table, keep: str | None, memory: Memory, append: Append) -> Written:
    """Append each event's best row unless a better one is remembered. If it is refused, try the next best."""
    copies = summarize(rows, keep)
    order = rank(rows, copies, keep)
    # From here on, a "place" is an index into `order`, and so into the sorted `copies`.
    copies = copies.take(order)
    starts = starts_event(copies)
    done = np.zeros(len(order), bool)
    refused: dict[int, str] = {}
    places = np.flatnonzero(starts)
    while (places := places[memory.worth_writing(copies.take(places))]).size:
        by_arrival = places[np.argsort(order[places])]
        batch = rows if len(places) == len(rows) else rows.take(order[by_arrival])
        reasons = {int(by_arrival[index]): reason for index, reason in append(batch).items()}
        done[places] = True
        done[list(reasons)] = False
        refused |= {int(order[place]): reason for place, reason in reasons.items()}
        following = (_runner_up(place, starts, copies.message) for place in sorted(reasons))
        places = np.array([place for place in following if place is not None], np.int64)
    memory.record(copies.take(done))
    return Written(int(done.sum()), refused)


def _runner_up(refused: int, starts: np.ndarray, messages: np.ndarray) -> int | None:
    """The event's next best copy, other than the refused message delivered again."""
    for place in range(refused + 1, len(starts)):
        if starts[place]:
            break
        if messages[place] != messages[refused]:
            return place
    return None
