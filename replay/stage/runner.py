"""Running the batch job, on this machine or on Dataflow."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from headrace import clients
from headrace.archive.objects import Archived
from headrace.job import Job
from headrace.replay.stage import steps as staging
from headrace.replay.stage import workers
from headrace.storage import Store
from headrace.timed_names import timed_name


@dataclass(frozen=True)
class Runner:
    dataflow: bool = False
    beam_options: tuple[str, ...] = ()

    @contextmanager
    def staged(self, job: Job, days: Mapping[date, list[Archived]]) -> Iterator[dict[date, staging.Staged]]:
        """Decode these days in one job. What it stages lasts as long as the block."""
        with scratch_folder(clients.store(job.target)) as folder:
            bundles = staging.bundles(days)
            if bundles and self.dataflow:
                self._on_dataflow(job, bundles, folder)
            elif bundles:
                workers.stage(job.share(), bundles, folder, self.beam_options)
            yield staging.collect(clients.store(job.target), folder)

    def _on_dataflow(self, job: Job, bundles: list[staging.Bundle], folder: str) -> None:
        from headrace.dataflow.jobs import Dataflow
        from headrace.dataflow.options import dataflow_options
        from headrace.replay.stage.pipeline import stage_days

        name = f"{job.spec.name}-replay-{folder.rpartition('/')[2]}".lower().replace("_", "-")
        options = dataflow_options(job.spec, job.target, name, streaming=False, extra=self.beam_options)
        dataflow = Dataflow(options, job.target.patience_seconds)
        dataflow.run_batch(lambda pipeline: stage_days(pipeline, job.share(), bundles, folder))


@contextmanager
def scratch_folder(store: Store) -> Iterator[str]:
    """A folder of the store that is emptied afterwards, or by `tidy` if this process is killed."""
    folder = f"staging/{timed_name()}"
    try:
        yield folder
    finally:
        for name in store.objects(folder):
            store.delete(name)
