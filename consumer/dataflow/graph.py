"""The streaming pipeline as Dataflow runs it: its own read of Pub/Sub, and then the shared steps."""

import apache_beam as beam
from apache_beam.options.pipeline_options import WorkerOptions

from headrace.consumer.dataflow.parcels import Wrap, unwrap
from headrace.consumer.pipeline import Layout, carry_windowed, patient
from headrace.plan.job import Job
from headrace.services.beam_internals.dataflow import read_serialized

#: By default Beam caches no state, and a worker would fetch a shard's whole dedupe state for every window.
STATE_CACHE_MB = 512


def carry_singles(serialized: beam.PCollection, job: Job) -> beam.PCollection:
    """Collect the single messages that Dataflow delivers into batches, and pass them through the shared steps."""
    layout = Layout.on_dataflow(job)
    parcels = serialized | "Wrap" >> beam.ParDo(Wrap(layout.window, layout.shards))
    return carry_windowed(layout.message_windows.batch(parcels, "messages", unwrap), patient(job), layout)


def dataflow_stream(pipeline: beam.Pipeline, job: Job) -> None:
    workers = pipeline.options.view_as(WorkerOptions)
    workers.max_cache_memory_usage_mb = workers.max_cache_memory_usage_mb or STATE_CACHE_MB
    carry_singles(pipeline | "Read" >> read_serialized(job.target.subscription), job)
