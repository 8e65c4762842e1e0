"""The local warehouse's limits on memory, scaled down. tests/memory has the same at full size."""

from contextlib import closing

import pyarrow as pa
import pytest

from headrace.errors import ServiceError
from headrace.infra.local import memory
from headrace.infra.local.database import Database
from headrace.services.warehouse import Table

ROWS = pa.table({"id": range(10), "text": [str(number) * 3_000_000 for number in range(10)]})
RANKED = "SELECT * FROM wide WHERE TRUE QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY text) = 1"
LIMIT = "SELECT current_setting('memory_limit') AS setting"


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "USUAL_MEGABYTES", 20)
    monkeypatch.setattr(memory, "HIGHER_MEGABYTES", (25, 300))
    monkeypatch.setattr(memory, "CHECKPOINT_BYTES", 1_000_000)
    with closing(Database(tmp_path)) as database:
        for name in "wide", "copy":
            database.ensure_table(Table(name, ROWS.schema))
        database.append("wide", ROWS)
        yield database


def test_rows_too_large_for_the_usual_limit_are_written_once_and_the_limit_comes_back(database):
    usual = database._connection.sql(LIMIT).fetchall()
    database.transact(["INSERT INTO copy VALUES (-1, '')", f"INSERT INTO copy {RANKED}"], {}, "TRUE")
    assert database.query("SELECT * FROM copy ORDER BY id").to_pylist() == [{"id": -1, "text": ""}, *ROWS.to_pylist()]
    assert database._connection.sql(LIMIT).fetchall() == usual == [("19.0 MiB",)]


def test_checkpoints_empty_the_log_though_the_rows_are_too_large_for_the_usual_limit(database, tmp_path):
    database.append("wide", ROWS)
    assert sum(log.stat().st_size for log in tmp_path.glob("*.wal")) < 1_000
    assert database.query("SELECT COUNT(*) AS n FROM wide").to_pylist() == [{"n": 20}]


def test_running_out_of_memory_is_named_and_harms_nothing(database):
    with pytest.raises(ServiceError, match=r"ran out of memory.*300 MB") as failure:
        database.query("SELECT STRING_AGG(a.text || b.text) AS everything FROM wide AS a CROSS JOIN wide AS b")
    assert "disk" not in str(failure.value)
    assert database.query("SELECT COUNT(*) AS n FROM wide").to_pylist() == [{"n": 10}]
