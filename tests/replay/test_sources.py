"""What counts for a day: corrected readings, held replacements, a switch of epoch and an archive that has shrunk.

Where a test takes a safeguard out, it shows that `audit` notices the wrong result by itself.
"""

import pytest

from headrace.replay.load.loader import Loader
from headrace.replay.new_epoch import switch
from tests.replay.helpers import SPEC, archive_objects, contents, ids, killed, sales, streamed

pytestmark = pytest.mark.long

DAY = "2024-03-01"
STRICT = SPEC + "checks: {max_rejected: 0.3}\n"
IN_AUCKLAND = "timezone: Pacific/Auckland\n"
UMLAUT = f"id,sold_at,amount\nMüller,{DAY},1\nplain,2024-03-02,1\nBäcker,2024-03-02,1\n"


def problems(p):
    return " ".join(p.call("audit", "--date", DAY, status=3).value["problems"])


def test_only_the_latest_reading_of_a_file_counts_on_each_of_its_days(project):
    p = project(SPEC)
    path = p.write("a.csv", UMLAUT)
    p.call("load", path, "--encoding", "latin-1")
    misread = ids(p)
    assert "Müller" not in misread
    assert "in place of the way it was read before" in p.call("load", path).stderr
    assert ids(p) == ["Bäcker", "Müller", "plain"]
    p.call("load", path, "--replace", "--date", DAY)
    before = contents(p), archive_objects(p)
    assert "loaded before" in p.call("load", path, "--delimiter", ",").stderr
    assert (contents(p), archive_objects(p)) == before
    assert ids(p) == ["Bäcker", "Müller", "plain"]
    p.call("audit", "--date", DAY)
    p.call("load", path, "--encoding", "latin-1")
    assert ids(p) == misread


def test_audit_sees_a_file_that_counts_in_two_readings(project, monkeypatch):
    p = project(SPEC)
    p.call("load", p.write("a.csv", UMLAUT), "--encoding", "latin-1")
    monkeypatch.setattr(Loader, "_correct_readings", lambda *_: {})
    p.call("load", "a.csv")
    assert "a.csv counts twice" in problems(p)


@pytest.fixture
def held_replacement(project):
    """Three rows are published, and a replacement of them is held since half of it is rejected."""
    p = project(STRICT)
    p.call("load", p.write("first.jsonl", sales(1, 3)))
    p.call("load", p.write("bad.jsonl", sales(1, 1, amount=5) + sales(1, 1, 1, amount=-1)), "--replace", status=3)
    p.write("other.jsonl", sales(1, 4, start=5))
    return p


def test_a_held_replacement_does_not_publish_along_with_another_file_and_can_be_withdrawn(held_replacement):
    p = held_replacement
    before = contents(p)
    for command in (["load", "other.jsonl", "--force"], ["replay", "--pending"]):
        [day] = p.call(*command, status=3).value
        assert day["failed_checks"] == ["rows_lost"]
        assert all(word in day["findings"]["rows_lost"] for word in ("first.jsonl", "--force", "--withdraw"))
    p.write_spec(STRICT + IN_AUCKLAND)
    assert p.call("replay", "--all", status=3).value[0]["failed_checks"] == ["rows_lost"]
    p.write_spec(STRICT)
    assert contents(p) == before
    p.call("replay", "--date", DAY, "--withdraw-replacement")
    assert ids(p, where="amount = 1") == ids(p) == ["s0", "s1", "s2", "s5", "s6", "s7", "s8"]
    p.call("audit", "--date", DAY)
    assert "No replacement" in p.call("replay", "--date", DAY, "--withdraw-replacement", status=2).stderr
    assert "load it with --replace" in p.call("load", "bad.jsonl").stderr


def test_a_held_replacement_does_not_publish_along_with_streamed_rows_until_it_is_accepted(held_replacement):
    p = held_replacement
    streamed(p, sales(1, 4, start=5))
    assert p.call("replay", "--pending", status=3).value[0]["failed_checks"] == ["rows_lost"]
    assert ids(p, "sales_daily") == ["s0", "s1", "s2"]
    p.call("replay", "--date", DAY, "--force")
    assert ids(p, "sales_daily") == ["s0", "s5", "s6", "s7", "s8"]
    p.call("audit", "--date", DAY)


def test_a_held_replacement_publishes_once_the_spec_is_mended(held_replacement):
    p = held_replacement
    p.write_spec(STRICT.replace("amount > 0", "amount != 0"))
    p.call("replay", "--pending")
    assert p.query("SELECT id, amount FROM sales ORDER BY id") == [
        {"id": "s0", "amount": "5"},
        {"id": "s1", "amount": "-1"},
    ]


def test_a_replacement_that_is_killed_before_it_is_complete_changes_nothing(project):
    p = project(SPEC)
    p.call("load", p.write("first.jsonl", sales(1, 3)))
    path = p.write("second.jsonl", sales(1, 1, start=7))
    killed(p, ("headrace.archive.loads", "Loads"), "finish", 1, "before", "load", path, "--replace")
    assert p.call("replay", "--pending").value == []
    p.call("load", path, "--replace", "--date", DAY)
    assert ids(p) == ["s7"]


def replace_during_the_build(p, monkeypatch):
    p.call("load", p.write("first.jsonl", sales(1, 3)))
    old_spec, build = p.write("old.yaml", SPEC), switch.build

    def build_and_replace(*arguments):
        monkeypatch.setattr(switch, "build", build)
        built = build(*arguments)
        p.call("load", p.write("second.jsonl", sales(1, 1, start=7)), "--replace", "--date", DAY, "--spec", old_spec)
        return built

    monkeypatch.setattr(switch, "build", build_and_replace)
    p.write_spec(SPEC + IN_AUCKLAND)
    p.call("replay", "--all")


def test_a_replacement_that_publishes_while_a_new_epoch_is_built_stands(project, monkeypatch):
    p = project(SPEC)
    replace_during_the_build(p, monkeypatch)
    assert ids(p) == ids(p, "sales_daily") == ["s7"]
    p.call("audit", "--date", DAY)


def test_a_dry_run_leaves_a_real_build_and_every_file_alone(project, monkeypatch):
    p = project(SPEC)
    p.call("load", p.write("first.jsonl", sales(1, 3)))
    build = switch.build

    def state():
        files = {path: path.read_bytes() for path in (p.home / "archive").rglob("*") if path.is_file()}
        return files, p.query("SELECT * FROM sales_runs ORDER BY run_id")

    def build_and_preview(*arguments):
        monkeypatch.undo()
        built = build(*arguments)
        before = state()
        p.call("replay", "--all", "--dry-run")
        assert state() == before
        return built

    monkeypatch.setattr(switch, "build", build_and_preview)
    p.write_spec(SPEC + IN_AUCKLAND)
    p.call("replay", "--all")
    assert ids(p) == ids(p, "sales_daily") == ["s0", "s1", "s2"]


@pytest.fixture(params=["loaded", "streamed"])
def shrunken(project, request):
    """Of a published day's four messages, the archive has lost three."""
    p = project(SPEC)
    if request.param == "loaded":
        p.call("load", p.write("first.jsonl", sales(1, 3)))
    else:
        streamed(p, sales(1, 3))
    lost = archive_objects(p)
    streamed(p, sales(1, 1, start=3), first_id=10)
    p.call("replay", "--pending")
    for path in lost:
        path.unlink()
    p.lost = lost
    p.write("late.jsonl", sales(1, 5, start=4))
    return p


def test_a_day_whose_archive_has_shrunk_is_held_however_much_has_been_added(shrunken):
    p = shrunken
    before = contents(p)
    [day] = p.call("load", "late.jsonl", "--force", status=3).value
    assert f"lost 1 object: {p.lost[0]}." in day["findings"]["archive_shrank"]
    assert "archive has" in problems(p)
    p.write_spec(SPEC + IN_AUCKLAND)
    assert p.call("replay", "--all", status=3).value[0]["failed_checks"] == ["archive_shrank"]
    p.write_spec(SPEC)
    assert contents(p) == before
    p.call("replay", "--date", DAY, "--force")
    assert ids(p, "sales_daily") == ["s3", "s4", "s5", "s6", "s7", "s8"]


def test_a_replacement_that_may_publish_does_not_carry_a_loss_through_a_switch(project):
    p = project(SPEC)
    streamed(p, sales(1, 2, start=20))
    lost = archive_objects(p)
    p.call("load", p.write("first.jsonl", sales(1, 3)))
    for path in lost:
        path.unlink()
    before = contents(p)
    p.call("load", p.write("second.jsonl", sales(1, 3, start=5)), "--replace", status=3)
    p.write_spec(SPEC + "timezone: Europe/Paris")
    assert p.call("replay", "--all", status=3).value[0]["failed_checks"] == ["archive_shrank"]
    p.write_spec(SPEC)
    assert contents(p) == before


def test_streamed_rows_that_were_never_published_are_missed_too(project):
    p = project(SPEC)
    streamed(p, sales(1, 2))
    archive_objects(p)[0].unlink()
    streamed(p, sales(1, 1, start=2), first_id=10)
    assert p.call("replay", "--pending", status=3).value[0]["failed_checks"] == ["archive_shrank"]


def test_a_switch_that_is_killed_while_it_deletes_the_old_epoch_loses_and_revives_nothing(project):
    p = project(SPEC)
    p.call("load", p.write("first.jsonl", sales(1, 2) + sales(2, 1, start=5)))
    p.call("load", p.write("second.jsonl", sales(1, 1, start=7)), "--replace", "--date", DAY)
    p.write_spec(SPEC + IN_AUCKLAND)
    killed(p, ("headrace.archive.epoch", "Archive"), "drop", 1, "before", "replay", "--all")
    p.call("replay", "--pending")
    p.call("load", "first.jsonl", "--replace", "--date", "2024-03-02")
    p.call("replay", "--pending")
    assert ids(p) == ["s5", "s7"]


def test_a_day_that_stays_held_through_a_switch_is_not_taken_for_one_that_has_shrunk(project):
    p = project(STRICT)
    streamed(p, sales(1, 1) + sales(2, 1, amount=-1))
    p.call("replay", "--pending", "--force")
    p.call("replay", "--date", "2024-03-02", status=3)
    p.write_spec(STRICT.replace("key: [id]", "key: [id, amount]"))
    assert [day["failed_checks"] for day in p.call("replay", "--all", status=3).value] == [[], ["max_rejected"]]
    p.call("audit", "--date", DAY)


@pytest.mark.parametrize("between", ["", "timezone: Europe/London\n"], ids=["in one epoch", "after a switch"])
def test_correcting_how_a_file_is_read_does_not_bring_it_back_where_it_was_replaced(project, between):
    p = project(SPEC)
    p.call("load", p.write("a.csv", UMLAUT), "--encoding", "latin-1")
    p.call("load", p.write("b.jsonl", sales(1, 1)), "--replace")
    p.write_spec(SPEC + between)
    p.call("replay", "--all")
    assert f"a.csv does not count on {DAY}" in p.call("load", "a.csv").stderr
    assert ids(p) == ["Bäcker", "plain", "s0"]
    p.call("load", "a.csv", "--encoding", "latin-1")
    p.call("load", "a.csv")
    assert ids(p) == ["Bäcker", "plain", "s0"]
    p.call("audit", "--date", DAY)
    p.call("load", "a.csv", "--replace")
    assert ids(p) == ["Bäcker", "Müller", "plain"]


@pytest.fixture
def transformed(project):
    """A pipeline with a file on two days, and a function that makes its transform move s1 to the first."""
    p = project(SPEC + "transform: fix.py:fix\n", up=False)
    p.write("fix.py", "def fix(event):\n    return event\n")
    p.up()
    p.call("load", p.write("a.jsonl", sales(1, 1) + sales(2, 2, start=1)))
    return p, lambda: p.write(
        "fix.py", f"def fix(event):\n    return event | {{'sold_at': '{DAY}'}} if event['id'] == 's1' else event\n"
    )


def test_a_row_that_moves_to_a_day_where_its_file_was_replaced_is_kept(transformed):
    p, edit_the_transform = transformed
    p.call("load", p.write("b.jsonl", sales(1, 1, start=9)), "--replace")
    edit_the_transform()
    assert p.call("replay", "--pending", status=3).value[-1]["failed_checks"] == ["moves_events"]
    assert "replay --all" in p.call("load", "a.jsonl", "--replace", status=2).stderr
    assert ids(p) == ["s1", "s2", "s9"]
    p.call("replay", "--all")
    assert ids(p, where=f"event_date = '{DAY}'") == ["s1", "s9"] and ids(p) == ["s1", "s2", "s9"]


def test_a_file_that_is_brought_back_has_the_rows_whose_time_the_spec_has_since_learnt_to_read(project):
    p = project(SPEC)
    untimed = {"id": "late", "paid_at": "2024-03-02", "amount": 1}
    p.call("load", p.write("a.jsonl", [*sales(1, 1), untimed]), "--date", DAY)
    p.call("load", p.write("b.jsonl", sales(1, 1, start=9)), "--date", DAY, "--replace")
    p.write_spec(SPEC.replace("sold_at: TIMESTAMP", "sold_at: {type: TIMESTAMP, from: [sold_at, paid_at]}"))
    p.call("load", "a.jsonl", "--date", DAY, "--replace")
    assert ids(p) == ["late", "s0"]
    assert p.call("status").value["pending"] == []
