"""What a day should have, by its manifest and the receipts, against what the archive holds."""

import pytest

from headrace.archive.ledger import Entry, missing
from tests.replay.helpers import SPEC, archive_objects, ids, replayed, sales, trickle
from tests.support.decoding import archive

DAY = "2024-03-01"


def receipt(gone, objects=""):
    return Entry(frozenset(objects), frozenset(gone))


@pytest.mark.parametrize(
    ("receipts", "present", "lost"),
    [
        ([], "abc", ""),
        ([], "ac", "b"),
        ([receipt("ab", "m")], "m", ""),
        ([receipt("ab", "m")], "a", "m"),
        ([receipt("ab", "m"), receipt("mc", "n")], "abc", ""),
        ([receipt("", "r")], "ab", "r"),
        ([receipt("a"), receipt("", "a")], "b", "a"),
    ],
)
def test_loss_is_a_set_difference(receipts, present, lost):
    assert missing(set("ab"), receipts, set(present)) == set(lost)


def findings(p, **options):
    [day] = p.pipeline.replay(DAY, **options)
    return day.findings


def test_a_merged_object_that_is_lost_is_named_and_an_older_backup_makes_up_for_it(shop):
    p = shop()
    trickle(p, 1, 5)
    backup = {path: path.read_bytes() for path in archive_objects(p)}
    replayed(p)
    [merged] = archive_objects(p)
    merged.unlink()
    assert str(merged) in findings(p)["empty_archive"]
    trickle(p, 1, 1, start=5)
    assert str(merged) in findings(p)["archive_shrank"]
    for path, content in backup.items():
        path.write_bytes(content)
    assert findings(p) == {}
    assert ids(p, "sales_daily") == [f"s{n}" for n in range(6)]


def test_lost_rejections_are_missed_after_an_edit_of_the_transform_and_an_accepted_loss_stays_accepted(shop):
    p = shop()
    [lost] = archive(p, sales(1, 1, amount=-1))
    trickle(p, 1, 1, start=1)
    replayed(p)
    (p.home / "archive/sales" / lost.name).unlink()
    p.write("clean.py", "def clean(event): return event")
    p.write_spec(SPEC + "transform: clean.py:clean\n")
    assert lost.name in findings(p)["archive_shrank"]
    findings(p, force=True)
    trickle(p, 1, 1, start=2)
    assert findings(p) == {}
    assert [path.suffix for path in (p.home / "archive/sales/e1/ledger" / DAY).iterdir()] == [".manifest"]


def test_a_file_that_is_loaded_again_makes_up_for_its_objects_whatever_their_names_were(shop):
    p = shop()
    p.call("load", p.write("a.jsonl", sales(1, 2)))
    p.write_spec(SPEC + "timezone: Europe/Paris")
    p.call("replay", "--all")
    archive_objects(p)[0].unlink()
    p.call("load", "a.jsonl", "--replace")
    assert ids(p, "sales_daily") == ["s0", "s1"] and p.pipeline.audit(DAY).adds_up


def test_a_day_that_has_no_messages_is_refused_and_leaves_no_trace(shop):
    p = shop()
    trickle(p, 1, 1)
    assert "no messages for 2042-01-15" in p.call("replay", "--date", "2042-01-15", status=2).stderr
    ranged = p.call("replay", "--date", DAY, "--to", "2024-03-03")
    assert [day["date"] for day in ranged.value] == [DAY] and "2024-03-02 and 1 later day" in ranged.stderr
    assert p.query("SELECT event_date FROM sales_runs") == [{"event_date": DAY}]


def test_days_that_have_not_begun_take_no_real_days_place(shop):
    p = shop()
    wrong = [each for year in (2091, 2092, 2093) for each in sales(1, 1, year, sold_at=f"{year}-01-01T00:00:00Z")]
    archive(p, sales(1, 1) + sales(2, 1, start=1) + wrong)
    assert replayed(p, max_days=2) == [(1, "published"), (2, "published")]
    status = p.pipeline.status(days=2)
    assert [str(day.date) for day in status.days] == [DAY, "2024-03-02"]
    assert [day.date.year for day in status.future] == [2091, 2092, 2093]
