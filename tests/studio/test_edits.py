"""Each edit on a column's menu, judged by what the real decoder then makes of some events."""

import json

import pytest

from headrace.api.draft import Draft
from headrace.api.suggesting import with_column_for
from headrace.editing import columns, conditions, joins, steps
from headrace.editing.mistakes import located
from headrace.editing.outline import value_at
from headrace.errors import HeadraceError, UsageError
from headrace.replay.preview.outcomes import texts

SPEC = "name: orders\ncolumns:\n  id: INT64\n  who: STRING\n  order: NUMERIC\n"
AWKWARD = 'it\'s "a\\b"\n🚕 -- #'
EVENTS = [
    {"id": 1, "who": " Ann-Lee ", "order": 1.5, "more": {"on": "2024-03-05", "tags": ["a"]}},
    {"id": 2, "who": AWKWARD},
    {"id": 3, "order": -2},
]


@pytest.fixture
def preview(tmp_path):
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, EVENTS)))
    (tmp_path / "Stores 2.csv").write_text("Id,Who,2nd name\n1,x,y\n")

    def of(text):
        draft = Draft(text, tmp_path / "pipeline.yaml")
        return draft.preview(draft.sample(tmp_path / "events.jsonl"))

    return of


ONE = "6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b"


@pytest.mark.parametrize(
    ("edit", "column", "values"),
    [
        (lambda t: columns.clean(columns.clean(t, "who", "TRIM"), "who", "LOWER"), "who", ["ann-lee"]),
        (lambda t: columns.clean(t, "who", "REPLACE", AWKWARD, "\\"), "who", [" Ann-Lee ", "\\", None]),
        (lambda t: columns.clean(t, "who", "REGEXP_REPLACE", r"(\w+)-(\w+)", r"\2 \1"), "who", [" Lee Ann "]),
        (lambda t: columns.clean(t, "who", "NULLIF", AWKWARD), "who", [" Ann-Lee ", None, None]),
        (lambda t: columns.add_null(t, "-2"), "order", ["1.5", None, None]),
        (lambda t: columns.change(t, "order", {"default": "0"}), "order", ["1.5", "0", "-2"]),
        (lambda t: columns.split(t, "who", "-", 2), "who_2", ["Lee ", "", None]),
        (lambda t: columns.extract(t, "who", r"-(\w+)", "last", "STRING"), "last", ["Lee", None, None]),
        (lambda t: columns.hash_values(t, "id"), "id", [ONE]),
        (lambda t: columns.rename(t, "order", "total"), "total", ["1.5", None, "-2"]),
        (lambda t: columns.rename(columns.clean(t, "who", "TRIM"), "who", "from"), "from", ["Ann-Lee"]),
        (
            lambda t: joins.add(t, {"file": "Stores 2.csv"}, joins.Join("id", "Id", ["Who", "2nd name"], False)),
            "stores_2_who",
            ["x", None],
        ),
    ],
)
def test_an_edit_gives_these_values(preview, edit, column, values):
    found = preview(edit(SPEC))
    assert found.counts["kept"] == 3
    assert texts(found.values, column)[: len(values)] == values


@pytest.mark.parametrize(
    ("column", "kind", "value", "row"),
    [
        ("id", "INT64", "2", 1),
        ("who", "STRING", AWKWARD, 1),
        ("order", "NUMERIC", "-2", 2),
        ("order", "NUMERIC", None, 1),
    ],
)
def test_choosing_rows_by_a_value_leaves_the_rows_that_are_null_alone(preview, column, kind, value, row):
    condition = conditions.equals(column, kind, value)
    for edit, chosen, others in [
        (conditions.keep, "kept", "filtered"),
        (conditions.leave_out, "filtered", "kept"),
        (conditions.reject, "rejected", "kept"),
    ]:
        assert list(preview(edit(SPEC, condition)).outcomes) == [chosen if n == row else others for n in range(3)]


@pytest.mark.parametrize(
    ("sent", "changes", "value"),
    [("$12.5", {"type": "NUMERIC"}, "12.5"), ("$5.3.2024", {"type": "DATE", "format": "%d.%m.%Y"}, "2024-03-05")],
)
def test_a_text_can_be_cleaned_and_then_given_a_type(tmp_path, sent, changes, value):
    (tmp_path / "e.jsonl").write_text(json.dumps({"who": sent}))
    draft = Draft(columns.change(columns.clean(SPEC, "who", "REPLACE", "$", ""), "who", changes))
    found = draft.preview(draft.sample(tmp_path / "e.jsonl"))
    assert (texts(found.values, "who"), found.decoder.columns.names) == ([value], ["id", "who", "order"])


def test_a_second_filter_narrows_the_first(preview):
    text = conditions.leave_out(SPEC + "where: id = 1 OR id = 2 -- both\n", "id = 1")
    assert list(preview(text).outcomes) == ["filtered", "kept", "filtered"]


def test_renaming_follows_every_mention_and_nothing_else():
    template = """\
name: orders
key: [NAME, id]
subject: NAME  # who
columns:
  id: INT64
  NAME: {type: STRING, from: field}
  label: {type: STRING, expr: "CONCAT('who ', NAME)"}
lookups:
  people: {file: who.csv, match: {NAME: who}}
rules:
  who is known: NAME != 'who'
reports:
  each: |
    SELECT o.NAME  -- who
    FROM orders_daily AS o
"""
    assert columns.rename(template.replace("NAME", "who"), "who", "buyer") == template.replace("NAME", "buyer")
    assert columns.rename(columns.rename(SPEC, "who", "buyer"), "buyer", "who") == SPEC
    with pytest.raises(UsageError, match="already a column 'ID'"):
        columns.rename(SPEC, "who", "ID")


def test_changing_a_join_keeps_what_was_written_for_the_fields_that_stay():
    text = (
        SPEC + "lookups:\n  s:\n    file: s.csv\n    match: {id: Id}\n    take: {since: {from: A, type: DATE}, b: B}\n"
    )
    written = joins.simple_parts(value_at(text, "lookups", "s"))
    assert joins.change(text, "s", written) == text
    assert joins.change(text, "s", joins.Join("who", "Id", ["A", "C"], False)) == (
        text.replace("{id: Id}", "{who: Id}").replace("b: B}", "c: C}") + "    missing: keep\n"
    )


def test_a_role_is_given_and_taken_away_again():
    both = columns.toggle_role(columns.toggle_role(SPEC, "id", "key"), "who", "key")
    assert (value_at(both, "key"), columns.roles(both, "who")) == (["id", "who"], ["key"])
    assert columns.toggle_role(columns.toggle_role(both, "id", "key"), "who", "key") == SPEC
    assert columns.toggle_required(columns.toggle_required(SPEC, "id"), "id") == SPEC


def test_a_computed_column_goes_below_those_that_it_reads(preview):
    text = columns.add_computed(SPEC, "total", "INT64", "CAST(id * `order` * 2 AS INT64)", after="id")
    assert texts(preview(text).values, "total") == ["3", None, "-12"]
    with pytest.raises(HeadraceError, match="The columns are id, who, order"):
        preview(columns.add_computed(SPEC, "total", "INT64", "id * ordr"))


def test_a_field_with_no_column_gets_one_of_its_own_type(preview):
    text = columns.add(SPEC, "tag", {"type": "STRING", "from": "more.tags[0]"})
    assert preview(text).unnamed_fields == ["more.on"]
    text = with_column_for(text, preview(text), "more.on")
    assert value_at(text, "columns", "more_on") == {"type": "DATE", "from": "more.on"}
    assert preview(text).unnamed_fields == []
    assert texts(preview(with_column_for(SPEC, preview(SPEC), "more")).values, "more")[0] == json.dumps(
        EVENTS[0]["more"]
    )


def test_a_field_inside_a_list_of_records_joins_that_record(tmp_path):
    (tmp_path / "e.jsonl").write_text('{"items": [{"sku": "a", "count": 2}]}')
    text = "name: orders\ncolumns:\n  items: {type: RECORD, repeated: true, fields: {sku: STRING}}\n"
    before = Draft(text).preview(sample := Draft(text).sample(tmp_path / "e.jsonl"))
    after = Draft(with_column_for(text, before, *before.unnamed_fields)).preview(sample)
    assert after.values.to_pylist() == [{"items": [{"sku": "a", "count": 2}]}]


def test_every_step_can_be_written_back_as_it_is():
    text = SPEC + "key: [id]\nkeep: {latest: id}\nchecks:\n  max_rejected: 0.1\n  sql: {a: SELECT 1}\ngcp: {a: 'no'}\n"
    found = steps.steps(text)
    assert [step.path[-1] for step in found] == [
        "name",
        "id",
        "who",
        "order",
        "key",
        "keep",
        "max_rejected",
        "a",
        "gcp",
    ]
    for step in found:
        assert steps.put_yaml(text, step.path, steps.as_yaml(value_at(text, *step.path))) == text


@pytest.mark.parametrize(
    ("added", "places"),
    [
        ("  a: NUMBER\n  b:\n    type: DATE\n    formt: x\n", [("columns.a", 6), ("columns.b.formt", 9)]),
        ("rules:\n  'a.b: c': nothing > 1\n", [("rules.a.b: c", 7)]),
        ("lookups:\n  x: {file: gone.csv, match: {id: id}}\n", [("lookups.x", 7)]),
        ("time: who\n", [("time", 6)]),
        ("key: [id\n", [(None, 6)]),
    ],
)
def test_a_mistake_is_found_at_its_line(preview, added, places):
    with pytest.raises(UsageError) as raised:
        preview(SPEC + added)
    assert [(each.key, each.line) for each in located(SPEC + added, raised.value)] == places
