"""What the local warehouse and BigQuery must both do.

To run it on a real project too, at a few cents' cost, set HEADRACE_TEST_PROJECT and HEADRACE_TEST_BUCKET, and
HEADRACE_TEST_LOCATION if that is not US. Each test makes a dataset and a folder of its own, and removes them.
"""

import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.errors import Conflict, QueryError
from headrace.infra.local.server import serving
from headrace.schema import field, sql_type, unmarked
from headrace.services import clients
from headrace.services.warehouse import Table
from headrace.services.warehouse.bigquery_jobs import bigquery_client
from headrace.spec import Column
from headrace.target import Target

DAY = date(2024, 1, 15)
MOMENT = datetime(2024, 1, 15, 23, 59, 59, 999999, UTC)


def schema_of(**columns):
    return pa.schema([field(name, Column.model_validate(column)) for name, column in columns.items()])


def types_of(schema):
    return {column.name: sql_type(column) for column in schema}


EVERY_TYPE = schema_of(
    text="STRING",
    whole="INT64",
    real="FLOAT64",
    exact="NUMERIC",
    flag="BOOL",
    moment="TIMESTAMP",
    clock="DATETIME",
    day="DATE",
    hour="TIME",
    raw="BYTES",
    doc="JSON",
    tags={"type": "STRING", "repeated": True},
    lines={"type": "RECORD", "repeated": True, "fields": {"price": "NUMERIC", "note": "JSON"}},
    place={"type": "RECORD", "fields": {"city": "STRING", "codes": {"type": "INT64", "repeated": True}}},
)
FULL = {
    "text": "naïve 'quote'",
    "whole": 2**63 - 1,
    "real": 0.1,
    "exact": Decimal("99999999999999999999999999999.999999999"),
    "flag": False,
    "moment": MOMENT,
    "clock": datetime(1, 1, 1),
    "day": date(9999, 12, 31),
    "hour": datetime.max.time(),
    "raw": b"\x00\xff",
    "doc": '{"big":9007199254740993}',
    "tags": ["a", ""],
    "lines": [{"price": Decimal("19.99"), "note": '"x"'}],
    "place": {"city": "Oslo", "codes": [1, 2]},
}
BLANK = dict.fromkeys(FULL) | {"tags": [], "lines": []}
DAYS = schema_of(day="DATE", run="STRING")


@pytest.fixture
def real_project():
    if not (project := os.environ.get("HEADRACE_TEST_PROJECT")):
        pytest.skip("set HEADRACE_TEST_PROJECT and HEADRACE_TEST_BUCKET to run this on BigQuery itself")
    name, location = f"headrace_test_{uuid.uuid4().hex}", os.environ.get("HEADRACE_TEST_LOCATION", "US")
    target = Target(name, project, name, "", f"gs://{os.environ['HEADRACE_TEST_BUCKET']}/{name}", location=location)
    client = bigquery_client(project, location)
    client.create_dataset(name)
    yield target
    client.delete_dataset(name, delete_contents=True)
    for stored in clients.store(target).objects("staging"):
        clients.store(target).delete(stored)


@pytest.fixture
def local(tmp_path):
    with serving(tmp_path):
        yield Target("orders", "local", "main", "", str(tmp_path / "archive"), tmp_path)


@pytest.fixture(params=["local", "loopback_target", "real_project"])
def target(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def warehouse(target):
    return clients.warehouse(target)


@pytest.fixture
def days(warehouse):
    warehouse.ensure_table(Table("days", DAYS, "day", ("run",)))
    warehouse.query("INSERT INTO days (day, run) VALUES (@day, 'first')", {"day": DAY})
    return lambda: warehouse.query("SELECT run FROM days ORDER BY run")["run"].to_pylist()


def parquet(target, name, rows, schema):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, schema), sink)
    clients.store(target).create(f"staging/{name}.parquet", sink.getvalue().to_pybytes())
    return clients.store(target).uri(f"staging/{name}.parquet")


def test_a_table_and_its_empty_result_have_the_declared_types(warehouse):
    assert warehouse.schema("events") is None
    for _ in range(2):
        warehouse.ensure_table(Table("events", EVERY_TYPE, "moment", ("day",)))
    empty = warehouse.query("SELECT * FROM events")
    assert len(empty) == 0
    assert types_of(warehouse.schema("events")) == types_of(empty.schema) == types_of(EVERY_TYPE)


def test_every_type_comes_back_exactly_from_staged_files(target, warehouse):
    as_text = pa.schema(map(unmarked, EVERY_TYPE))
    uris = [parquet(target, name, rows, as_text) for name, rows in enumerate([[FULL], [], [BLANK]])]
    warehouse.stage("staged", as_text, uris)
    result = warehouse.query("SELECT * FROM staged ORDER BY text NULLS LAST")
    assert result.to_pylist() == [FULL, BLANK]
    assert types_of(result.schema) == types_of(as_text)
    parsed = warehouse.query("SELECT PARSE_JSON(doc) AS doc FROM staged WHERE doc IS NOT NULL")
    assert types_of(parsed.schema) == {"doc": "JSON"}
    assert json.loads(parsed["doc"][0].as_py()) == {"big": 2**53 + 1}


def test_a_stream_gives_the_same_rows_and_types_in_pieces(warehouse):
    sql = "SELECT n, [n] AS list, TO_JSON(n) AS doc FROM UNNEST(GENERATE_ARRAY(1, @most)) AS n ORDER BY n"
    for most in (0, 2_500):
        pieces = list(warehouse.stream(sql, {"most": most}))
        assert pa.concat_tables(pieces)["n"].to_pylist() == list(range(1, most + 1))
        assert all(types_of(piece.schema) == {"n": "INT64", "list": "ARRAY<INT64>", "doc": "JSON"} for piece in pieces)


@pytest.mark.parametrize("row", [1, 400_000])
def test_a_stream_raises_the_error_of_any_row(warehouse, row):
    sql = f"SELECT IF(n = {row}, ERROR('not this one'), n) AS n FROM UNNEST(GENERATE_ARRAY(1, 400000)) AS n"
    with pytest.raises(QueryError, match="not this one"):
        list(warehouse.stream(sql))


def test_staging_again_replaces_and_no_files_make_an_empty_table(target, warehouse):
    warehouse.stage("staged", DAYS, [parquet(target, "one", [{"day": DAY, "run": "a"}], DAYS)])
    warehouse.stage("staged", DAYS, [])
    assert warehouse.query("SELECT * FROM staged") == DAYS.empty_table()
    for _ in range(2):
        warehouse.drop("staged")
    assert warehouse.tables() == []


def test_columns_are_added_and_none_is_removed(warehouse, days):
    warehouse.ensure_table(Table("days", schema_of(DAY="DATE", tags={"type": "STRING", "repeated": True}), "day"))
    assert warehouse.query("SELECT * FROM days").to_pylist() == [{"day": DAY, "run": "first", "tags": []}]


def test_a_record_gains_fields_at_any_depth(warehouse):
    def table(**more):
        lines = {"type": "RECORD", "repeated": True, "fields": {"sku": "STRING", **more}}
        return Table("orders", schema_of(basket={"type": "RECORD", "fields": {"lines": lines, **more}}))

    warehouse.ensure_table(table())
    warehouse.query("INSERT INTO orders (basket) SELECT STRUCT([STRUCT('a' AS sku)] AS lines)")
    for each in table(n="INT64"), table():
        warehouse.ensure_table(each)
    assert warehouse.query("SELECT * FROM orders").to_pylist() == [
        {"basket": {"lines": [{"sku": "a", "n": None}], "n": None}}
    ]


def test_parameters_keep_their_types(warehouse):
    values = {"text": "'; DROP TABLE days", "whole": 2**53 + 1, "flag": True, "day": DAY, "moment": MOMENT}
    result = warehouse.query(f"SELECT {', '.join(f'@{name} AS {name}' for name in values)}", values)
    assert result.to_pylist() == [values]
    assert types_of(result.schema) == {name: types_of(EVERY_TYPE)[name] for name in values}


def test_a_long_result_is_whole_and_in_order(warehouse):
    result = warehouse.query("SELECT n FROM UNNEST(GENERATE_ARRAY(1, 2500)) AS n ORDER BY n DESC")
    assert result["n"].to_pylist() == list(range(2500, 0, -1))


@pytest.mark.parametrize("sql", ["SELEC 1", "SELECT * FROM nowhere", "SELECT 1 / 0"])
def test_sql_that_cannot_run_is_a_query_error(warehouse, sql):
    with pytest.raises(QueryError):
        warehouse.query(sql)


def test_a_view_is_replaced(warehouse, days):
    warehouse.ensure_view("latest", f"SELECT day FROM {warehouse.ref('days')}")
    warehouse.ensure_view("latest", f"SELECT run FROM {warehouse.ref('days')}")
    assert warehouse.query("SELECT * FROM latest").to_pylist() == [{"run": "first"}]
    assert sorted(warehouse.tables()) == ["days", "latest"]


def test_save_and_copy_replace_rows_and_columns(warehouse, days):
    warehouse.save("kept", "SELECT 1 AS old")
    warehouse.save("kept", "SELECT run FROM days WHERE day = @day", {"day": DAY})
    assert warehouse.query("SELECT * FROM kept").to_pylist() == [{"run": "first"}]
    warehouse.ensure_table(Table("next", schema_of(day="DATE", run="INT64"), "day", ("run",)))
    warehouse.query("INSERT INTO next (day, run) VALUES (@day, 2)", {"day": DAY})
    warehouse.copy("next", "days")
    assert days() == [2]


def swap(warehouse, run, *more):
    warehouse.transact(
        ["DELETE FROM days WHERE day = @day -- the old run", "INSERT INTO days (day, run) VALUES (@day, @run)", *more],
        {"day": DAY, "run": run},
        "EXISTS (SELECT 1 FROM days WHERE run = 'first')",
    )


def test_a_transaction_commits_only_while_its_guard_holds(warehouse, days):
    swap(warehouse, "second")
    with pytest.raises(Conflict):
        swap(warehouse, "third")
    with pytest.raises(Conflict):
        warehouse.transact(["DELETE FROM days WHERE TRUE"], {}, "CAST(NULL AS BOOL)")
    assert days() == ["second"]


def test_a_transaction_that_fails_changes_nothing(warehouse, days):
    with pytest.raises(QueryError):
        swap(warehouse, "second", "INSERT INTO days (run) SELECT CAST(CAST(run AS INT64) AS STRING) FROM days")
    assert days() == ["first"]


def test_the_first_row_in_order_is_found_after_a_large_day_is_replaced(warehouse):
    warehouse.save("numbers", "SELECT n FROM UNNEST(GENERATE_ARRAY(10, 130000)) AS n")
    warehouse.query("DELETE FROM numbers WHERE TRUE")
    warehouse.query("INSERT INTO numbers (n) VALUES (300), (200)")
    assert warehouse.query("SELECT n FROM numbers ORDER BY n LIMIT 1").to_pylist() == [{"n": 200}]


def test_one_of_two_racing_transactions_commits(warehouse, days):
    with ThreadPoolExecutor(2) as pool:
        attempts = {run: pool.submit(swap, warehouse, run) for run in ("left", "right")}
    assert sorted(type(attempt.exception()).__name__ for attempt in attempts.values()) == ["Conflict", "NoneType"]
    assert days() == [run for run, attempt in attempts.items() if not attempt.exception()]


def test_a_parameter_may_be_any_plain_value_or_a_list(warehouse):
    given = {
        "real": 0.1,
        "exact": Decimal("12345678901234567890.123456789"),
        "raw": b"\x00\xff'",
        "clock": time(23, 59, 59, 5),
        "wall": datetime(2024, 1, 15, 1, 2, 3),
        "text": "it's \\ '@real'\n",
        "lowest": -(2**63),
        "days": [DAY, date(2024, 2, 29)],
        "nothing": None,
    }
    columns = ", ".join(f"@{name} AS `{name}`" for name in given)
    assert warehouse.query(f"SELECT {columns} -- @other", given).to_pylist() == [given]
    found = warehouse.query("SELECT 'a' IN UNNEST(@none) AS a, IF(TRUE, @null, 'b') AS b", {"none": [], "null": None})
    assert found.to_pylist() == [{"a": False, "b": None}]
    for unfit in ([1, "a"], 2**63, Decimal("1e-10"), {1}):
        with pytest.raises(QueryError, match="parameter"):
            warehouse.query("SELECT @x AS x", {"x": unfit})
