"""The pipeline's stateless steps. Each may be repeated: a message archived twice still counts once."""

import random
from collections.abc import Iterable, Iterator

import pyarrow as pa
from apache_beam.metrics import Metrics

from headrace import backoff, dead_letters
from headrace.consumer.batches import rebatch
from headrace.job import Job
from headrace.messages import BATCH_BYTES, BATCH_MESSAGES, SCHEMA

#: A count of messages that were "received", or that ended as "written", "duplicates", "rejected" or "filtered".
Tally = tuple[str, int]
#: Messages with what decode found about each as further columns, and the rows of those that were accepted.
Judged = tuple[pa.Table, pa.Table]

#: Winners are picked among this many rows at once. A window's further rows are compared through the dedupe state.
GROUP_ROWS = 100_000
GROUP_BYTES = 64_000_000
NAMESPACE = "headrace"


def spread(messages: pa.Table, shards: int) -> tuple[int, pa.Table]:
    """However many workers read, a window's messages meet in `shards` groups, which keeps archive objects large."""
    return random.randrange(shards), messages


def even_batches(group: tuple[int, Iterable[pa.Table]], job: Job) -> Iterator[pa.Table]:
    for messages in rebatch(group[1], BATCH_MESSAGES, BATCH_BYTES):
        yield from job.decoder.batches(messages)


def decode(messages: pa.Table, job: Job) -> Judged:
    decoded = job.decoder.decode(messages)
    verdicts = {
        "day": decoded.days,
        "dated": decoded.dated,
        "rejected": decoded.rejected,
        "filtered": decoded.filtered,
        "reason": decoded.reasons,
    }
    columns = {name: messages[name] for name in SCHEMA.names} | verdicts
    # The metadata names the redrive that sent a message, which its next dead letter must repeat.
    return pa.table(columns, metadata=messages.schema.metadata), decoded.rows


def archive(judged: Judged, job: Job) -> Judged:
    messages, _ = judged
    job.archive.write(messages.select(SCHEMA.names), messages["day"].combine_chunks(), messages["dated"].to_numpy())
    return judged


def dead_letter(judged: Judged, job: Job) -> Iterator[Tally]:
    messages, _ = judged
    rejected = messages.filter(messages["rejected"])
    if len(rejected):
        reasons, days = rejected["reason"].combine_chunks(), rejected["day"].combine_chunks()
        dead_letters.send(job.target, rejected.select(SCHEMA.names), reasons, days)
    yield "received", len(messages)
    yield "rejected", len(rejected)
    yield "filtered", int(messages["filtered"].to_numpy().sum())


def even_rows(group: tuple[str, Iterable[pa.Table]]) -> Iterator[tuple[str, pa.Table]]:
    shard, tables = group
    return ((shard, rows) for rows in rebatch(tables, GROUP_ROWS, GROUP_BYTES))


def count(tally: Tally) -> Tally:
    Metrics.counter(NAMESPACE, tally[0]).inc(tally[1])
    return tally


backoff.listeners.append(lambda _: Metrics.counter(NAMESPACE, "retries").inc())
