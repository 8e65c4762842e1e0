"""The Beam batch job: read each day's archive objects, decode them, and stage the result as Parquet."""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.metrics import Metrics

from headrace.archive.scratch import Scratch
from headrace.job import Job
from headrace.replay.stage import steps


def stage_days(pipeline: beam.Pipeline, job: Job, folder: str, share: slice = slice(None)) -> None:
    """Stage this share of the bundles that `steps.save_bundles` listed. The graph is the same size for any list."""
    _ = (
        pipeline
        | "Start" >> beam.Impulse()
        | "List the objects" >> beam.FlatMap(_bundles, job, folder, share)
        | "Share out" >> beam.Reshuffle()
        | "Read the archive" >> beam.FlatMap(steps.read, job, folder)
        | "Decode" >> beam.FlatMap(_decode, job, folder)
        | "Stage" >> beam.Map(steps.write, job, folder)
    )


def _bundles(_: bytes, job: Job, folder: str, share: slice) -> list[steps.Bundle]:
    return steps.saved_bundles(Scratch(job.archive.store, folder))[share]


def _decode(piece: steps.Piece, job: Job, folder: str) -> Iterator[steps.Piece]:
    for part in steps.decode(piece, job, folder):
        Metrics.counter("headrace", part.kind).inc(len(part.table))
        yield part
