"""`query --output` and `tables`."""

import csv
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from headrace.display import plain, records
from headrace.errors import QueryError, UsageError
from headrace.infra.local.database import STREAMED_BYTES
from headrace.services import clients
from tests.answers.conftest import COLUMNS

VALUES = """SELECT '=SUM(A1)' AS formula, '-1.5' AS signed, 'é,"\\n' AS text, 9007199254740993 AS whole,
  NUMERIC '-0.10' AS exact, TIMESTAMP '2024-01-15 10:00:00.25' AS moment, DATE '2024-01-15' AS day, b'\\xff' AS raw,
  JSON '{"a":1}' AS doc, [STRUCT('tea' AS sku)] AS items, CAST(NULL AS INT64) AS nothing"""


def test_each_format_keeps_the_values(shop, tmp_path):
    made = shop(COLUMNS)
    for suffix in ("parquet", "jsonl", "csv"):
        assert made.pipeline.query(VALUES, output=tmp_path / f"out.{suffix}").rows == 1

    moment = datetime(2024, 1, 15, 10, 0, 0, 250_000, UTC)
    assert list(pq.read_table(tmp_path / "out.parquet").to_pylist()[0].values()) == [
        *("=SUM(A1)", "-1.5", 'é,"\n', 2**53 + 1, Decimal("-0.1"), moment, date(2024, 1, 15), b"\xff", '{"a":1}'),
        *([{"sku": "tea"}], None),
    ]
    assert [json.loads((tmp_path / "out.jsonl").read_bytes())] == plain(records(made.pipeline.query(VALUES)))
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file))[1] == [
            *("'=SUM(A1)", "-1.5", 'é,"\n', "9007199254740993", "-0.1", "2024-01-15T10:00:00.250000Z", "2024-01-15"),
            *("/w==", '{"a": 1}', '[{"sku": "tea"}]', ""),
        ]


def test_a_failed_export_leaves_the_earlier_file(local_shop, tmp_path):
    pipeline, path = local_shop(COLUMNS).pipeline, tmp_path / "out" / "rows.jsonl"
    with pytest.raises(UsageError, match="Cannot write"):
        pipeline.query("SELECT 1", output=path)
    path.parent.mkdir()
    pipeline.query("SELECT 1 AS a, 2 AS a, 3 AS a_1", output=path)
    late = "SELECT IF(n = 400000, ERROR('too far'), n) AS n FROM UNNEST(GENERATE_ARRAY(1, 400000)) AS n"
    with pytest.raises(QueryError, match="too far"):
        pipeline.query(late, output=path)
    assert [list(json.loads(each.read_text()).values()) for each in path.parent.iterdir()] == [[1, 2, 3]]


def test_wide_rows_come_in_small_pieces(local_shop):
    warehouse = clients.warehouse(local_shop(COLUMNS).pipeline.target)
    pieces = list(warehouse.stream("SELECT n, REPEAT('x', 100000 + n) AS s FROM UNNEST(GENERATE_ARRAY(1, 200)) AS n"))
    assert sorted(n for piece in pieces for n in piece["n"].to_pylist()) == list(range(1, 201))
    assert max(piece.nbytes for piece in pieces) < 2 * STREAMED_BYTES


def test_a_table_is_described_and_may_be_named_with_its_dataset(local_shop):
    made = local_shop(COLUMNS + "gcp: {project: shop-project, region: europe-west1, bucket: shop-data, dataset: shop}")
    for name in ("main.orders", "shop.orders", "`shop-project.shop.orders`", "`shop-project`.shop.orders_daily"):
        assert made.rows(f"SELECT COUNT(*), 'shop.orders' FROM {name}") == [(0, "shop.orders")]
    with pytest.raises(QueryError, match="elsewhere"):
        made.rows("SELECT * FROM elsewhere.orders")
    [view] = made.pipeline.tables("shop.orders")
    assert view.columns == {"id": "STRING", "sent": "TIMESTAMP", "n": "INT64", "event_date": "DATE"}
