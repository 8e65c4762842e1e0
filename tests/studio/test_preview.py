"""What the studio says would happen is what the commands then do."""

import random
from collections import Counter
from datetime import date

import pytest

from headrace import display, limits
from headrace.api.draft import Draft
from headrace.api.workbench import Bench
from headrace.errors import UsageError
from headrace.replay.preview.pages import View

COLUMNS = "time: at\ncolumns:\n  id: INT64\n  at: DATE\n  n: INT64\nwhere: id != 3\n"


def events(count=120):
    draw = random.Random(1)
    return [
        {"id": draw.randrange(12), "at": f"2024-03-0{draw.randint(1, 3)}", "n": draw.choice([1, 2, None, "bad"])}
        for _ in range(count)
    ]


def draft_of(made, text=None):
    path = made.folder / "pipeline.yaml"
    return Draft(text or path.read_text(), path)


def test_the_preview_is_what_load_stores_under_each_rule_for_copies(project):
    made = project("name: first\n" + COLUMNS)
    file = made.write("events.jsonl", events())
    rules = ["", "key: all\n", "key: id\n", "key: id\nkeep: last\n", "key: id\nunique: per_day\nkeep: {latest: n}\n"]
    for number, rule in enumerate(rules):
        made.write_spec(f"name: events{number}\n{rule}{COLUMNS}")
        preview = draft_of(made).preview(draft_of(made).sample(file))
        made.up()
        made.pipeline.load(file, force=True)

        stored = made.query(f"SELECT id, `at`, n FROM events{number}_daily")
        kept = display.plain(preview.values.filter(preview.outcomes == "kept").to_pylist())
        assert Counter(map(str, kept)) == Counter(map(str, stored)), rule
        assert draft_of(made).preview(draft_of(made).sample()).counts == preview.counts, rule


def test_the_impact_of_an_edit_is_what_a_replay_then_does(project):
    saved = "name: events\nkey: [id, at]\nkeep: first\n" + COLUMNS
    made = project(saved)
    rows = [{"id": id, "at": f"2024-03-0{day}", "n": n} for day in (1, 2) for id, n in enumerate([1, 2, "bad", 4, 5])]
    made.pipeline.load(made.write("events.jsonl", rows))
    edited = saved.replace("n: INT64", "n: {type: INT64, expr: 'IF(n = 2, 20, n)'}").replace("id != 3", "id != 0")

    found = draft_of(made, edited).impact("2024-03-02")
    assert [vars(day) for day in found.days] == [
        {"date": date(2024, 3, 2), "kept": 3, "added": 1, "removed": 1, "changed": 1}
    ]
    assert [(each.column, each.before, each.after) for each in found.examples] == [("n", "2", "20")]
    [planned] = draft_of(made, edited).replay("2024-03-02", dry_run=True)
    assert (planned.kept, planned.added, planned.removed, planned.changed) == (3, 1, 1, 1)

    # These would need `up` or `replay --all` before a dry run, and need no services here.
    made.pipeline.down()
    wider = saved.replace("n: INT64", "n: STRING\n  twice: {type: INT64, expr: id * 2}")
    found = draft_of(made, wider).impact("2024-03-01", "2024-03-02")
    assert ([(day.added, day.changed) for day in found.days], found.new_columns) == ([(1, 3)] * 2, ["twice"])
    made.write_spec(wider)
    assert draft_of(made).impact("2024-03-01", "2024-03-02") == found


def test_a_join_to_a_table_counts_its_matches_and_misses(project):
    made = project(text := "name: events\n" + COLUMNS)
    made.query("CREATE TABLE names AS SELECT 1 AS id, 'one' AS name")
    file = made.write("events.jsonl", [{"id": id, "at": "2024-03-01"} for id in (1, 1, 2, 2, 4)])
    draft = draft_of(made, text + "lookups:\n  names: {table: names, match: {id: id}, take: {name: name}}\n")
    assert draft.lookup_fields(table="names") == ["id", "name"]

    join = Bench(draft.sample(file)).show(draft, 1, View()).flow.joins["names"]
    assert (join.matches, join.misses, join.missed, join.stage.passed) == (2, 3, [("2", 2), ("4", 1)], 2)


def test_a_sample_is_bounded_in_messages_and_in_bytes(project, monkeypatch):
    made = project("name: events\n" + COLUMNS, up=False)
    sample = draft_of(made).sample(file := made.write("many.jsonl", events(limits.SAMPLE_MESSAGES + 1)))
    assert (len(sample.messages), sample.complete) == (limits.SAMPLE_MESSAGES, False)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 1_000)
    assert 0 < draft_of(made).sample(file).messages.nbytes <= 1_000
    with pytest.raises(UsageError, match="no archive yet"):
        draft_of(made).sample()


def test_an_edit_shows_its_changes_and_a_glance_agrees_with_the_whole(project):
    made = project(text := "name: events\nkey: id\n" + COLUMNS, up=False)
    bench, view = Bench(draft_of(made).sample(made.write("events.jsonl", events()))), View(first_row=40)
    before = bench.show(draft_of(made), 1, view)
    edited = draft_of(made, text.replace("n: INT64", "n: {type: STRING, default: none}"))

    glance, after = bench.glance(edited, before.page), bench.show(edited, 2, view)

    sent = Counter(event["n"] for event in events())
    assert (after.changed_cells, after.moved["rejected"]) == ({"n": sent[None] + sent["bad"]}, -sent["bad"])
    assert [(row.cells, row.before) for row in glance.rows] == [(row.cells, row.before) for row in after.page.rows]
    assert dict(after.page.columns[2].commonest) == {str(value).lower(): count for value, count in sent.items()}
    assert bench.show(edited, 2, View("rejected", first_row=40)).page.rows == []
    for search, found in (" AT", ["at"]), ("nowhere", []):
        assert [column.name for column in bench.show(edited, 2, View(search=search)).page.columns] == found


def test_a_value_of_every_type_has_a_profile(project):
    values = {"STRING": "a", "FLOAT64": 1.5, "NUMERIC": "2.5", "BOOL": "true", "BYTES": "AP8=", "JSON": '{"a": 1}'}
    values |= {"TIMESTAMP": "0001-01-01T00:00:00Z", "DATETIME": "9999-12-31T23:59:59", "TIME": "10:00:00"}
    made = project("name: events\ncolumns:\n" + "".join(f"  a_{kind}: {kind}\n" for kind in values), up=False)
    event = {f"a_{kind}": value for kind, value in values.items()} | {"a_JSON": {"a": 1}}
    sample = draft_of(made).sample(made.write("events.jsonl", [event, {}]))
    page = Bench(sample).show(draft_of(made), 1, View()).page
    assert [row.cells for row in page.rows] == [list(map(str, values.values())), [None] * len(values)]
    assert [(each.type, each.nulls, each.highest) for each in page.columns] == [
        (kind, 1, None if kind == "JSON" else str(value)) for kind, value in values.items()
    ]
