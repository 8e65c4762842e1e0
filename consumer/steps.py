"""The pipeline's stateless steps. Each may be repeated: a message archived twice still counts once."""

import time
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.metrics import Metrics

from headrace.archive import filings
from headrace.consumer.applied import applied
from headrace.consumer.batches import rebatch
from headrace.decode.erasing import Eraser
from headrace.decode.problems import reason_kind
from headrace.messages import SCHEMA
from headrace.plan.job import Job
from headrace.services import backoff, dead_letters, in_flight

#: A count of records that were "received", or that ended as "written", "duplicates", "rejected" or "filtered".
Tally = tuple[str, int]
#: The messages, with what became of each one's records as further columns; their filings; the accepted rows;
#: and the job that judged them. The later steps use that job, even if another plan has been applied since.
Judged = tuple[pa.Table, pa.Table, pa.Table, Job]
#: Every other tally counts records. This one counts the messages that they came from, which are what is acknowledged.
MESSAGES = "messages"
#: The records of erased subjects. They are dropped before the archive, and are not among the "received".
ERASED = "erased"
#: With a kind of reason after it, this counts some of the "rejected" once more.
REJECTED_FOR = "rejected for "

#: Winners are picked among this many rows at once. A window's further rows are compared through the dedupe state.
GROUP_ROWS = 100_000
#: Such a group is one element, and Dataflow sticks for good on an element of over 80 MB.
GROUP_BYTES = 32_000_000
#: This column of the archived rows names the objects that their batch was written to, one on each line.
ARCHIVED_IN = "_archived in"
NAMESPACE = "headrace"


def decodable_batches(messages: pa.Table, started: Job) -> Iterator[pa.Table]:
    return applied(started).decoder.batches(messages)


def decode(messages: pa.Table, started: Job) -> Judged:
    job, count = applied(started), len(messages)
    eraser = job.eraser() if job.target.is_local else _eraser(job, time.monotonic() // in_flight.LOOK_EVERY_SECONDS)
    messages, erased = eraser.clean(messages)
    decoded = job.decoder.decode(messages)
    parents, rejected = decoded.parents, np.flatnonzero(decoded.rejected)
    # A message has one dead letter, which gives the reason of its first rejected record.
    bad, firsts = np.unique(parents[rejected], return_index=True)
    first_rejected = np.zeros(len(messages), np.int64)
    first_rejected[bad] = rejected[firsts]
    outcomes = {
        "received": np.bincount(parents, minlength=len(messages)),
        "rejected": np.bincount(parents[rejected], minlength=len(messages)),
        "filtered": np.bincount(parents[decoded.filtered], minlength=len(messages)),
        "reason": decoded.reasons.take(first_rejected),
        "record": first_rejected - np.searchsorted(parents, np.arange(len(messages))),
        "day": decoded.days.take(first_rejected),
    }
    columns = {name: messages[name] for name in SCHEMA.names} | outcomes
    filed = pa.table([*filings.of_records(parents, decoded.days, decoded.dated)], ["days", "dated", "rows", "owned"])
    # The metadata names the redrive that sent a message, which its next dead letter must repeat.
    metadata = (messages.schema.metadata or {}) | {b"messages": str(count), b"erased": str(len(erased))}
    return pa.table(columns, metadata=metadata), filed, decoded.rows, job


@lru_cache(maxsize=2)
def _eraser(job: Job, _period: float) -> Eraser:
    return job.eraser()


def archive(judged: Judged) -> Judged:
    messages, filed, accepted, job = judged
    days, dated, rows, owned = (column.combine_chunks() for column in filed.columns)
    written = job.archive.write(messages, days, dated.to_numpy(zero_copy_only=False), rows.to_numpy(), owned)
    names = "\n".join(item.name for item in written)
    column = pa.DictionaryArray.from_arrays(np.zeros(len(accepted), np.int32), [names])
    return messages, filed, accepted.append_column(ARCHIVED_IN, column), job


def dead_letter(judged: Judged) -> Iterator[Tally]:
    messages, _, _, job = judged
    bad = messages.filter(pc.greater(messages["rejected"], 0))
    if len(bad):
        reasons = [
            reason if count == 1 else f"{reason} (record {index + 1:,} of {count:,})"
            for reason, index, count in zip(
                *bad.select(["reason", "record", "received"]).to_pydict().values(), strict=True
            )
        ]
        dead_letters.send(job.target, bad.select(SCHEMA.names), pa.array(reasons), bad["day"].combine_chunks())
        for each in bad.group_by("reason").aggregate([("rejected", "sum")]).to_pylist():
            yield REJECTED_FOR + reason_kind(each["reason"], job.spec), each["rejected_sum"]
    yield MESSAGES, int(messages.schema.metadata[b"messages"])
    if erased := int(messages.schema.metadata[b"erased"]):
        yield ERASED, erased
    for outcome in ("received", "rejected", "filtered"):
        yield outcome, int(messages[outcome].to_numpy().sum())


def even_rows(group: tuple[str, Iterable[pa.Table]]) -> Iterator[tuple[str, pa.Table]]:
    shard, tables = group
    return ((shard, rows) for rows in rebatch(tables, GROUP_ROWS, GROUP_BYTES))


def count(tally: Tally) -> Tally:
    if tally[0] != MESSAGES:
        Metrics.counter(NAMESPACE, tally[0]).inc(tally[1])
    return tally


backoff.listeners.append(lambda _: Metrics.counter(NAMESPACE, "retries").inc())
