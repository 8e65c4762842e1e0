"""The windows in which the stream collects each shard's elements. Neither kind can drop an element as late."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol

import apache_beam as beam
from apache_beam.transforms import trigger
from apache_beam.transforms.window import FixedWindows, GlobalWindows, TimestampCombiner, TimestampedValue
from apache_beam.utils.timestamp import Duration

#: A function that reads one key's elements of one window, which may be many, and makes batches of them.
Batching = Callable[[Any], Iterator[Any]]

#: A pane holds about this much at most. Dataflow stores all that a pane gives rise to in one commit, which it cannot
#: cut up, and a job whose commit is too large sticks for good.
PANE_BYTES = 40_000_000
#: Each class of size has elements up to this many times as large as those of the class before.
SIZE_STEP = 30


class Windows(Protocol):
    def batch(self, keyed: beam.PCollection, name: str, batching: Batching) -> beam.PCollection:
        """Group by key and window. The batches leave in the global window, with the time at which theirs closed."""


@dataclass(frozen=True)
class RoundWindows:
    """Fixed windows, for a source that stamps its own elements and moves its own watermark, so that none is late."""

    length: timedelta

    def batch(self, keyed: beam.PCollection, name: str, batching: Batching) -> beam.PCollection:
        windows = FixedWindows(Duration(micros=self.length // timedelta(microseconds=1)))
        return _leave(_batch(keyed, name, beam.WindowInto(windows), batching), name)


@dataclass(frozen=True)
class ClockWindows:
    """Windows in processing time: a key's window closes `length` after its first element, or when it is full.

    They are panes of Beam's global window, so each key has one open however long the job runs, and a drain has one to
    close. No pane waits for the watermark, which a single stuck shard would hold back for all. A pane does hold the
    watermark at its earliest element, so that the job's data freshness shows a stuck shard.

    Beam's triggers count elements and not bytes. So elements are sorted into classes by size, and each class has panes
    of its own, which close at as many elements as are sure to fit in PANE_BYTES.
    """

    length: timedelta
    most_elements: int

    def classes(self) -> Iterator[tuple[int, float, float]]:
        """For each class, how many elements fill a pane, and the bytes that one of them is above and at most."""
        count, above = self.most_elements, -1
        while count > 1:
            yield count, above, PANE_BYTES // count
            count, above = count // SIZE_STEP, PANE_BYTES // count
        yield 1, above, math.inf

    def batch(self, keyed: beam.PCollection, name: str, batching: Batching) -> beam.PCollection:
        parts = []
        for count, above, at_most in self.classes():
            part = name if count == self.most_elements else f"{name} by {count}"
            chosen = keyed | f"Choose {part}" >> beam.Filter(_has_size, above, at_most)
            parts.append(self._in_panes(chosen, part, count, batching))
        return parts | f"Join {name}" >> beam.Flatten()

    def _in_panes(self, keyed: beam.PCollection, name: str, count: int, batching: Batching) -> beam.PCollection:
        # Beam's Python trigger takes whole seconds only.
        elapsed = trigger.AfterProcessingTime(math.ceil(self.length.total_seconds()))
        # The watermark reaches the end of the global window only when the input ends, and then closes the last pane.
        closing = trigger.AfterWatermark(early=trigger.AfterAny(elapsed, trigger.AfterCount(count)))
        windows = beam.WindowInto(
            GlobalWindows(), closing, trigger.AccumulationMode.DISCARDING, TimestampCombiner.OUTPUT_AT_EARLIEST
        )
        batches = _batch(keyed, name, windows, batching)
        return _leave(batches | f"Stamp {name}" >> beam.Map(_stamp).with_output_types(batches.element_type), name)


def _has_size(element: Any, above: float, at_most: float) -> bool:
    """The element's value is bytes or an Arrow table."""
    value = element[1]
    return above < (len(value) if isinstance(value, bytes) else value.nbytes) <= at_most


def _batch(keyed: beam.PCollection, name: str, windows: beam.WindowInto, batching: Batching) -> beam.PCollection:
    return (
        keyed
        | f"Window {name}" >> windows
        | f"Group {name}" >> beam.GroupByKey()
        | f"Batch {name}" >> beam.FlatMap(batching)
    )


def _leave(batches: beam.PCollection, name: str) -> beam.PCollection:
    return batches | f"Leave the windows of {name}" >> beam.WindowInto(GlobalWindows())


def _stamp(batch: Any) -> Any:
    """The dedupe state's clock. Beam may give a pane of late elements the end of time as its timestamp."""
    return TimestampedValue(batch, time.time())
