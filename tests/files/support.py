import io
import json

import fastavro
import pyarrow.parquet as pq

from headrace import files
from headrace.messages import PROBLEM_ATTRIBUTE
from headrace.producer.infer.preview import checked_decoder, preview
from headrace.spec import parse_spec


def batches(content, name="a.csv", partition=None, **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return list(files.read(stream, name, files.ReadOptions(**options), partition))


def source(content, name, **options):
    return [(files.DataFile(name), batches(content, name, **options))]


def data(content, name="a.jsonl", **options):
    return [row for batch in batches(content, name, **options) for row in batch["data"].to_pylist()]


def events(content, name="a.csv", **options):
    """Each message's object or, for a row that is not one, its problem."""
    return [
        json.loads(row["attributes"])[PROBLEM_ATTRIBUTE] if row["attributes"] else json.loads(row["data"])
        for batch in batches(content, name, **options)
        for row in batch.to_pylist()
    ]


def checked(columns, content):
    """What `check` makes of the content under a spec with these columns."""
    spec = parse_spec(f"name: sales\ncolumns: {columns}")
    return preview(spec, checked_decoder(spec), source(content, "-"), "-", 10)


def avro(types, rows, **options):
    schema = {"type": "record", "name": "row", "fields": [{"name": name, "type": kind} for name, kind in types.items()]}
    sink = io.BytesIO()
    fastavro.writer(sink, schema, rows, **options)
    return sink.getvalue()


def parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()
