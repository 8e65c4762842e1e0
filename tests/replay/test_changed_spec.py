import pytest

from headrace.services import clients
from headrace.tables.startup import prepare
from tests.replay.helpers import SPEC, WAREHOUSE, archive_objects, contents, ids, killed, sales, streamed, summary
from tests.support.decoding import archive, messages_of

pytestmark = pytest.mark.long

IN_AUCKLAND = SPEC + "timezone: Pacific/Auckland\n"


def test_a_fallback_name_for_the_time_refiles_only_what_was_undated(project):
    p = project(SPEC)
    renamed = [{"id": "new", "at": "2024-03-01T11:00:00Z", "amount": 1}]
    streamed(p, sales(1, 2) + renamed)
    assert [run[2:] for run in summary(p.call("replay", "--pending"))] == [(2, 2, 0, 0, 0), (1, 0, 0, 1, 0)]
    before = archive_objects(p)
    p.write_spec(SPEC.replace("sold_at: TIMESTAMP", "sold_at: {type: TIMESTAMP, from: [sold_at, at]}"))
    assert p.call("replay", "--date", "2024-03-01", "--dry-run").value[0]["added"] == 1
    assert archive_objects(p) == before
    assert [run[2:] for run in summary(p.call("replay", "--pending"))] == [(3, 3, 0, 0, 0), (0, 0, 0, 0, 0)]
    assert ids(p, "sales_daily") == ["new", "s0", "s1"]
    assert before[0] in archive_objects(p)
    assert p.call("replay", "--pending").value == []


def test_a_changed_lookup_makes_days_pending(project):
    p = project(SPEC)
    archive(p, sales(1, 1))
    p.query("CREATE TABLE staff AS SELECT 's0' AS sale, 3 AS grade")
    p.write_spec(SPEC + "lookups: {staff: {table: staff, match: {id: sale}, take: {grade: grade}}}")
    p.call("replay", "--pending")
    assert p.call("replay", "--pending").value == []
    p.query("UPDATE staff SET grade = 4 WHERE TRUE")
    p.call("replay", "--pending")
    assert p.query("SELECT id, grade FROM sales") == [{"id": "s0", "grade": 4}]


@pytest.fixture
def before_the_change(project):
    """One loaded event, one that a later load replaced, and a streamed one that is a day later in Auckland."""
    p = project(SPEC)
    p.call("load", p.write("old.jsonl", sales(1, 1, start=9)))
    p.call("load", p.write("new.jsonl", sales(1, 1)), "--replace")
    streamed(p, sales(1, 1, start=1, sold_at="2024-03-01T20:00:00Z"))
    return p


def assert_in_auckland(p):
    expected = [{"id": "s0", "event_date": "2024-03-01"}, {"id": "s1", "event_date": "2024-03-02"}]
    assert p.query("SELECT id, event_date FROM sales ORDER BY id") == expected
    assert p.query("SELECT n FROM totals") == [{"n": 1}, {"n": 1}]
    assert p.call("replay", "--pending").value == []
    assert not [name for name in clients.warehouse(p.target).tables() if "__e" in name]


def test_a_changed_identity_is_refused_until_all_is_rebuilt(before_the_change):
    p = before_the_change
    old_job, before = prepare(p.spec, p.target), (contents(p), archive_objects(p))
    p.write_spec(IN_AUCKLAND)
    assert "replay --all" in p.run("up", status=2).stderr
    for command in (["replay", "--pending"], ["load", "new.jsonl"], ["audit", "--date", "2024-03-01"]):
        assert "timezone was UTC" in p.call(*command, status=2).stderr
    assert [(run["status"], run["added"]) for run in p.call("replay", "--all", "--dry-run").value] == [
        ("planned", 0),
        ("planned", 1),
    ]
    assert (contents(p), archive_objects(p)) == before

    p.call("replay", "--all")
    assert_in_auckland(p)
    assert old_job.superseded()

    straggler = messages_of(sales(1, 1, start=2, sold_at="2024-03-01T21:00:00Z"), first_id=50)
    old_job.archive.write(straggler, (placed := old_job.decoder.place(straggler)).days, placed.dated)
    assert summary(p.call("replay", "--pending")) == [("2024-03-02", "published", 2, 2, 0, 0, 0)]
    p.call("load", "old.jsonl", "--replace")
    assert ids(p) == ["s1", "s2", "s9"]


def test_a_changed_type_and_key(before_the_change):
    p = before_the_change
    p.write_spec(SPEC.replace("amount: NUMERIC", "amount: INT64"))
    assert "columns.amount was NUMERIC, and is now INT64" in p.call("replay", "--pending", status=2).stderr
    p.write_spec(SPEC.replace("amount: NUMERIC", "amount: INT64").replace("key: [id]", "key: [amount]\nkeep: first"))
    assert summary(p.call("replay", "--all")) == [("2024-03-01", "published", 2, 1, 1, 0, 0)]
    assert p.query("SELECT amount, total FROM sales, totals") == [{"amount": 1, "total": 1}]


@pytest.mark.parametrize(
    "wrong",
    [
        IN_AUCKLAND + "checks: {sql: {never: SELECT 1 AS x}}",
        SPEC.replace("TIMESTAMP", "{type: TIMESTAMP, format: epoch_s}"),
    ],
)
def test_a_held_day_keeps_the_old_tables_in_use(before_the_change, wrong):
    p = before_the_change
    before = contents(p), archive_objects(p)
    p.write_spec(wrong)
    assert "published" not in [run["status"] for run in p.call("replay", "--all", status=3).value]
    assert (contents(p), archive_objects(p)) == before
    p.write_spec(SPEC)
    p.call("replay", "--pending")
    assert ids(p, "sales_daily") == ["s0", "s1"]


@pytest.mark.parametrize(("method", "nth"), [("transact", 1), ("copy", 2), ("ensure_view", 2)])
def test_a_killed_switch_shows_readers_every_event_and_is_finished_by_running_it_again(before_the_change, method, nth):
    p = before_the_change
    p.write_spec(IN_AUCKLAND)
    killed(p, WAREHOUSE, method, nth, "before", "replay", "--all")
    assert ids(p) == ["s0", "s1"]
    p.call("replay", "--all")
    assert_in_auckland(p)
