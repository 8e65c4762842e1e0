"""One contender, in a process of its own. The last line printed is JSON, with its seconds after imports."""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from itertools import islice

STOCK_SECONDS = 15
#: The events' columns, as DuckDB types them.
SHAPE = {
    **dict.fromkeys(("id", "session", "kind", "country", "device", "page"), "VARCHAR"),
    **{"happened_at": "TIMESTAMPTZ", "user_id": "BIGINT", "quantity": "BIGINT"},
    **{"amount": "DECIMAL(38, 9)", "score": "DOUBLE", "member": "BOOLEAN"},
}
IMPORTS = {
    "publish": ["headrace.producer.sending"],
    "consume": ["headrace.consumer.local_runner.run"],
    "load": ["headrace.replay.load.loader", "headrace.services.warehouse.local"],
    "replay": ["headrace.replay.command", "headrace.services.warehouse.local"],
}


def headrace(*arguments: str) -> Callable[[], dict]:
    from headrace import cli

    cli.prepare_process()
    for module in IMPORTS[arguments[0]]:
        import_module(module)

    def work() -> dict:
        try:
            cli.run(list(arguments))
        except SystemExit as ended:
            if ended.code:
                raise
        return {}

    return work


def bare_loop(subscription: str, count: str) -> Callable[[], dict]:
    from google.cloud import pubsub_v1

    client = pubsub_v1.SubscriberClient()

    def work() -> dict:
        seen = 0
        while seen < int(count):
            reply = client.pull(subscription=subscription, max_messages=1000)
            ack_ids = [message.ack_id for message in type(reply).pb(reply).received_messages]
            request = pubsub_v1.types.AcknowledgeRequest.pb()(subscription=subscription, ack_ids=ack_ids)
            client.acknowledge(pubsub_v1.types.AcknowledgeRequest.wrap(request))
            seen += len(ack_ids)
        return {"events": seen}

    return work


def handwritten_loop(subscription: str, count: str) -> Callable[[], dict]:
    """Pull, parse and deduplicate into DuckDB, acknowledging after each write. It has no archive or dead letters."""
    import duckdb
    import msgspec
    import pyarrow as pa
    from google.cloud import pubsub_v1

    client, parse = pubsub_v1.SubscriberClient(), msgspec.json.Decoder(dict).decode

    def work() -> dict:
        connection, seen, ids = duckdb.connect("loop.duckdb"), 0, set()
        connection.execute(f"CREATE TABLE events ({', '.join(f'{name} {kind}' for name, kind in SHAPE.items())})")
        while seen < int(count):
            rows, pulls = [], []
            while len(pulls) < 25 and seen < int(count):
                reply = client.pull(subscription=subscription, max_messages=1000)
                received = type(reply).pb(reply).received_messages
                pulls.append([each.ack_id for each in received])
                seen += len(received)
                for each in received:
                    with suppress(msgspec.DecodeError):
                        event = parse(each.message.data)
                        if isinstance(event["quantity"], int) and event["id"] not in ids:
                            ids.add(event["id"])
                            rows.append(event)
            connection.register("batch", pa.Table.from_struct_array(pa.array(rows)))
            connection.execute("INSERT INTO events BY NAME FROM batch")
            for ack_ids in pulls:
                request = pubsub_v1.types.AcknowledgeRequest.pb()(subscription=subscription, ack_ids=ack_ids)
                client.acknowledge(pubsub_v1.types.AcknowledgeRequest.wrap(request))
        return {"events": seen, "answer": connection.execute("SELECT count(*), sum(user_id) FROM events").fetchone()}

    return work


def pulls(subscription: str, count: str) -> Callable[[], dict]:
    """Headrace's own client, pulling batches and acknowledging them."""
    from headrace import Pipeline
    from headrace.services import clients

    pubsub = clients.pubsub(Pipeline().target)

    def work() -> dict:
        seen = with_attributes = 0
        while seen < int(count):
            pulled = pubsub.pull(subscription, 1)
            pubsub.acknowledge(subscription, pulled.ack_ids)
            seen += len(pulled.ack_ids)
            with_attributes += len(pulled.messages["attributes"].drop_null())
        return {"events": seen, "with_attributes": with_attributes}

    return work


def duckdb_file(path: str) -> Callable[[], dict]:
    import duckdb

    def work() -> dict:
        connection = duckdb.connect()
        connection.execute(
            f"""COPY (FROM read_json($path, format = 'newline_delimited', columns = {SHAPE}, ignore_errors = true)
                  WHERE quantity IS NOT NULL QUALIFY row_number() OVER (PARTITION BY id) = 1) TO 'day.parquet'""",
            {"path": path},
        )
        return {"answer": connection.execute("SELECT count(*), sum(user_id) FROM 'day.parquet'").fetchone()}

    return work


def stock_beam(subscription: str) -> Callable[[], dict]:
    """Too slow to finish: timed from its first message, for a while."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    def work() -> dict:
        pipeline = beam.Pipeline(options=PipelineOptions(["--streaming", "--runner=BundleBasedDirectRunner"]))
        peers = import_module("benchmarks.peers")  # By name, so that Beam does not pickle a copy of `_parsed`.
        _ = pipeline | beam.io.ReadFromPubSub(subscription=subscription) | beam.Map(peers.parse)
        pipeline.run()
        while not peers._parsed:
            time.sleep(0.01)
        time.sleep(STOCK_SECONDS)
        parsed = peers._parsed[:]
        return {"events": len(parsed), "seconds": STOCK_SECONDS, "user_ids": sum(parsed)}

    return work


_parsed: list[int] = []


def user_id(data: bytes) -> int:
    with suppress(ValueError):
        return json.loads(data)["user_id"]
    return 0


def parse(data: bytes) -> None:
    _parsed.append(user_id(data))


def client_publish(topic: str, path: str, count: str) -> Callable[[], dict]:
    from google.cloud import pubsub_v1

    client = pubsub_v1.PublisherClient()

    def work() -> dict:
        with open(path, "rb") as file:
            futures = [client.publish(topic, line.rstrip(b"\n")) for line in islice(file, int(count))]
        return {"events": len({future.result() for future in futures})}

    return work


def duckdb_query(pattern: str) -> Callable[[], dict]:
    import duckdb

    def work() -> dict:
        connection = duckdb.connect()
        connection.execute(
            f"""CREATE TABLE day AS SELECT * FROM (
                  SELECT unnest(json_transform(decode(data), '{json.dumps(SHAPE)}')), message_id, publish_time
                  FROM read_parquet($pattern) WHERE json_valid(decode(data)))
                WHERE quantity IS NOT NULL
                QUALIFY row_number() OVER (PARTITION BY id ORDER BY publish_time, message_id) = 1""",
            {"pattern": pattern},
        )
        return {"answer": connection.execute("SELECT count(*), sum(user_id) FROM day").fetchone()}

    return work


def timed(work: Callable[[], dict]) -> None:
    began = time.perf_counter()
    report = work()
    print(json.dumps({"seconds": time.perf_counter() - began} | report), flush=True)


if __name__ == "__main__":
    timed(globals()[sys.argv[1]](*sys.argv[2:]))
    if sys.argv[1] == "stock_beam":
        os._exit(0)  # A streaming pipeline never ends.
