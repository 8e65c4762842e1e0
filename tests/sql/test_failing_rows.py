"""A row on which an expression fails, or for which it would need too much memory, fails alone."""

import subprocess
import sys

import pyarrow as pa
import pytest

from headrace.decode.expressions import Expression
from tests.support.decoding import outcomes

#: Each expression, a value of `x` that it takes, and one that it does not.
CASES = [
    ("DATE(TIMESTAMP '2024-01-01', x)", "Europe/Paris", "Europe/Pariss"),
    ("TIMESTAMP(DATETIME '2024-01-01', x)", "+02", "../../etc/passwd"),
    ("(SELECT COUNT(*) FROM UNNEST([1]), UNNEST([DATE(TIMESTAMP '2024-01-01', x)]))", "UTC", "Mars"),
    ("REGEXP_CONTAINS('a', x)", "a", "("),
    ("JSON_VALUE(x, '$.a')", "{}", "[" * 100_000),
    ("ARRAY_LENGTH(GENERATE_ARRAY(1, x))", 2**20, 2**20 + 1),
    ("ARRAY_LENGTH(GENERATE_ARRAY(1, x))", 3, 10**9),
    ("ARRAY_LENGTH(GENERATE_ARRAY(1.0, x))", 3, 10**12),
    ("ARRAY_LENGTH(GENERATE_TIMESTAMP_ARRAY('2024-01-01', TIMESTAMP_SECONDS(x), INTERVAL 1 SECOND))", 0, 10**11),
    ("ARRAY_LENGTH(GENERATE_DATE_ARRAY('0001-01-01', DATE_FROM_UNIX_DATE(x)))", -719_000, 2_000_000),
    ("LENGTH(REPEAT('a', x))", 2**20, 10**11),
    ("LENGTH(LPAD('a', x))", 2**20, 2**31),
    ("LENGTH(FORMAT('%*d', x, 1))", 100_000, 2**31),
    ("LENGTH(REPLACE(x, 'a', x))", "a" * 1_000, "a" * 100_000),
    ("LENGTH(REGEXP_REPLACE(x, 'a', x))", "a" * 1_000, "a" * 100_000),
    ("LENGTH(ARRAY_TO_STRING(SPLIT(x, ''), x))", "a" * 1_000, "a" * 100_000),
    ("EDIT_DISTANCE(x, x)", "abc", "a" * 100_000),
    ("(SELECT MAX(LENGTH(c || x)) FROM UNNEST(SPLIT(x, '')) c)", "a" * 1_000, "a" * 100_000),
    ("(SELECT SUM(LENGTH(REPEAT('a', n))) FROM UNNEST(GENERATE_ARRAY(1, x)) n)", 1_000, 10**6),
    ("(SELECT COUNT(*) FROM UNNEST(GENERATE_ARRAY(1, x)) a, UNNEST(GENERATE_ARRAY(1, x)) b)", 20, 10**5),
]


def evaluate(sql, items):
    column = pa.array(items)
    results, failed = Expression("expr", sql, pa.schema({"x": column.type}), "STRING").evaluate({"x": column})
    return results.to_pylist(), failed.tolist()


@pytest.mark.parametrize(("sql", "good", "bad"), CASES, ids=[case[0] for case in CASES])
def test_a_row_fails_alone(sql, good, bad):
    [alone], _ = evaluate(sql, [good])
    assert evaluate(sql, [good, bad, good]) == ([alone, None, alone], [False, True, False])


def test_safe_gives_null_only_past_the_stated_limit():
    assert evaluate("LENGTH(SAFE.REPEAT('a', x))", [1, 10**6, 10**7]) == (["1", "1000000", None], [False] * 3)


def test_many_large_rows_do_not_add_up():
    script = (
        "from tests.sql.test_failing_rows import evaluate\n"
        "assert evaluate('BYTE_LENGTH(REPEAT(\"a\", x))', [10**6] * 800)[0] == ['1000000'] * 800\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    if sys.platform != "linux":
        pytest.skip("This reads the peak of memory from /proc.")
    kilobytes = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert int(kilobytes) < 500_000


def test_an_event_with_a_bad_zone_is_rejected_alone():
    spec = "columns: {sent: TIMESTAMP, tz: STRING, day: {type: DATE, expr: 'DATE(sent, tz)'}}\ntime: day"
    bad, good = outcomes(spec, [{"sent": "2024-01-01T23:30:00Z", "tz": tz} for tz in ("Europe/Pariss", "Europe/Paris")])
    assert (bad, good["day"]) == ("day: its expr fails on this row", "2024-01-02")
