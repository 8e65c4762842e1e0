"""A day whose whole archive is gone is noticed, and is either restored from its files or sealed with its rows."""

import pytest

from tests.replay.helpers import SPEC, archive_objects, contents, ids, replayed, sales, streamed
from tests.support.decoding import archive

pytestmark = pytest.mark.long

DAY = "2024-03-01"
SEAL = f"headrace replay --date {DAY} --force"


def lose(p):
    backup = {path: path.read_bytes() for path in archive_objects(p) if f"dt={DAY}" in str(path)}
    for path in backup:
        path.unlink()
    return backup


@pytest.fixture
def published(shop):
    p = shop()
    archive(p, sales(1, 3) + sales(1, 1) + sales(1, 1, start=3, amount=-1) + sales(2, 2, start=10))
    replayed(p)
    return p


def test_only_a_forced_replay_that_names_the_day_seals_it(published):
    p, before = published, contents(published, "sales", "sales_daily", "totals")
    lose(p)
    for options in {"date": DAY}, {"pending": True, "force": True}, {"all": True, "force": True}:
        day = p.pipeline.replay(**options)[0]
        assert day.status == "held" and SEAL in day.findings["empty_archive"]
    [shown] = p.pipeline.replay(DAY, force=True, dry_run=True)
    assert (shown.added, shown.removed, shown.changed) == (0, 0, 0) and not p.pipeline.status().sealed
    assert any(SEAL in problem for problem in p.pipeline.audit(DAY).problems)

    [day] = p.pipeline.replay(DAY, force=True)

    assert (day.status, day.raw, day.kept, day.duplicates, day.rejected) == ("published", 5, 3, 1, 1)
    assert contents(p, *before) == before
    status = p.pipeline.status()
    assert (list(map(str, status.sealed)), status.held, status.pending) == ([DAY], [], [])
    assert p.pipeline.audit(DAY).adds_up and replayed(p) == []


def test_the_sealed_day_is_carried_through_a_change_of_type(published):
    p, edited = published, SPEC.replace("amount: NUMERIC", "amount: FLOAT64")
    lose(p)
    p.write_spec(edited)
    finding = p.pipeline.replay(all=True, force=True)[0].findings["empty_archive"]
    assert "put the earlier spec back" in finding and SEAL in finding

    p.write_spec(SPEC)
    p.pipeline.replay(DAY, force=True)
    p.write_spec(edited)

    assert {day.status for day in p.pipeline.replay(all=True)} == {"published"}
    rows = p.query("SELECT id, amount FROM sales ORDER BY id")
    assert [(row["id"], repr(row["amount"])) for row in rows] == [(f"s{n}", "1.0") for n in (0, 1, 10, 11, 2)]


@pytest.mark.parametrize("was_published", [True, False])
def test_rows_that_were_only_streamed_are_kept_too(shop, was_published):
    p = shop()
    streamed(p, sales(1, 2))
    if was_published:
        replayed(p)
    streamed(p, sales(1, 2, start=1), first_id=10)
    lose(p)

    [day] = p.pipeline.replay(DAY, force=True)

    assert day.status == "published" and ids(p) == ids(p, "sales_daily") == ["s0", "s1", "s2"]
    assert p.query("SELECT n FROM totals") == [{"n": 3}]


def test_a_backup_that_turns_up_later_and_a_late_event_add_no_copies(published):
    p, backup = published, lose(published)
    p.pipeline.replay(DAY, force=True)
    for path, content in backup.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    archive(p, sales(1, 1, start=2) + sales(1, 1, start=4), first_id=50)

    [day] = p.pipeline.replay(pending=True)

    assert (day.status, day.raw, day.kept, day.duplicates, day.rejected) == ("published", 7, 4, 2, 1)
    assert ids(p, "sales_daily", f"event_date = '{DAY}'") == ["s0", "s1", "s2", "s4"]
    assert p.pipeline.audit(DAY).adds_up


def test_an_erasure_reaches_the_sealed_day(shop):
    p = shop(SPEC + "subject: id\n")
    archive(p, sales(1, 3))
    replayed(p)
    lose(p)
    p.pipeline.replay(DAY, force=True)

    p.pipeline.erase(["s1"])

    assert ids(p) == ["s0", "s2"] and p.query("SELECT n FROM totals") == [{"n": 2}]


@pytest.mark.parametrize("options", [{}, {"max_days": 5}])
def test_a_day_that_was_only_streamed_is_missed(shop, options):
    p = shop()
    streamed(p, sales(1, 2))
    lose(p)

    assert list(map(str, p.pipeline.status().pending)) == [DAY]
    [day] = p.pipeline.replay(pending=True, **options)
    assert SEAL in day.findings["empty_archive"] and not p.pipeline.health().healthy


def test_loading_the_named_files_again_restores_the_day_and_changes_no_other(shop):
    p = shop()
    # Each file has two late rows of the day before.
    for day in 1, 2, 3:
        p.write(f"{day}.jsonl", sales(day, 10, start=day * 100) + sales(day - 1, 2 * (day > 1), start=day * 100 + 50))
    p.call("load", "1.jsonl", "2.jsonl", "3.jsonl")
    before, others = contents(p), [path for path in archive_objects(p) if f"dt={DAY}" not in str(path)]
    lose(p)
    finding = p.pipeline.replay(DAY)[0].findings["empty_archive"]
    assert "1.jsonl" in finding and "2.jsonl" in finding and "3.jsonl" not in finding and "--replace" not in finding

    [day] = p.call("load", "1.jsonl", status=3).value
    assert "2.jsonl" in day["findings"]["archive_shrank"] and "1.jsonl" not in day["findings"]["archive_shrank"]
    p.call("load", "2.jsonl")

    assert contents(p) == before and p.pipeline.audit(DAY).adds_up and replayed(p) == []
    assert [path for path in archive_objects(p) if f"dt={DAY}" not in str(path)] == others
