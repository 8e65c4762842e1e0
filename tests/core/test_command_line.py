import json
import re
import stat
from dataclasses import replace

import pytest

from headrace.errors import ServiceError
from headrace.services.endpoints import Endpoints
from headrace.services.warehouse.local import LocalWarehouse

SPEC = "name: trips\ncolumns: {id: STRING}\n"


def test_help_imports_neither_beam_nor_googles_clients(project):
    result = project(SPEC, up=False).run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +([\w.]+)$", result.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"apache_beam", "google.cloud", "grpc", "pyarrow", "duckdb"}
    assert all(command in result.stdout for command in ("publish", "consume", "replay", "dead-letters"))


def test_up_query_down_and_up_again(project):
    p = project(SPEC, up=False)
    assert "headrace up" in p.run("query", "SELECT 1", status=1).stderr
    p.run("up")
    exports = p.run("env").stdout
    p.run("query", "CREATE TABLE notes AS SELECT '[red]\\x1b[2J' AS note, NUMERIC '1.50' AS n")
    assert "[red]\\x1b[2J" in p.run("query", "SELECT note FROM notes").stdout
    p.run("down")
    assert "headrace up" in p.run("replay", "--pending", status=1).stderr
    p.run("up")
    assert p.run("env").stdout == exports
    assert p.json("query", "SELECT n, n FROM notes") == [{"n": "1.5", "n_1": "1.5"}]
    assert "nowhere" in p.run("query", "SELECT * FROM nowhere", status=2).stderr


def test_sql_needs_the_secret_that_only_the_owner_can_read(project):
    p = project(SPEC)
    assert stat.S_IMODE((p.home / "services.json").stat().st_mode) == 0o600
    replace(Endpoints.read(p.home), secret="guess").write(p.home)
    with pytest.raises(ServiceError, match="did not answer"):
        LocalWarehouse(p.home, 0).query("SELECT 1")


def test_errors_can_be_logged_for_cloud_logging(project):
    result = project(SPEC, up=False).run("up", "--target", "gcp", status=2, env={"HEADRACE_LOG_FORMAT": "json"})
    entry = json.loads(result.stderr)
    assert entry["severity"] == "ERROR"
    assert "`gcp` section" in entry["message"]
