"""The Dataflow transforms, fed single messages, beside the same steps written for one element at a time.

Both run on Beam's FnApiRunner and write to the local services: `transforms batched|single FILE COUNT`. With a number in
place of the first word, the messages come in bundles of that size.
"""

import json
import random
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import xxhash
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.userstate import ReadModifyWriteStateSpec
from apache_beam.transforms.window import FixedWindows, GlobalWindows, TimestampedValue
from apache_beam.utils.timestamp import Timestamp
from google.pubsub_v1.types import PubsubMessage

from benchmarks.peers import timed
from headrace.consumer.append import appender
from headrace.consumer.dataflow.graph import carry_singles
from headrace.consumer.dataflow.parcels import Wrap, unwrap
from headrace.consumer.pipeline import Layout, carry_windowed
from headrace.messages import SCHEMA
from headrace.plan.job import Job
from headrace.services import dead_letters
from headrace.spec import load_spec
from headrace.tables.startup import prepare
from headrace.target import Target

EVENTS_A_SECOND = 10_000
START = 1_700_000_000
_Message = PubsubMessage.pb()
_BEST = beam.DoFn.StateParam(ReadModifyWriteStateSpec("best", beam.coders.VarIntCoder()))


def prepared(path: str, count: int) -> list[TimestampedValue]:
    def stamped(number: int, line: bytes) -> TimestampedValue:
        seconds, rest = divmod(number, EVENTS_A_SECOND)
        sent = {"seconds": START + seconds, "nanos": rest * 10**9 // EVENTS_A_SECOND + 1000}
        message = _Message(data=line.rstrip(b"\n"), message_id=str(number), publish_time=sent)
        return TimestampedValue(message.SerializeToString(), START + seconds)

    with open(path, "rb") as file:
        return [stamped(*pair) for pair in enumerate(islice(file, count))]


def decode(serialized: bytes) -> tuple[dict, dict | None]:
    found = _Message.FromString(serialized)
    message = {"data": found.data, "message_id": found.message_id, "publish_time": found.publish_time.ToDatetime(UTC)}
    try:
        row = json.loads(found.data, parse_float=Decimal)
        row |= {"happened_at": datetime.fromisoformat(row["happened_at"]), "quantity": int(row["quantity"])}
    except ValueError:
        return message, None
    identity = {"_message_id": message["message_id"], "_publish_time": message["publish_time"]}
    key = xxhash.xxh3_128_digest(row["id"].encode())
    return message, row | identity | {
        "score": float(row["score"]),
        "event_date": row["happened_at"].date(),
        "_key": key,
    }


def archive(group: tuple[int, Iterable[tuple[dict, dict | None]]], job: Job) -> Iterator[tuple[bytes, dict]]:
    pairs = list(group[1])
    messages = pa.Table.from_pylist([message for message, _ in pairs], SCHEMA)
    days = pa.array([row["event_date"] if row else message["publish_time"].date() for message, row in pairs])
    good = np.array([row is not None for _, row in pairs])
    job.archive.write(messages, days, good)
    dead_letters.send(job.target, messages.filter(~good), pa.repeat("bad", int((~good).sum())), days.filter(~good))
    return ((row["_key"], row) for _, row in pairs if row)


class Dedupe(beam.DoFn):
    def process(self, pair: tuple[bytes, dict], best: Any = _BEST) -> Iterator[dict]:
        rank, known = int(pair[1]["_message_id"]), best.read()
        if known is None or rank < known:
            best.write(rank)
            yield pair[1]


def append(rows: list[dict], job: Job) -> None:
    table = pa.Table.from_pylist(rows, job.decoder.schema)
    table = table.append_column("_arrived_at", pa.repeat(datetime.now(UTC), len(rows)))
    appender(job.target, job.tables.live).append(table.append_column("_epoch", pa.repeat(job.epoch, len(rows))))


def one_at_a_time(serialized: beam.PCollection, job: Job) -> None:
    _ = (
        serialized
        | beam.WindowInto(FixedWindows(10))
        | beam.Map(decode)
        | beam.WithKeys(lambda _: random.randrange(8))
        | beam.GroupByKey()
        | beam.FlatMap(archive, job).with_output_types(tuple[bytes, dict])
        | "Leave the windows" >> beam.WindowInto(GlobalWindows())
        | beam.ParDo(Dedupe())
        | beam.BatchElements(min_batch_size=10_000, max_batch_size=10_000)
        | beam.Map(append, job)
    )


#: Made before the clock starts, and reached by import so that Beam does not pickle it.
messages: list[TimestampedValue] = []


def feed(_: bytes) -> list[TimestampedValue]:
    return messages


def bundled(_: bytes, size: int, layout: Layout) -> Iterator[pa.Table]:
    """Call the one step that sees bundles as a runner would, but without the runner's own cost for each element."""
    wrap, shards, stamp = Wrap(layout.window, layout.shards), defaultdict(list), Timestamp(START)
    for first in range(0, len(messages), size):
        wrap.start_bundle()
        full = [parcel for message in messages[first : first + size] for parcel in wrap.process(message.value, stamp)]
        for parcel in (*full, *wrap.finish_bundle()):
            shards[parcel.value[0]].append(parcel.value[1])
    for group in shards.items():
        yield from unwrap(group)


def build(start: beam.PCollection, which: str, job: Job) -> None:
    if which.isdigit():
        layout = Layout.on_dataflow(job)
        carry_windowed(start | beam.FlatMap(bundled, int(which), layout).with_output_types(pa.Table), job, layout)
    else:
        serialized = start | beam.FlatMap(feed).with_output_types(bytes)
        (carry_singles if which == "batched" else one_at_a_time)(serialized, job)


def run(which: str, job: Job) -> dict:
    began = time.process_time()
    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner"])) as pipeline:
        build(pipeline | beam.Impulse(), which, job)
    return {"own_cpu_seconds": time.process_time() - began}


def main(which: str, path: str, count: str) -> None:
    spec = load_spec("pipeline.yaml")
    job = prepare(spec, Target.of(spec))
    messages.extend(prepared(path, int(count)))
    timed(partial(run, which, job))


if __name__ == "__main__":
    from benchmarks import transforms

    transforms.main(*sys.argv[1:])
