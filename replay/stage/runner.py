"""Running the batch job, on this machine or on Dataflow."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from headrace.archive.objects import Archived
from headrace.archive.scratch import scratch_folder
from headrace.job import Job
from headrace.replay.stage import steps, workers


@dataclass(frozen=True)
class Runner:
    dataflow: bool = False
    beam_options: tuple[str, ...] = ()

    @contextmanager
    def staged(self, job: Job, days: Mapping[date, Sequence[Archived]]) -> Iterator[dict[date, steps.Staged]]:
        """Decode these days in one job. What it stages lasts as long as the block."""
        with scratch_folder(job.archive.store) as scratch:
            if bundles := steps.bundles(days):
                run = _on_dataflow if self.dataflow else workers.stage
                run(job.shared_through(scratch), bundles, scratch.folder, self.beam_options)
            yield steps.collect(scratch, bundles)


def _on_dataflow(job: Job, bundles: list[steps.Bundle], folder: str, beam_options: Sequence[str]) -> None:
    # These import Beam, which a command that finds nothing to rebuild should not wait for.
    from headrace.dataflow.jobs import Dataflow
    from headrace.dataflow.options import dataflow_options
    from headrace.replay.stage.pipeline import stage_days

    name = f"{job.spec.name}-replay-{folder.rpartition('/')[2]}".lower().replace("_", "-")
    options = dataflow_options(job.spec, job.target, name, streaming=False, extra=beam_options)
    Dataflow(options, job.target.patience_seconds).run_batch(
        lambda pipeline: stage_days(pipeline, job, bundles, folder)
    )
