import io
import json
import os
import uuid
from datetime import date, time
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import orc

from headrace import files
from headrace.errors import UsageError
from tests.files.support import checked, data, events, parquet

VALUES = [
    (
        Decimal("12345678901234567890123456789.123456789"),
        pa.decimal128(38, 9),
        "12345678901234567890123456789.123456789",
    ),
    (Decimal(0), pa.decimal128(38, 9), "0.000000000"),
    (2**64 - 1, pa.uint64(), "18446744073709551615"),
    (0.1, pa.float32(), "0.1"),
    (float("nan"), pa.float64(), '"NaN"'),
    ([float("-inf"), None], pa.list_(pa.float32()), '["-Infinity",null]'),
    (b"\xff\x00", pa.binary(), '"/wA="'),
    (1_700_000_000_123_456_789, pa.timestamp("ns", "Asia/Kolkata"), '"2023-11-14T22:13:20.123456789Z"'),
    (1_700_000_000_123, pa.timestamp("ms"), '"2023-11-14T22:13:20.123"'),
    (date(1, 1, 1), pa.date32(), '"0001-01-01"'),
    (time(1, 2, 3), pa.time64("us"), '"01:02:03.000000"'),
    ("é", pa.dictionary(pa.int32(), pa.string()), '"é"'),
    ([(1, Decimal("1.50"))], pa.map_(pa.int32(), pa.decimal128(5, 2)), '{"1":1.50}'),
    ([{"d": date(2024, 3, 4)}, None], pa.large_list(pa.struct({"d": pa.date32()})), '[{"d":"2024-03-04"},null]'),
    ('{"n":1.10}', pa.json_(), '{"n":1.10}'),
    (uuid.UUID(int=1).bytes, pa.uuid(), '"00000000-0000-0000-0000-000000000001"'),
]


@pytest.mark.parametrize(("value", "kind", "text"), VALUES, ids=[str(kind) for _, kind, _ in VALUES])
def test_values_are_exact(value, kind, text):
    content = parquet(pa.table({"v": pa.array([None, value, None], kind)}))
    assert data(content, "a.parquet") == [b'{"v":null}', f'{{"v":{text}}}'.encode(), b'{"v":null}']


def test_every_row_group_is_read_in_order():
    rows = [{"n": n, "list": list(range(n % 4))} for n in range(7_000)]
    assert events(parquet(pa.Table.from_pylist(rows), row_group_size=3_000), "a") == rows


def test_a_pipe_of_parquet_is_read():
    reading, writing = os.pipe()
    os.write(writing, parquet(pa.table({"n": [1]})))
    os.close(writing)
    with open(reading, "rb") as stream:
        assert [json.loads(batch["data"][0].as_py()) for batch in files.read(stream, "-")] == [{"n": 1}]


@pytest.mark.parametrize("kept", [3, 40, -1])
def test_a_truncated_file_is_refused(kept):
    with pytest.raises(UsageError, match="truncated"):
        data(parquet(pa.table({"n": range(100)}))[:kept], "a.parquet")


@pytest.mark.parametrize(
    ("count", "kind", "text"),
    [
        (253_402_300_800_000_000, pa.timestamp("us"), "10000-01-01T00:00:00.000000"),
        (2**63 - 1, pa.timestamp("us"), "294247-01-10T04:00:54.775807"),
        (2**63 - 1, pa.timestamp("ms", "UTC"), "292278994-08-17T07:12:55.807Z"),
        (2**31 - 1, pa.date32(), "5881580-07-11"),
    ],
)
def test_a_time_past_the_year_9999_is_rejected_alone(count, kind, text):
    content = parquet(pa.table({"v": pa.array([0, count], kind)}))
    assert events(content, "a.parquet")[1] == {"v": text}
    result = checked("{v: TIMESTAMP}", content)
    assert (result.kept, [rejection["row"] for rejection in result.rejections]) == (1, [2])


def as_orc(table, **options):
    sink = io.BytesIO()
    orc.write_table(table, sink, **options)
    return sink.getvalue()


@pytest.mark.parametrize("compression", ["uncompressed", "zlib", "snappy", "zstd"])
def test_orc_gives_the_messages_that_parquet_does(compression):
    columns = {
        "n": pa.array(range(3_000)),
        "price": pa.array([Decimal("1.50"), None, Decimal("-0.01")] * 1_000, pa.decimal128(9, 2)),
        "at": pa.array([1_700_000_000_123_456_789] * 3_000, pa.timestamp("ns", "UTC")),
        "lines": pa.array([[{"b": b"\xff", "d": date(2024, 3, 4)}], [], None] * 1_000),
    }
    content = as_orc(pa.table(columns), compression=compression, stripe_size=1_024)
    assert data(content, "000000_0") == data(parquet(pa.table(columns)), "a.parquet")
    with pytest.raises(UsageError, match="truncated, damaged or not ORC"):
        data(content[:-9], "-")


def test_an_orc_union_gives_the_value_that_it_holds():
    union = pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["a", "b"])])
    assert events(as_orc(pa.table({"v": union})), "a.orc") == [{"v": 1}, {"v": "b"}]


def test_an_orc_time_that_arrow_cannot_hold_is_named():
    with pytest.raises(UsageError, match="outside the years 1678 to 2261"):
        data(as_orc(pa.table({"v": pa.array([253_402_214_400], pa.timestamp("s"))})), "a.orc")
