"""What this build of the reference evaluator cannot judge, held to BigQuery's documentation, and what is refused."""

import pyarrow as pa
import pytest

from headrace.decode.expressions import Expression
from headrace.errors import QueryError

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
        # BigQuery refuses these, and a spec that has them still runs.
        ("LENGTH(s) = '2'", "ab", "true"),
        ("LENGTH(s) % 2", "abc", "1"),
        ("EXTRACT(EPOCH FROM TIMESTAMP(s))", "1970-01-02", "86400"),
        ("CASE LENGTH(s) WHEN '2' THEN 'two' END", "ab", "two"),
        ("JSON_VALUE(s, 'a')", '{"a": 1}', "1"),
        ("DATE(TIMESTAMP(s), 'utc')", "2024-01-02", "2024-01-02"),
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
        ("FORMAT_TIMESTAMP('%F', s, 'Europe/Paris', 1)", "FORMAT_TIMESTAMP"),
    ],
)
def test_a_refusal_names_the_function(sql, name):
    with pytest.raises(QueryError, match=f"{name}.* supported"):
        Expression("expr", sql, COLUMNS, "STRING")
