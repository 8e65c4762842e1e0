"""The order of durability off Dataflow. A round is the messages that were pulled in one window. For each round:

1. They are pulled, and their leases are extended until step 5 (intake.py).
2. They are archived (pipeline.py).
3. The rejected are dead-lettered, and the winners appended.
4. Only then does the pipeline return tallies of them, and remember the copies it wrote.
5. When the tallies account for every message of the round, all are acknowledged.

Three rounds can be under way at once: one at step 1, one at step 2, and one at the later steps.

After a crash before step 5 the broker delivers the round again. Steps 2 and 3 then repeat, which is harmless: replay
counts a message once, and the view shows an event once. A round during which `replay --all` has switched tables is
done again in the same way.
"""

from collections import Counter
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import NamedTuple

from headrace.consumer.applied import applied
from headrace.consumer.local_runner.background import Background
from headrace.consumer.local_runner.counts import Counts
from headrace.consumer.local_runner.intake import Intake, Taken
from headrace.consumer.pipeline import archive_round
from headrace.consumer.steps import MESSAGES, REJECTED_FOR, Judged, Tally
from headrace.plan.job import Job
from headrace.services import backlog, in_flight
from headrace.services.beam_internals.direct_runner import Round

#: After a failure, the round that is being archived has this long to end.
LAST_ROUND_SECONDS = 5.0


class _Archived(NamedTuple):
    taken: Taken
    judged: list[Judged]
    #: The epoch that was in use before its first message was decoded.
    epoch: str
    #: It is open until the round has been written, for `erase` and `up` to wait on.
    at_work: ExitStack


class Rounds:
    """Gives the pipeline one round at a time, and acknowledges each once its tallies have come back."""

    def __init__(self, job: Job, intake: Intake, counts: Counts) -> None:
        self._job, self._intake, self._counts = job, intake, counts
        self._current: _Archived | None = None
        self._archiving = Background()
        self._coming = self._archiving.submit(self._archive_next)
        self._tallies: Counter[str] = Counter()

    def receive(self, result: Tally) -> None:
        self._tallies[result[0]] += result[1]

    def next_round(self) -> Round | None:
        if self._current is not None:
            self._end(self._current)
        # The intake may have been empty when it was asked, and have had a round put back since.
        self._current = current = self._coming.result() or self._archive_next()
        if current is None:
            return None
        self._coming = self._archiving.submit(self._archive_next)
        return Round(current.judged, current.taken.start, current.taken.end)

    def close(self) -> None:
        """Call this once the intake has been told to stop."""

        def leave(coming: Future[_Archived | None]) -> None:
            if not coming.exception() and (left := coming.result()):
                left.at_work.close()

        if self._current is not None:
            self._current.at_work.close()
        self._coming.add_done_callback(leave)
        self._archiving.close()
        wait([self._coming], LAST_ROUND_SECONDS)

    def _archive_next(self) -> _Archived | None:
        taken = self._intake.take()
        if taken is None:
            return None
        if not taken.messages:
            return _Archived(taken, [], self._job.epoch, ExitStack())
        job = applied(self._job, fresh=True)
        self._intake.decoder = job.decoder
        with ExitStack() as at_work:
            in_flight.mark(self._job.target, at_work)
            return _Archived(taken, archive_round(taken.batches, self._job), job.epoch, at_work.pop_all())

    def _end(self, current: _Archived) -> None:
        taken = current.taken
        current.at_work.close()
        self._check_tallies(taken)
        if not taken.messages or applied(self._job, fresh=True).epoch == current.epoch:
            self._intake.acknowledge(taken)
            del self._tallies[MESSAGES]
            kinds = [name for name in self._tallies if name.startswith(REJECTED_FOR)]
            rejections = {name.removeprefix(REJECTED_FOR): self._tallies.pop(name) for name in kinds}
            self._counts.add_round(taken.batches, rejections)
            self._counts.add(self._tallies)
            backlog.note_round(self._job.target)
        else:
            self._intake.put_back(taken)
        self._current, self._tallies = None, Counter()

    def _check_tallies(self, taken: Taken) -> None:
        """The runner asks for the next round even after a step has failed, so only the tallies prove success."""
        counted, received = self._tallies[MESSAGES], self._tallies["received"]
        ended = sum(self._tallies[outcome] for outcome in ("written", "duplicates", "rejected", "filtered"))
        if counted != taken.messages or ended != received:
            raise RuntimeError(
                f"Of a round of {taken.messages} messages, {counted} are accounted for, and {ended} of their "
                f"{received} records. None is acknowledged."
            )
