"""The local AppendRows server, through Google's own client."""

from decimal import Decimal

import pyarrow as pa
import pytest
from google.api_core import exceptions
from google.cloud.bigquery_storage_v1 import BigQueryWriteClient, types

from headrace.consumer.append.call import connect
from headrace.messages import TIMESTAMP
from headrace.schema import JSON_MARK

RECORD = pa.struct([pa.field("j", pa.string(), metadata=JSON_MARK), ("on", pa.date32())])
SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("text", pa.string()),
        ("price", pa.decimal128(38, 9)),
        ("at", TIMESTAMP),
        pa.field("j", pa.string(), metadata=JSON_MARK),
        ("tags", pa.list_(pa.string())),
        ("one", RECORD),
        ("many", pa.list_(RECORD)),
    ]
)


@pytest.fixture
def append(target, tables):
    tables.schemas["events"] = SCHEMA
    client = BigQueryWriteClient(transport=connect(target.grpc_address()))

    def append(columns, table="events", batch=None):
        rows = pa.record_batch(columns)
        request = types.AppendRowsRequest(write_stream=f"projects/p/datasets/main/tables/{table}/_default")
        request.arrow_rows.writer_schema.serialized_schema = rows.schema.serialize().to_pybytes()
        request.arrow_rows.rows.serialized_record_batch = batch or rows.serialize().to_pybytes()
        [response] = client.append_rows(iter([request]))
        return response

    return append


def test_narrower_types_and_omitted_columns_are_accepted(append, tables):
    assert "error" not in append({"id": pa.array([1], pa.int8()), "price": [Decimal("1.5")], "j": ["1e999"]})
    assert tables.appends[0].to_pylist() == [{"id": 1, "price": Decimal("1.5"), "j": "1e999"}]


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [
        ({"other": [1]}, "extra fields: 'other'"),
        ({"one": [{"other": 1}]}, "extra fields: 'one.other'"),
        ({"id": ["1"]}, "mismatched"),
        ({"id": [[1]]}, "mismatched"),
        ({"tags": ["a"]}, "mismatched"),
        ({"price": [Decimal("0.0000000001")]}, "mismatched"),
        ({"text": pa.array(["a"], pa.large_string())}, "mismatched"),
        ({"text": pa.array(["a"]).dictionary_encode()}, "Arrow"),
        ({"text": pa.array([b"\xff"]).view(pa.string())}, "valid record batch"),
        ({"at": pa.array([1], pa.timestamp("ns", "UTC"))}, "mismatched"),
        ({"text": ["x" * 20_000_000]}, "over the limit"),
    ],
)
def test_a_request_that_bigquery_would_refuse_is_refused(append, tables, columns, complaint):
    with pytest.raises(exceptions.InvalidArgument, match=complaint):
        append(columns)
    assert not tables.appends


def test_an_unknown_table_and_a_damaged_batch_are_refused(append):
    with pytest.raises(exceptions.NotFound):
        append({"id": [1]}, table="other")
    with pytest.raises(exceptions.InvalidArgument):
        append({"id": [1]}, batch=b"not Arrow")


@pytest.mark.parametrize(
    ("name", "good", "bad", "complaint"),
    [
        ("tags", [], None, "tags: a repeated field cannot be null"),
        ("tags", ["a", "b"], ["a", None], "tags: an element cannot be null"),
        ("j", None, "{oops}", "j: not a valid JSON"),
        ("j", "{}", "NaN", "j: not a valid JSON"),
        ("at", 253_402_300_799_999_999, 253_402_300_800_000_000, "at: not a valid TIMESTAMP"),
        ("one", None, {"on": -719_163}, "one.on: not a valid DATE"),
        ("many", [{"j": "1"}, {"on": -719_162}], [{"j": "1"}, {"j": ""}], "many.j: not a valid JSON"),
    ],
)
def test_a_bad_value_is_named_by_row_and_nothing_is_written(append, tables, name, good, bad, complaint):
    response = append({name: pa.array([good, good, bad, good], SCHEMA.field(name).type)})
    assert [(error.index, error.message) for error in response.row_errors] == [(2, complaint)]
    assert not tables.appends
