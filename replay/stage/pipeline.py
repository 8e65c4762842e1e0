"""The Beam batch job: read each day's archive objects, decode them, and stage the result as Parquet."""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.metrics import Metrics

from headrace.job import Job
from headrace.replay.stage import steps as staging
from headrace.replay.stage.steps import Bundle


def stage_days(pipeline: beam.Pipeline, job: Job, bundles: list[Bundle], folder: str) -> None:
    _ = (
        pipeline
        | "List the objects" >> beam.Create(bundles)
        | "Read the archive" >> beam.FlatMap(staging.read, job, folder)
        | "Decode" >> beam.FlatMap(_decode, job)
        | "Stage" >> beam.Map(staging.write, job, folder)
    )


def _decode(piece: staging.Piece, job: Job) -> Iterator[staging.Piece]:
    for part in staging.decode(piece, job):
        Metrics.counter("headrace", part.kind).inc(len(part.table))
        yield part
