"""What `check` says of a spec's SQL, and what an upgrade makes of it."""

import pytest

from headrace import Pipeline
from headrace.errors import QueryError
from headrace.plan import identity
from headrace.plan.plan import Plan, deciding_keys
from headrace.spec import parse_spec

COLUMNS = "id: STRING, n: INT64, fare: FLOAT64, price: NUMERIC, sent: TIMESTAMP"
GCP = "gcp: {project: shop-project, region: europe-west1, bucket: shop-data}"


def spec_text(columns="", rest=""):
    return f"name: trips\nkey: id\ntime: sent\ncolumns: {{{COLUMNS}, {columns}}}\n{rest}"


@pytest.mark.parametrize(
    ("rest", "note"),
    [
        (f"views: {{v: SELECT NET.REG_DOMAIN(id) AS x FROM trips}}\n{GCP}", "NET.REG_DOMAIN is not supported"),
        ("reports: {r: 'SELECT SUM(n) AS x FROM trips, other.t WHERE event_date = @run_date AND y > 1'}", "is skipped"),
        ("views: {v: SELECT * FROM trips, w: SELECT SUM(n) AS x FROM v}", None),
    ],
)
def test_check_warns(tmp_path, rest, note):
    (tmp_path / "pipeline.yaml").write_text(spec_text(rest=rest))
    notes = Pipeline(tmp_path / "pipeline.yaml").check().notes
    assert [note in each for each in notes] == [True] * bool(note), notes


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("where: n = '2'", "where: BigQuery would refuse INT64 = STRING"),
        ("rules: {even: n % 2 = 0}", "rules.even: BigQuery would refuse `%`"),
        ("where: DATE(sent, 'PST') > '2020-01-01'", "BigQuery would refuse DATE.TIMESTAMP, STRING. with 'PST'"),
        (f"where: PARSE_NUMERIC(id) > 0\n{GCP}", "where: PARSE_NUMERIC is not supported"),
        ("reports: {r: SELECT PARSE_NUMERIC(id) AS n FROM trips}", "reports.r: PARSE_NUMERIC is not supported"),
        ("checks: {sql: {two: SELECT id FROM trips WHERE n = '2'}}", "checks.sql.two: BigQuery would refuse INT64 ="),
        ("views: {v: SELECT * FROM trips, w: SELECT id FROM v WHERE n = '2'}", "views.w: BigQuery would refuse INT64"),
    ],
)
def test_check_refuses(tmp_path, rest, message):
    (tmp_path / "pipeline.yaml").write_text(spec_text(rest=rest))
    with pytest.raises(QueryError, match=message):
        Pipeline(tmp_path / "pipeline.yaml").check()


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        (spec_text(rest="rules: {a: fare > 0, b: sent > '2020-01-01', c: \"id LIKE 'a%' AND n IN (1, 2)\"}"), None),
        (
            spec_text("worth: {type: NUMERIC, expr: n * price}, day: {type: DATE, expr: \"DATE(sent, 'Asia/Tokyo')\"}"),
            None,
        ),
        (
            spec_text(
                rest="reports: {r: 'SELECT COUNT(*) AS n, SUM(fare) AS f FROM trips WHERE event_date = @run_date'}"
            ),
            None,
        ),
        (spec_text("whole: {type: INT64, expr: CAST(fare AS INT64)}"), "pending"),
        (spec_text("shown: {type: STRING, expr: price}"), "pending"),
        (spec_text(rest="where: TRIM(id) != ''"), "pending"),
        (spec_text(rest="reports: {r: SELECT CAST(price AS STRING) AS p FROM trips}"), "pending locally"),
        (spec_text("tidy: {type: STRING, expr: TRIM(id)}").replace("key: id", "key: tidy"), "all"),
        (spec_text("t: {type: TIMESTAMP, expr: TIMESTAMP(id)}").replace("time: sent", "time: t"), "all"),
    ],
)
def test_what_an_upgrade_needs(text, needs):
    spec = parse_spec(text)
    current = identity.identity_of(spec)
    released = {key: current[key] for key in ("key", "time", "timezone", "readers", "nulls")}
    before = identity.short_hash(["e", deciding_keys(spec), {}])
    local, cloud = (Plan(spec, {}, {}).former_fingerprint("e", local) != before for local in (True, False))
    pending = "pending" if cloud else "pending locally" if local else None
    assert ("all" if list(identity.changes(released, spec)) else pending) == needs
    assert list(identity.changes(current, spec)) == []
