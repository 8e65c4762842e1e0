"""Edits of a spec's text change what they mean to, as the spec's own reader sees it, and nothing else."""

import copy
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.editing import splicing
from headrace.editing.outline import outline
from headrace.errors import UsageError
from headrace.spec.reading import _Loader

SPECS = [
    """\
# The trips of 🚕 taxis.
name: trips   # also the topic
key: [trip, 'no']
nulls:
- N/A  # from the old export
- "-"

columns:
    trip:    {type: STRING, required: true}  # ünïque
    "fare":  NUMERIC
    # A record.
    pickup:
        type: RECORD
        fields: {at: TIMESTAMP, zone: {type: INT64, from: [z, "zone id"]}}
where:
rules:
  the fare is positive: fare > 0
reports:
  takings: |
    SELECT SUM(fare) AS total
    FROM trips_daily

  folded: >-
    SELECT 1
    AS one
checks: {}
# The end.
""",
    '{"name": "as_json",\n "columns": {\n  "a": "STRING",\n  "b": {"type": "INT64"}\n }, "key": ["a"]}',
    "---\nname: x\ncolumns:\n  a: STRING\n  b:\n    INT64\ngcp:\n  options:\n    flags:\n      - a\n      - b",
]
AWKWARD = [
    "no",
    "007",
    "~",
    "null",
    "",
    " a",
    "a: b",
    "a #b",
    "it's",
    '"',
    "a\nb",
    "a\n\nb\n",
    "[0]",
    "*x",
    "é🚕",
    "a,b",
]
TEXTS = st.sampled_from(AWKWARD) | st.text(max_size=8) | st.text("ab :#\n'\"-{}", max_size=8)
KEYS = TEXTS.filter(lambda key: key != "<<")
VALUES = st.recursive(
    TEXTS, lambda inner: st.lists(TEXTS, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=5
)


def read(text):
    return yaml.load(text, _Loader)


def paths(value, above=()):
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*above, step)
        if isinstance(item, dict | list):
            yield from paths(item, (*above, step))


def holder(document, path):
    for step in path[:-1]:
        document = document[step]
    return document


def lines_outside(text, key):
    """The lines before and after one top-level key's own."""
    entry = outline(text).entries.get(key)
    if entry is None:
        return text.splitlines()
    return text[: entry.start].splitlines()[:-1] + text[entry.node.end :].splitlines()[1:]


@settings(max_examples=250)
@given(st.sampled_from(SPECS), st.data())
def test_any_series_of_edits_changes_only_what_it_names(text, data):
    for _ in range(3):
        before, wanted = text, copy.deepcopy(read(text))
        path = data.draw(st.sampled_from(list(paths(wanted))))
        action, parent = data.draw(st.sampled_from(["put", "add", "remove", "rename"])), holder(wanted, path)
        if action == "remove" and len(wanted) > 1:
            text = splicing.remove(text, path)
            del parent[path[-1]]
            while len(path) > 1 and not holder(wanted, path):
                path = path[:-1]
                del holder(wanted, path)[path[-1]]
        elif action == "rename" and isinstance(parent, dict):
            name = data.draw(KEYS.filter(lambda key, taken=parent: key not in taken))
            text = splicing.rename(text, path, name)
            parent[name] = parent.pop(path[-1])
        elif isinstance(parent, list):
            path = (*path[:-1], len(parent)) if action == "add" else path
            parent[path[-1] : path[-1] + 1] = [data.draw(TEXTS)]
            text = splicing.put(text, path, parent[path[-1]])
        else:
            path = (*path[:-1], data.draw(KEYS)) if action == "add" else path
            parent[path[-1]] = data.draw(VALUES)
            text = splicing.put(text, path, parent[path[-1]])

        assert read(text) == wanted
        if not outline(before).flow:
            remaining = iter(text.splitlines())
            assert all(line in remaining for line in lines_outside(before, path[0]))
        assert re.findall(r"^# The .*", text, re.M) == re.findall(r"^# The .*", before, re.M)


@pytest.mark.parametrize(
    ("edit", "old", "new"),
    [
        (lambda t: splicing.put(t, ("name",), "rides"), "name: trips   # also", "name: rides   # also"),
        (lambda t: splicing.put(t, ("columns", "trip", "type"), "INT64"), "{type: STRING, req", "{type: INT64, req"),
        (lambda t: splicing.remove(t, ("columns", "trip", "required")), ", required: true}", "}"),
        (lambda t: splicing.put(t, ("columns", "fare"), {"type": "NUMERIC"}), ":  NUMERIC", ":  {type: NUMERIC}"),
        (lambda t: splicing.put(t, ("columns", "tip"), "BOOL", "fare"), "NUMERIC\n", "NUMERIC\n    tip: BOOL\n"),
        (lambda t: splicing.put(t, ("nulls",), ["N/A"]), '- "-"\n', ""),
        (lambda t: splicing.put(t, ("nulls",), ["N/A", "-", "no"]), '- "-"\n', "- \"-\"\n- 'no'\n"),
        (lambda t: splicing.put(t, ("where",), "a = 'b'"), "where:\n", "where: a = 'b'\n"),
        (lambda t: splicing.rename(t, ("columns", "trip"), "id"), "    trip: ", "    id: "),
        (
            lambda t: splicing.remove(t, ("rules", "the fare is positive")),
            "rules:\n  the fare is positive: fare > 0\n",
            "",
        ),
        (lambda t: splicing.put(t, ("reports", "folded"), "A\nB\n"), ">-\n    SELECT 1\n    AS one", "|\n    A\n    B"),
        (lambda t: splicing.put(t, ("views", "v"), "SELECT 1"), "checks: {}\n", "checks: {}\nviews:\n  v: SELECT 1\n"),
    ],
)
def test_an_edit_is_as_small_as_a_person_would_make_it(edit, old, new):
    assert SPECS[0].count(old) == 1
    assert edit(SPECS[0]) == SPECS[0].replace(old, new)


EXPANDING = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
SHARED = "columns:\n  a: &money {type: NUMERIC, required: true}\n  b: *money\n  c: {<<: *money, from: x}\n"


def test_an_alias_is_written_out_when_it_alone_changes():
    assert splicing.put(SHARED, ("columns", "b", "type"), "INT64") == SHARED.replace(
        "b: *money", "b: {type: INT64, required: true}"
    )
    assert splicing.put(SHARED, ("columns", "c", "type"), "INT64") == SHARED.replace("x}", "x, type: INT64}")


@pytest.mark.parametrize(
    "edit",
    [
        lambda: splicing.put(SHARED, ("columns", "a", "type"), "INT64"),
        lambda: splicing.remove(SHARED, ("columns", "a")),
        lambda: splicing.remove(SHARED, ("columns", "c", "required")),
    ],
)
def test_an_edit_that_would_change_another_key_is_refused(edit):
    with pytest.raises(UsageError, match="Make this edit in the YAML"):
        edit()


@pytest.mark.parametrize(
    "text",
    ["a: [", "a: " + "[" * 100_000, "a: 1\na: 2", "a: &a [*a]", "a: \0", EXPANDING],
    ids=range(6),
)
def test_a_text_that_the_reader_refuses_is_not_edited(text):
    with pytest.raises(UsageError, match="Mend its text first"):
        splicing.put(text, ("name",), "x")
