"""The local warehouse runs only GoogleSQL, and no statement changes the meaning of another."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.errors import QueryError
from headrace.infra.local.database import Database

REFUSED = """
CREATE FUNCTION lower(x STRING) AS ('no')
CREATE OR REPLACE TEMP FUNCTION lower(x STRING) AS ('no')
CREATE MACRO lower(x) AS 'no'
CREATE TABLE FUNCTION f(x INT64) AS SELECT x
CREATE TYPE mood AS ENUM ('a')
CREATE SEQUENCE s
CREATE INDEX i ON t (n)
CREATE TEMP TABLE t AS SELECT 2 AS n
CREATE SCHEMA warehouse
CREATE TABLE temp.t AS SELECT 2 AS n
CREATE TABLE u (n INT64 CHECK (n > 0))
CREATE TABLE u (n INT64 PRIMARY KEY)
CREATE TABLE u (n VARCHAR)
CREATE TABLE u (n BIGNUMERIC)
CREATE TABLE u (s STRING DEFAULT version())
CREATE VIEW v AS SELECT * FROM duckdb_settings()
SET TimeZone = 'Asia/Tokyo'
PRAGMA version
CALL enable_logging()
ATTACH ':memory:' AS other
CHECKPOINT
DESCRIBE t
COPY t TO '{folder}/out.csv'
SELECT * FROM enable_logging()
SELECT * FROM query('SELECT 1')
SELECT * FROM read_parquet('{folder}/rows.parquet')
SELECT * FROM '{folder}/rows.parquet'
SELECT * FROM `{folder}/rows.parquet`
SELECT * FROM main.duckdb_tables
SELECT * FROM t, UNNEST([current_setting('threads')])
SELECT * FROM t LIMIT CAST(current_setting('threads') AS INT64)
SELECT SUM(n) OVER (ORDER BY n ROWS len('a') PRECEDING) FROM t
SELECT * FROM t ORDER BY hash(n)
SELECT * FROM t GROUP BY ROLLUP (hash(n))
SELECT CAST(n AS NUMERIC(5)) FROM t
SELECT PERCENTILE_CONT(n, 0.5) FROM t
UPDATE t SET n = 2
UPDATE t SET n = '2' WHERE TRUE
UPDATE t SET n = len('ab') WHERE TRUE
UPDATE t SET n = 2 WHERE n
DELETE FROM t
DELETE FROM t WHERE TRUE RETURNING n
WITH x AS (SELECT 1) DELETE FROM t WHERE TRUE
WITH x AS (DELETE FROM t WHERE TRUE) SELECT 1
INSERT INTO t VALUES (1.5)
INSERT INTO t SELECT '2'
INSERT OR REPLACE INTO t VALUES (2)
INSERT INTO t BY NAME SELECT 2 AS n
ALTER TABLE t ALTER COLUMN n SET DEFAULT version()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="module")
def database(folder):
    pq.write_table(pa.table({"n": [1]}), folder / "rows.parquet")
    database = Database(folder)
    database.query("CREATE TABLE t AS SELECT 1 AS n")
    yield database
    database.close()


@pytest.mark.parametrize("statement", REFUSED.strip().splitlines())
def test_a_statement_is_refused_and_changes_nothing(database, folder, statement):
    with pytest.raises(QueryError):
        database.query(statement.format(folder=folder))
    assert database.query("SELECT n, LOWER('A') AS a FROM t").to_pylist() == [{"n": 1, "a": "a"}]


def test_a_users_table_in_another_dataset_has_googlesqls_types(database):
    for statement in (
        "CREATE SCHEMA shop",
        "CREATE TABLE shop.t (n INT NOT NULL, p NUMERIC DEFAULT 0.1234 OPTIONS (description = 'x')) CLUSTER BY n",
        "INSERT shop.t VALUES (3000000000, DEFAULT)",
        "ALTER TABLE shop.t ADD COLUMN d DATE",
        "UPDATE shop.t SET d = '2024-01-31' WHERE d IS NULL",
        "MERGE shop.t a USING t b ON a.n = b.n WHEN NOT MATCHED THEN INSERT (n, p) VALUES (n, 1)",
        "ALTER TABLE shop.t RENAME COLUMN d TO day",
    ):
        database.query(statement)
    rows = database.query("SELECT FORMAT('%t', (n, p, day + 1)) AS v FROM shop.t ORDER BY n")
    assert rows["v"].to_pylist() == ["(1, 1, NULL)", "(3000000000, 0.1234, 2024-02-01)"]
    database.query("DROP SCHEMA shop CASCADE")
