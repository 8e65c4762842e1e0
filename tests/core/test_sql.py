"""GoogleSQL means locally what it means in BigQuery."""

from decimal import Decimal

import pytest

from headrace.display import plain, records
from headrace.errors import QueryError
from headrace.infra.local.database import Database


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("warehouse"))
    database.query("CREATE TABLE t (p NUMERIC, n INT64, s STRING)")
    database.query("INSERT INTO t VALUES (NUMERIC '12345.123456789', 3, '1.7'), (NUMERIC '1', 3, '2')")
    yield database
    database.close()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("MAX(p)", "12345.123456789"),
        ("MAX(p * p * p * p / p / p / p)", "12345.123456789"),
        ("SUM(p) / 3", "4115.374485596"),
        ("AVG(p)", "6173.061728395"),
        ("SAFE_DIVIDE(MAX(p), 0)", None),
        ("CAST('0.123456789' AS NUMERIC)", "0.123456789"),
        ("SUM(n) * 1.5", 9.0),
        ("SUM(n) + 2147483647", 2147483653),
        ("SUM(SAFE_CAST(s AS INT64))", 2),
        ("EXTRACT(HOUR FROM TIMESTAMP '2024-01-01 23:00:00+02')", 21),
        ("DATE(TIMESTAMP '2024-01-01 23:00:00', 'Asia/Tokyo')", "2024-01-02"),
        ("[STRUCT(JSON '{\"a\": 0.12345678901234567890}' AS j)]", [{"j": {"a": Decimal("0.12345678901234567890")}}]),
    ],
)
def test_expressions(database, expression, expected):
    assert plain(records(database.query(f"SELECT {expression} AS v FROM t LIMIT 1"))) == [{"v": expected}]


@pytest.mark.parametrize(
    ("sql", "complaint"),
    [
        ("SELECT n / 0 FROM t", "division by zero"),
        ("SELECT p / 0 FROM t", "division by zero"),
        ("SELECT CAST(s AS INT64) FROM t", "not an INT64"),
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT @run_date", "@run_date has no value"),
        ("SELEC 1", "GoogleSQL"),
    ],
)
def test_failures(database, sql, complaint):
    with pytest.raises(QueryError, match=complaint):
        database.query(sql)
