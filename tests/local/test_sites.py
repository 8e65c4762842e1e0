"""A site's folder may be copied or oddly named, and commands still reach its own services and no others."""

import os
import shutil
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.errors import ServiceError
from headrace.infra.local.database import Database
from headrace.infra.local.server import serving
from headrace.services import clients
from headrace.services.endpoints import Endpoints
from headrace.services.pubsub import PubSub
from headrace.services.warehouse.local import LocalWarehouse
from headrace.target import Target
from tests.pubsub.host import running
from tests.pubsub.traffic import batch
from tests.support.project import Project

SPEC = "name: orders\ncolumns: {id: STRING, day: DATE}\nkey: id\ntime: day\n"
TOPIC = "projects/p/topics/orders"


def target_of(home):
    return Target("orders", "p", "main", TOPIC, str(home / "archive"), home, patience_seconds=0)


def test_a_copy_of_a_running_site_is_not_running(tmp_path):
    with serving(tmp_path / "original"):
        copy = shutil.copytree(tmp_path / "original", tmp_path / "copy")
        with pytest.raises(ServiceError, match=r"not running in .*copy"):
            PubSub(target_of(copy)).ensure_topic(TOPIC)
        with pytest.raises(ServiceError, match=r"not running in .*copy"):
            LocalWarehouse(copy, 0).tables()


def test_a_site_keeps_its_ports_and_a_copy_does_not_take_them(tmp_path):
    def ports(home):
        with serving(home):
            return [(found := Endpoints.read(home)).grpc_port, found.sql_port]

    home = tmp_path / "site"
    first = ports(home)
    assert ports(shutil.copytree(home, tmp_path / "copy")) != first
    assert ports(home) == first
    assert ports(shutil.copytree(home.rename(tmp_path / "moved"), home)) != first


def test_a_connected_client_waits_for_its_own_site_when_another_takes_the_port(tmp_path):
    client = clients.pubsub(target_of(tmp_path / "ours"))
    with running(tmp_path / "ours") as address:
        client.ensure_topic(TOPIC)
    with running(tmp_path / "theirs", int(address.rpartition(":")[2])):
        clients.pubsub(target_of(tmp_path / "theirs")).ensure_topic(TOPIC)
        with pytest.raises(ServiceError, match="not running") as refused:
            client.publish(TOPIC, batch([b"ours"]))
    assert refused.value.transient


def test_a_day_streams_and_publishes_in_a_folder_of_any_name(tmp_path):
    with closing(p := Project(tmp_path / "orders [2024] *? 'a' \"b\" %20 k=v #1 {c,d} 東京", SPEC)):
        p.up()
        p.write("in [1]/*?.csv", "id,day\na,2024-03-01\n")
        p.publish([{"id": "b", "day": "2024-03-01"}])
        p.call("consume", "--until-idle")
        p.call("load", "in [1]")
        p.call("audit", "--date", "2024-03-01")
        assert p.query("SELECT id FROM orders_daily ORDER BY id") == [{"id": "a"}, {"id": "b"}]
    assert list(tmp_path.iterdir()) == [p.folder]


@pytest.mark.parametrize("name", ["a[bc]", "a*", "a?", "**", "?/x?y", "a]["])
def test_a_folders_name_is_not_a_pattern_that_matches_its_neighbours(tmp_path, name):
    for folder in name, "ab":
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(pa.table({"folder": [folder]}), tmp_path / folder / "rows.parquet")
    with closing(Database(tmp_path / name)) as database:
        database.stage("staged", pa.schema({"folder": pa.string()}), [str(tmp_path / name / "rows.parquet")])
        assert database.query("SELECT * FROM staged").to_pylist() == [{"folder": name}]


@pytest.mark.parametrize(("before", "after"), [("why?", "how?"), ("why?", "plain"), ("plain", "why?")])
def test_commits_survive_a_crash_and_a_new_name_with_or_without_a_question_mark(tmp_path, before, after):
    (home := tmp_path / before / "site").mkdir(parents=True)
    with closing(Database(home)) as database:
        database.save("notes", "SELECT 'kept' AS note")
        crashed = shutil.copytree(home, tmp_path / after / "site")
    with closing(Database(crashed)) as database:
        assert database.query("SELECT * FROM notes").to_pylist() == [{"note": "kept"}]


@pytest.mark.parametrize("name", ["back\\slash", os.fsdecode(b"latin \xe9")])
def test_a_name_that_the_warehouse_cannot_take_is_refused_with_a_way_out(tmp_path, name):
    with pytest.raises(ServiceError, match="HEADRACE_HOME"):
        Database(tmp_path / name)


def test_the_services_outlive_queries_that_need_a_second_database(project):
    """The type of a function that sqlglot translates is found in a scratch database, on one of the server's threads."""
    p = project(SPEC)
    for _ in range(3):
        assert p.query("SELECT APPROX_QUANTILES(x, 2) AS q FROM UNNEST([1, 2, 3]) AS x") == [{"q": [1, 2, 3]}]
    assert p.query("SELECT COUNT(*) AS n FROM orders") == [{"n": 0}]
