"""Small days are ranked together, and must come out just as they do one by one."""

from headrace import clients
from headrace.errors import OutOfMemory
from headrace.replay.rebuild import judging

SPEC = """
name: readings
key: [id]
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
    together, shared = judging.rank_together, []

    def counted(work, days):
        shared.append(len(days))
        return together(work, days)

    def failing(work, days):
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
