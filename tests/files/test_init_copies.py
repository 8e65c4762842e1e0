"""What `init` says of copies: only what its sample settles, and nothing on which that sample would be held."""

import re

import pytest

from headrace.producer.infer.draft import draft_spec
from headrace.spec import parse_spec
from tests.files.support import source


def table(*rows, header="id,day,n"):
    return "\n".join([header, *(f"{id},2024-03-0{day},{rest}" for id, day, rest in rows)]) + "\n"


ONE_DAY = [(id, 1, 1) for id in range(12)]
SAMPLES = {
    "each once": table(*ONE_DAY),
    "snapshots": table(*ONE_DAY, *((id, 2, 5) for id in range(1, 13))),
    "a retry on the next day": table((1, 1, 1), (1, 2, 1)),
    "lines of an order": table(*ONE_DAY, *((id, 1, 2) for id in range(12))),
    "revisions on any day": table(*ONE_DAY, *((id, 2, 5) for id in range(12)), (1, 2, 6)),
}


def drafted(text):
    return draft_spec(source(text, "a.csv"), "a.csv")


@pytest.mark.parametrize(
    ("name", "key", "unique", "ways"),
    [
        ("each once", ["id"], None, 0),
        ("snapshots", ["id"], "per_day", 0),
        ("a retry on the next day", [], None, 2),
        ("lines of an order", [], None, 1),
        ("revisions on any day", [], None, 1),
    ],
)
def test_the_sample_is_held_neither_under_its_spec_nor_with_what_the_notes_suggest(project, name, key, unique, ways):
    draft = drafted(SAMPLES[name])
    spec = parse_spec(draft.text)
    assert (spec.key, spec.unique, spec.keep.stated) == (key, unique, None)
    p = project(draft.text, up=False)
    checked = p.pipeline.check(path := p.write("a.csv", SAMPLES[name]))
    assert (checked.failed_checks, checked.kept) == ([], checked.raw)
    suggested = re.findall(r"add (`key: \[[^.]*)", " ".join(draft.notes))
    assert len(suggested) == ways
    for lines in suggested:
        p.write_spec(draft.text + "\n".join(re.findall("`(.*?)`", lines)))
        assert not {"keys_repeat", "copies_differ"} & {each["name"] for each in p.pipeline.check(path).failed_checks}


@pytest.mark.parametrize(("second", "latest"), [("2024-03-03", "updated"), ("", None)])
def test_only_a_time_of_revision_that_every_row_has_says_which_copy_wins(second, latest):
    spec = parse_spec(drafted(table((1, 1, "2024-03-02"), (2, 1, second), header="id,day,updated")).text)
    assert (spec.keep.latest, spec.keep.stated) == (latest, latest and {"latest": latest})


def test_equal_rows_with_no_id_are_pointed_out():
    assert "(the sample has 2), add `key: all`" in drafted("item,n\n" + "coffee,1\n" * 3).notes[0]
