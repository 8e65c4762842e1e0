"""The Beam batch job: read each day's archive objects, decode them, and stage the result as Parquet."""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.metrics import Metrics

from headrace.job import Job
from headrace.replay.stage import steps


def stage_days(pipeline: beam.Pipeline, job: Job, bundles: list[steps.Bundle], folder: str) -> None:
    _ = (
        pipeline
        | "List the objects" >> beam.Create(bundles)
        | "Read the archive" >> beam.FlatMap(steps.read, job, folder)
        | "Decode" >> beam.FlatMap(_decode, job, folder)
        | "Stage" >> beam.Map(steps.write, job, folder)
    )


def _decode(piece: steps.Piece, job: Job, folder: str) -> Iterator[steps.Piece]:
    for part in steps.decode(piece, job, folder):
        Metrics.counter("headrace", part.kind).inc(len(part.table))
        yield part
