"""dlt merges a file into DuckDB by key, row by row or from an Arrow table. It runs in an environment of its own."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from benchmarks.peers import timed

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["DLT_DATA_DIR"] = os.path.abspath("dlt")

import dlt
import orjson
import pyarrow.json


@dlt.resource(write_disposition="merge", primary_key="id")
def events(path: str) -> Iterator[list[dict]]:
    with open(path, "rb") as file:
        while lines := list(islice(file, 10_000)):
            page = []
            for line in lines:
                with suppress(ValueError):
                    page.append(orjson.loads(line))
            yield [event for event in page if isinstance(event["quantity"], int)]


@dlt.resource(name="events", write_disposition="merge", primary_key="id")
def as_arrow(path: str) -> Iterator["pyarrow.Table"]:
    """Arrow's reader stops at a bad line, so it is given a file that has none."""
    yield pyarrow.json.read_json(path)


def work() -> dict:
    pipeline = dlt.pipeline("bench", destination=dlt.destinations.duckdb("dlt.duckdb"), dataset_name="loaded")
    if sys.argv[1] == "arrow":
        pipeline.run(as_arrow(sys.argv[2]))
    else:
        pipeline.run(events(sys.argv[2]), loader_file_format="jsonl")
    with pipeline.sql_client() as client:
        return {"answer": list(client.execute_sql("SELECT count(*), sum(user_id) FROM events")[0])}


timed(work)
