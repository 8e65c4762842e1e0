"""The order of durability off Dataflow. A round is the messages that were pulled in one window. For each round:

1. They are pulled, and their leases are extended until step 5 (intake.py).
2. They are archived (pipeline.py).
3. The rejected are dead-lettered, and the winners appended.
4. Only then does the pipeline return tallies of them, and remember the copies it wrote.
5. When the tallies account for every message of the round, all are acknowledged.

After a crash before step 5 the broker delivers the round again. Steps 2 and 3 then repeat, which is harmless: replay
counts a message once, and the view shows an event once.
"""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from headrace import in_flight
from headrace.archive.catalog import Catalog
from headrace.beam_internals.direct_runner import Round
from headrace.consumer.local_runner.counts import Counts
from headrace.consumer.local_runner.intake import Intake, Taken
from headrace.consumer.local_runner.spec_watch import SpecWatch
from headrace.consumer.steps import ERASED, MESSAGES, Tally
from headrace.job import Job


class Rounds:
    """Gives the pipeline one round at a time, and acknowledges each once its tallies have come back."""

    def __init__(self, job: Job, intake: Intake, counts: Counts, spec_path: Path | None = None) -> None:
        self._job, self._intake, self._counts = job, intake, counts
        self._spec_watch = SpecWatch(job, spec_path)
        self._in_flight: Taken | None = None
        self._tallies: Counter[str] = Counter()
        self.superseded = False
        #: It is open while a round is at work, for `erase` to wait on.
        self.at_work = ExitStack()

    def receive(self, result: Tally) -> None:
        self._tallies[result[0]] += result[1]

    def next_round(self) -> Round | None:
        if self._in_flight is not None:
            self.at_work.close()
            self._check_tallies(self._in_flight)
            catalog = Catalog.read(self._job.archive.store)
            # What was just stored went to the old tables, so it is left for the consumer that starts next.
            if catalog.supersedes(self._job.epoch):
                self.superseded = True
                return None
            self._spec_watch.warn_if_changed(catalog)
            self._intake.acknowledge(self._in_flight)
            del self._tallies[MESSAGES]
            self._counts.add(self._tallies)
            self._in_flight, self._tallies = None, Counter()
        self._in_flight = taken = self._intake.take()
        if taken and taken.messages:
            in_flight.mark(self._job.target, self.at_work)
        return None if taken is None else Round(taken.batches, taken.start, taken.end)

    def _check_tallies(self, taken: Taken) -> None:
        """The runner asks for the next round even after a step has failed, so only the tallies prove success."""
        counted, received = self._tallies[MESSAGES], self._tallies["received"]
        ended = self._tallies.total() - counted - received - self._tallies[ERASED]
        if counted != taken.messages or ended != received:
            raise RuntimeError(
                f"Of a round of {taken.messages} messages, {counted} are accounted for, and {ended} of their "
                f"{received} records. None is acknowledged."
            )
