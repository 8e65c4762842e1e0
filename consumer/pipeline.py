"""The streaming pipeline. The steps' names are part of a running Dataflow job: an update fails if one changes."""

from dataclasses import dataclass, replace
from datetime import timedelta

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import FixedWindows, GlobalWindows

from headrace.backoff import FOREVER
from headrace.consumer import steps
from headrace.consumer.dedupe.step import DedupeAndAppend, shard_by_key
from headrace.dead_letters import restore_identity
from headrace.job import Job
from headrace.target import gcp_settings

#: This is longer than Pub/Sub can keep a message (31 days), so that even after a seek none is dropped as late.
LATENESS = timedelta(days=35)


@dataclass(frozen=True)
class Layout:
    """How the work is cut up, in time and across workers."""

    window: timedelta
    shards: int
    #: The cap on each shard's dedupe state.
    keys_per_shard: int

    @classmethod
    def in_process(cls, job: Job) -> "Layout":
        return cls(job.spec.stream.window or timedelta(seconds=1), 1, 12_000_000)

    @classmethod
    def on_dataflow(cls, job: Job) -> "Layout":
        return cls(job.spec.stream.window or timedelta(seconds=10), gcp_settings(job.spec).shards, 2_400_000)


def patient(job: Job) -> Job:
    """The same job, except that it waits out every outage."""
    return replace(job, target=replace(job.target, patience_seconds=FOREVER))


def carry(batches: beam.PCollection, job: Job, layout: Layout) -> beam.PCollection:
    """The steps from batches of messages to tallies. Every other write follows the archive's, on any runner."""
    windows = FixedWindows(layout.window.total_seconds())
    archived = (
        batches
        | "Window" >> beam.WindowInto(windows, allowed_lateness=LATENESS.total_seconds())
        | "Spread" >> beam.Map(steps.spread, layout.shards)
        | "Group" >> beam.GroupByKey()
        | "Rebatch" >> beam.FlatMap(steps.even_batches, job)
        | "Restore identities" >> beam.Map(restore_identity).with_output_types(pa.Table)
        | "Decode" >> beam.Map(steps.decode, job)
        | "Archive" >> beam.Map(steps.archive, job)
    )
    set_aside = archived | "Dead-letter" >> beam.FlatMap(steps.dead_letter, job)
    appended = (
        archived
        | "Shard by key" >> beam.FlatMap(shard_by_key, job, layout.shards)
        | "Group by shard" >> beam.GroupByKey()
        | "Rebatch rows" >> beam.FlatMap(steps.even_rows)
        | "Leave the windows" >> beam.WindowInto(GlobalWindows())
        | "Dedupe and append" >> beam.ParDo(DedupeAndAppend(job, layout.keys_per_shard))
    )
    return (
        (set_aside | "Leave the windows too" >> beam.WindowInto(GlobalWindows()), appended)
        | "Tallies" >> beam.Flatten()
        | "Count" >> beam.Map(steps.count)
    )
