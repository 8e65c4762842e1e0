"""Small days are ranked and published together, and must come out just as they do one by one."""

import pytest

from headrace.errors import OutOfMemory
from headrace.replay.rebuild import judging, together
from headrace.services import clients
from headrace.services.warehouse.local import LocalWarehouse
from tests.replay import helpers
from tests.replay.helpers import WAREHOUSE, archive_objects, contents, ids, killed, sales
from tests.support.decoding import archive

pytestmark = pytest.mark.long

SPEC = """
name: readings
key: [id]
unique: per_day
time: at
keep: {latest: v}
columns: {id: STRING, at: TIMESTAMP, v: INT64, extra: JSON}
where: v != 9
checks: {sql: {not seven: 'SELECT id FROM readings_daily WHERE event_date = @run_date AND v = 7'}}
reports: {totals: 'SELECT SUM(v) AS v FROM readings_daily WHERE event_date = @run_date'}
"""
#: The same keys come on several days, once on some and repeatedly on others.
SENT = {1: [1, 2, 2], 2: [1], 3: [7, "bad"], 4: [9], 5: [3, 1, "bad", 9]}
TABLES = ["readings_daily", "readings_rejected", "readings__duplicates", "totals", "readings__held_20240303"]


def test_days_that_are_ranked_together_come_out_as_they_do_alone(project, monkeypatch):
    p = project(SPEC, up=False)
    events = [
        {"id": key, "at": f"2024-03-0{day}", "v": v, "extra": [day, v]}
        for day in SENT
        for v in SENT[day]
        for key in "ab"
    ]
    rank_together, shared = judging.rank_together, []

    def counted(work, days, *sources):
        shared.append(len(days))
        return rank_together(work, days, *sources)

    def failing(*_):
        raise OutOfMemory("too large")

    outcomes = []
    with p.pipeline.serving():
        for rank in (counted, failing):
            monkeypatch.setattr(judging, "rank_together", rank)
            days = p.pipeline.load(p.write("all.jsonl", events))
            counts = [(day.status, day.raw, day.kept, day.duplicates, day.rejected, day.filtered) for day in days]
            outcomes.append([counts, *(sorted(map(str, p.query(f"SELECT * FROM {name}"))) for name in TABLES)])
        assert not [name for name in clients.warehouse(p.target).tables() if "scratch" in name]
    assert shared == [5] and outcomes[0] == outcomes[1]
    assert outcomes[0][0][0] == ("published", 6, 2, 4, 0, 0) and outcomes[0][0][2] == ("held", 4, 2, 0, 2, 0)


def week():
    return [event for day in range(1, 8) for event in sales(day, day, start=100 * day)]


def totals(p):
    return [int(row["total"]) for row in p.query("SELECT total FROM totals ORDER BY event_date")]


def counting_transactions(monkeypatch, times=1):
    """Returns a list that grows with each. Sending one twice is what a client does when a reply is lost."""
    transact, made = LocalWarehouse.transact, []

    def counted(self, *arguments, **options):
        made.append(arguments)
        for _ in range(times):
            transact(self, *arguments, **options)

    monkeypatch.setattr(LocalWarehouse, "transact", counted)
    return made


@pytest.mark.parametrize("times", [1, 2])
def test_the_days_on_each_side_of_a_held_one_take_one_transaction(project, monkeypatch, times):
    p = project(helpers.SPEC)
    made = counting_transactions(monkeypatch, times)
    days = p.pipeline.load(p.write("week.jsonl", [*week(), *sales(4, 1, start=400, amount=5)]))
    assert [day.failed_checks for day in days] == [[], [], [], ["copies_differ"], [], [], []]
    assert len(made) == 3 and totals(p) == [1, 2, 3, 5, 6, 7]
    assert len(p.query("SELECT run_id FROM sales_runs")) == 7

    p.write_spec(helpers.SPEC + "keep: last")
    assert {day.status for day in p.pipeline.replay(pending=True)} == {"published"}
    assert totals(p) == [1, 2, 3, 8, 5, 6, 7] and not p.pipeline.replay(pending=True)
    assert not [name for name in clients.warehouse(p.target).tables() if "held" in name or "scratch" in name]


def test_a_check_that_reads_the_day_before_finds_it_published(project):
    before = "SELECT COUNT(*) AS n FROM sales WHERE event_date = @run_date - 1"
    check = f"SELECT n FROM ({before}) WHERE n != EXTRACT(DAY FROM @run_date) - 1"
    p = project(helpers.SPEC + f"checks: {{sql: {{follows: '{check}'}}}}")
    path = p.write("week.jsonl", week())
    assert p.pipeline.check(path).failed_checks == []
    assert [day.status for day in p.pipeline.load(path)] == ["published"] * 7


def test_days_that_a_rival_has_overtaken_are_built_again(project, monkeypatch):
    p, commit = project(helpers.SPEC), together.commit
    archive(p, week())

    def overtaken(*arguments):
        monkeypatch.setattr(together, "commit", commit)
        archive(p, sales(3, 1, start=999), first_id=999)
        p.pipeline.replay("2024-03-03")
        commit(*arguments)

    monkeypatch.setattr(together, "commit", overtaken)
    assert [day.kept for day in p.pipeline.replay(pending=True)] == totals(p) == [1, 2, 4, 4, 5, 6, 7]
    assert not p.pipeline.replay(pending=True)


def test_a_kill_leaves_the_days_all_as_they_were_or_all_published(project):
    p = project(helpers.SPEC)
    archive(p, week())
    killed(p, WAREHOUSE, "transact", 1, "before", "replay", "--pending")
    assert not any(contents(p).values())
    killed(p, WAREHOUSE, "transact", 1, "after", "replay", "--pending")
    assert ids(p) == sorted(event["id"] for event in week()) and totals(p) == [*range(1, 8)]
    assert not p.pipeline.replay(pending=True)


def test_a_file_that_mixes_many_days_makes_one_object_for_each(project, monkeypatch):
    monkeypatch.setattr("headrace.files.blocks.SIZE", 2_000)
    p, events = project(helpers.SPEC), [sales(1 + n % 20, 1, start=n)[0] for n in range(200)]
    p.pipeline.load(p.write("mixed.jsonl", events))
    assert len(archive_objects(p)) == 20 and ids(p) == sorted(event["id"] for event in events)


def test_a_damaged_object_holds_only_its_own_day_among_those_that_are_decoded_together(project):
    p = project(helpers.SPEC)
    archive(p, week())
    archive_objects(p)[2].write_bytes(b"other bytes")
    days = p.pipeline.replay(pending=True)
    assert [day.failed_checks for day in days] == [[], [], ["damaged_archive"], [], [], [], []]
    assert totals(p) == [1, 2, 4, 5, 6, 7]
