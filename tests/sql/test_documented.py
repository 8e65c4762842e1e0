"""What this build of the reference evaluator cannot judge, held to BigQuery's documentation, and what is refused."""

from contextlib import closing

import pyarrow as pa
import pytest

from headrace.decode.expressions import Expression
from headrace.errors import QueryError
from headrace.infra.local.database import Database

COLUMNS = pa.schema({"s": pa.string()})


@pytest.mark.parametrize(
    ("sql", "given", "expected"),
    [
        ("PARSE_TIMESTAMP('%F %R', s, 'Europe/Paris')", "2024-07-01 10:00", "2024-07-01 08:00:00+00"),
        ("SAFE.PARSE_DATE('%F', s)", "2024-02-30", None),
        ("PARSE_DATE('%G-W%V-%u', s)", "2025-W01-1", "2024-12-30"),
        ("FORMAT_TIME('%k|%l|%P', CAST(s AS TIME))", "09:00:00", " 9| 9|am"),
        ("NORMALIZE(s, NFKC)", "ﬁ", "fi"),
        ("CONTAINS_SUBSTR(s, 'FI')", "ﬁn", "true"),
        ("TO_BASE32(FROM_BASE32(s))", "MFRGG===", "MFRGG==="),
        ("(SELECT APPROX_COUNT_DISTINCT(x) FROM UNNEST(SPLIT(s)) x)", "a,b,a", "2"),
        (
            "FORMAT('%t', (SELECT APPROX_QUANTILES(x, 2) FROM UNNEST([1, 1, 1, 4, 5, 6, 7, 8, 9, 10]) x))",
            "",
            "[1, 5, 10]",
        ),
        ("FORMAT('%t', (SELECT APPROX_QUANTILES(DISTINCT x, 2) FROM UNNEST(SPLIT(s)) x))", "d,a,a,a,b,c", "[a, b, d]"),
        ("FORMAT('%t', (SELECT APPROX_TOP_COUNT(x, 2) FROM UNNEST(SPLIT(s)) x))", "a,a,p,p,p,b", "[(p, 3), (a, 2)]"),
        ("CAST(s AS INT) + CAST(s AS INTEGER) + CAST(s AS TINYINT)", "3000000000", "9000000000"),
    ],
)
def test_values(sql, given, expected):
    results, failed = Expression("expr", sql, COLUMNS, "STRING").evaluate({"s": pa.array([given])})
    assert (results.to_pylist(), failed.tolist()) == ([expected], [False])


@pytest.mark.parametrize(
    ("sql", "name"),
    [
        ("NET.REG_DOMAIN(s)", "NET.REG_DOMAIN"),
        ("SAFE.NO_SUCH_FUNCTION(s)", "NO_SUCH_FUNCTION"),
        ("REGEXP_INSTR(s, 'a(b)')", "REGEXP_INSTR"),
        ("CAST(1.5 AS STRING FORMAT '9.9')", "FORMAT"),
        ("CAST('0.123456789012345' AS BIGNUMERIC)", "BIGNUMERIC"),
        ("BIGDECIMAL '0.123456789012345'", "BIGDECIMAL"),
        ("CAST([] AS ARRAY<BIGNUMERIC>)", "BIGNUMERIC"),
        ("PARSE_BIGNUMERIC(s)", "PARSE_BIGNUMERIC"),
        ("COLLATE(s, 'und:ci')", "COLLATE"),
        ("ST_ASTEXT(ST_GEOGPOINT(1, 2))", "ST_ASTEXT"),
    ],
)
def test_a_refusal_names_the_function(sql, name):
    with pytest.raises(QueryError, match=f"{name}.* supported"):
        Expression("expr", sql, COLUMNS, "STRING")


@pytest.mark.parametrize(
    "condition",
    [
        "SUM(f) > 3",
        "MIN(f) != MAX(f)",
        "SUM(f) / COUNT(*) > 1.5",
        "AVG(CAST(f AS NUMERIC)) > 1.5",
        "COUNT(*) + k > 2.5 AND MAX(CAST(f AS STRING)) LIKE ANY ('2%', 'x')",
    ],
)
def test_having_takes_any_expression_over_aggregates(tmp_path, condition):
    rows = "SELECT 1 AS k, 1.5 AS f UNION ALL SELECT 1, 2.5 UNION ALL SELECT 2, 1.0"
    with closing(Database(tmp_path)) as database:
        assert database.query(f"SELECT k FROM ({rows}) GROUP BY k HAVING {condition}").to_pylist() == [{"k": 1}]
