"""Running the batch job, on this machine or on Dataflow."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date

from headrace.archive.objects import Archived
from headrace.archive.scratch import scratch_folder
from headrace.errors import ServiceError
from headrace.job import Job
from headrace.progress import unwatched
from headrace.replay.stage import steps, workers

LOOK_EVERY_SECONDS = 1.0


@dataclass(frozen=True)
class Runner:
    dataflow: bool = False
    beam_options: tuple[str, ...] = ()

    @property
    def group_bytes(self) -> int:
        """Days are staged together until they hold this much of the archive. Dataflow takes minutes to start a job."""
        return 20_000_000_000 if self.dataflow else 250_000_000

    @contextmanager
    def staged(
        self, job: Job, days: Mapping[date, Sequence[Archived]], on_share: Callable[[float], object] = unwatched
    ) -> Iterator[dict[date, steps.Staged]]:
        """Decode these days in one job. What it stages lasts as long as the block."""
        with scratch_folder(job.archive.store) as scratch:
            if bundles := steps.bundles(days):
                steps.save_bundles(scratch, bundles)
                run = _on_dataflow if self.dataflow else workers.stage
                with _repeating(lambda: on_share(steps.share_begun(scratch, bundles))):
                    run(job.shared_through(scratch), bundles, scratch.folder, self.beam_options)
            yield steps.collect(scratch, bundles)


@contextmanager
def _repeating(look: Callable[[], object]) -> Iterator[None]:
    """Call `look` now and then during the block. It never takes more than a tenth of the time."""
    done = threading.Event()

    def repeat() -> None:
        seconds = 0.0
        while not done.wait(max(LOOK_EVERY_SECONDS, 10 * seconds)):
            began = time.monotonic()
            with suppress(ServiceError):  # The job itself meets the same outage, and reports it.
                look()
            seconds = time.monotonic() - began

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _on_dataflow(job: Job, _: list[steps.Bundle], folder: str, beam_options: Sequence[str]) -> None:
    # These import Beam, which a command that finds nothing to rebuild should not wait for.
    from headrace.dataflow.jobs import Dataflow
    from headrace.dataflow.options import dataflow_options
    from headrace.replay.stage.pipeline import stage_days

    name = f"{job.spec.name}-replay-{folder.rpartition('/')[2]}".lower().replace("_", "-")
    options = dataflow_options(job.spec, job.target, name, streaming=False, extra=beam_options)
    Dataflow(options, job.target.patience_seconds).run_batch(lambda pipeline: stage_days(pipeline, job, folder))
