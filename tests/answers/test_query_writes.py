"""`query` changes users' own tables, and no table of a pipeline's."""

import pytest

from headrace.errors import UsageError
from tests.answers.conftest import COLUMNS, event

pytestmark = pytest.mark.long

REPORT = "reports: {total: SELECT SUM(n) AS n FROM orders WHERE event_date = @run_date}\n"
VIEW = "views: {large: SELECT * FROM orders WHERE n > 1}\n"
PROTECTED = """
UPDATE orders_daily SET n = 9 WHERE TRUE
/* SELECT */ update `ORDERS_Daily` o set n = 9 where true;
DELETE orders_daily WHERE TRUE
DELETE FROM {dataset}.orders_runs WHERE TRUE
DELETE FROM `{project}.{dataset}.total` WHERE TRUE
DELETE FROM {project}.{dataset}.orders_live WHERE TRUE
DELETE FROM headrace__owners WHERE TRUE
INSERT orders_daily (id) SELECT id FROM mine
MERGE orders_daily d USING mine m ON d.id = m.id WHEN MATCHED THEN DELETE
TRUNCATE TABLE total
DROP TABLE IF EXISTS orders__duplicates
DROP TABLE mine, orders_daily
DROP TABLE `orders_daily$20240101`
DROP VIEW large
DROP SCHEMA {dataset} CASCADE
ALTER TABLE orders_daily DROP COLUMN n
ALTER TABLE orders_daily RENAME TO other
ALTER TABLE mine RENAME TO orders__held_20240101
CREATE OR REPLACE VIEW orders AS SELECT 1 AS n
CREATE OR REPLACE TABLE total AS SELECT 1 AS n
CREATE OR REPLACE TABLE orders_lock CLONE mine
"""
OTHER_SPELLINGS = r"""
SELECT 1; DELETE FROM orders_daily WHERE TRUE
BEGIN DELETE FROM orders_daily WHERE TRUE; END
EXECUTE IMMEDIATE 'DROP TABLE orders_daily'
DROP TABLE `orders\x5fdaily`
LOAD DATA OVERWRITE orders_daily FROM FILES (format = 'CSV', uris = ['gs://b/x'])
WITH x AS (SELECT 1) DELETE FROM orders_daily WHERE TRUE
"""


def test_only_users_own_tables_and_earlier_reports_can_be_changed(shop):
    made = shop(COLUMNS + REPORT + VIEW)
    made.load(event("a", 1, 2))
    query, target = made.pipeline.query, made.pipeline.target
    query("CREATE TABLE mine AS SELECT id, n FROM orders_daily")
    before = made.names()
    for statement in PROTECTED.format(project=target.project, dataset=target.dataset).strip().splitlines():
        with pytest.raises(UsageError, match="belongs to a pipeline"):
            query(statement)
    for statement in OTHER_SPELLINGS.strip().splitlines():
        with pytest.raises(UsageError):
            query(statement)
    assert made.names() == before
    assert made.rows("SELECT large.n, total.n AS t, d.n AS d FROM large, total, orders_daily d") == [(2, 2, 2)]

    query("MERGE mine m USING orders_daily d ON d.id = m.id WHEN MATCHED THEN UPDATE SET n = m.n + d.n")
    query("UPDATE mine SET n = mine.n + total.n FROM total WHERE TRUE")
    assert made.rows("SELECT id, n FROM mine") == [("a", 6)]
    made.change(COLUMNS + VIEW)
    query("DROP TABLE total")
    query("DROP TABLE mine")
    assert before - made.names() == {"total", "mine"}
