"""The batch job as a Beam pipeline, for Dataflow or for a runner that --beam-option chooses."""

import logging
import pkgutil
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from headrace.archive.scratch import Scratch
from headrace.plan.job import Job
from headrace.replay.stage import steps
from headrace.replay.stage.workers import failed


def over_bundles(pipeline: beam.Pipeline, work: str, job: Job, folder: str) -> None:
    """Call the function named `work` on each bundle saved in the folder. The graph is one size for any list."""
    _ = (
        pipeline
        | "Start" >> beam.Impulse()
        | "List the objects" >> beam.FlatMap(_bundles, job, folder)
        | "Share out" >> beam.Reshuffle()
        | "Read and decode" >> beam.Map(pkgutil.resolve_name(work), job, folder)
    )


def run_on_beam(work: str, job: Job, folder: str, beam_options: Sequence[str]) -> None:
    pipeline = beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *beam_options]))
    over_bundles(pipeline, work, job, folder)
    # Beam logs a traceback for whatever a step raises, and then raises it anyway.
    logging.getLogger("apache_beam.runners.common").setLevel(logging.CRITICAL)
    try:
        state = pipeline.run().wait_until_finish()
    except RuntimeError as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise
    if state != "DONE":
        raise failed(f"ended as {state}")


def _bundles(_: bytes, job: Job, folder: str) -> list[steps.Bundle]:
    return steps.saved_bundles(Scratch(job.archive.store, folder))
