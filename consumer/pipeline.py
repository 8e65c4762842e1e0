"""The streaming pipeline. The steps' names are part of a running Dataflow job: an update fails if one changes."""

from dataclasses import dataclass, replace
from datetime import timedelta

import apache_beam as beam
import pyarrow as pa

from headrace.consumer import steps
from headrace.consumer.batches import rebatch
from headrace.consumer.dedupe.step import DedupeAndAppend, shard_by_key
from headrace.consumer.windows import ClockWindows, RoundWindows, Windows
from headrace.messages import BATCH_BYTES, BATCH_MESSAGES
from headrace.plan.job import Job
from headrace.services.backoff import FOREVER
from headrace.services.dead_letters import restore_identity
from headrace.target import gcp_settings

#: On Dataflow, rows wait this long for the rows of other shards, so that appends are few and large.
ROW_WINDOW = timedelta(seconds=2)
#: A pane of rows closes early at this many tables.
ROW_TABLES = 64


@dataclass(frozen=True)
class Layout:
    """How the work is cut up, in time and across workers."""

    window: timedelta
    message_windows: Windows
    row_windows: Windows
    shards: int
    #: The cap on each shard's dedupe state.
    keys_per_shard: int

    @classmethod
    def in_process(cls, job: Job) -> "Layout":
        window = job.spec.stream.window or timedelta(seconds=1)
        return cls(window, RoundWindows(window), RoundWindows(window), 1, 12_000_000)

    @classmethod
    def on_dataflow(cls, job: Job) -> "Layout":
        window = job.spec.stream.window or timedelta(seconds=10)
        messages, rows = ClockWindows(window, BATCH_MESSAGES), ClockWindows(min(window, ROW_WINDOW), ROW_TABLES)
        return cls(window, messages, rows, gcp_settings(job.spec).shards, 2_400_000)


def patient(job: Job) -> Job:
    """The same job, except that it waits out every outage."""
    return replace(job, target=replace(job.target, patience_seconds=FOREVER))


def carry_windowed(batches: beam.PCollection, job: Job, layout: Layout) -> beam.PCollection:
    """The steps from a window's messages to tallies.

    `job` is the one that the stream starts with. The steps that get it look for the applied plan as they go.
    """
    archived = (
        batches
        | "Cut to size" >> beam.FlatMap(steps.decodable_batches, job)
        | "Restore identities" >> beam.Map(restore_identity).with_output_types(pa.Table)
        | "Decode" >> beam.Map(steps.decode, job)
        | "Archive" >> beam.Map(steps.archive)
    )
    return carry_archived(archived, job, layout)


def archive_round(pulled: list[pa.Table], job: Job) -> list[steps.Judged]:
    """The same four steps as plain calls. They keep no state, so they can run while Beam has an earlier round."""
    even = rebatch(pulled, BATCH_MESSAGES, BATCH_BYTES)
    batches = (part for batch in even for part in steps.decodable_batches(batch, job))
    return [steps.archive(steps.decode(restore_identity(batch), job)) for batch in batches]


def carry_archived(archived: beam.PCollection, job: Job, layout: Layout) -> beam.PCollection:
    """Every other write follows the archive's, on any runner."""
    set_aside = archived | "Dead-letter" >> beam.FlatMap(steps.dead_letter)
    sharded = archived | "Shard by key" >> beam.FlatMap(shard_by_key, layout.shards)
    rows = layout.row_windows.batch(sharded, "rows", steps.even_rows)
    appended = rows | "Dedupe and append" >> beam.ParDo(DedupeAndAppend(job, layout.keys_per_shard))
    return (set_aside, appended) | "Tallies" >> beam.Flatten() | "Count" >> beam.Map(steps.count)
