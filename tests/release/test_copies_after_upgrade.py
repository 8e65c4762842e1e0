"""Days that were published when a key counted within its day, and when equal lines were one event."""

import json
import shutil

import pytest

from tests.release.versions import COMMITS, side_by_side

pytestmark = pytest.mark.long

FIRST, SECOND, THIRD = (f"2024-03-0{day}" for day in (1, 2, 3))
SPEC = """
name: {name}
time: day
columns: {{id: STRING, day: DATE}}
reports: {{{name}_totals: SELECT COUNT(*) AS n FROM {name}_daily WHERE event_date = @run_date}}
"""
#: The first day's payment is sent again on the second, among too many others for a hold. The third has equal lines.
IDS = {FIRST: ["retried"], SECOND: ["retried", *map(str, range(20))], THIRD: ["twice", "twice"]}
KEYS = {"keyed": "key: [id]\n", "keyless": ""}


def contents(version, name):
    queries = (f"SELECT * FROM {name}{suffix} ORDER BY event_date, 1" for suffix in ("", "_daily", "_totals"))
    return [version.json("query", query, "--spec", f"{name}.yaml") for query in queries]


@pytest.fixture(scope="module", params=COMMITS)
def released(request, installed, tmp_path_factory):
    """Gives the working tree, with the data as the release left it, and what the release showed."""
    folder, kept = tmp_path_factory.mktemp("copies"), tmp_path_factory.mktemp("kept")
    lines = (json.dumps({"id": id, "day": day}) + "\n" for day, ids in IDS.items() for id in ids)
    (folder / "events.jsonl").write_text("".join(lines))
    with side_by_side(installed(request.param), folder) as versions:
        shown = {}
        for name, key in KEYS.items():
            (folder / f"{name}.yaml").write_text(SPEC.format(name=name) + key)
            versions.old.run("up", "--spec", f"{name}.yaml")
            versions.old.run("load", "events.jsonl", "--spec", f"{name}.yaml")
            shown[name] = contents(versions.old, name)
        versions.old.run("down", "--spec", "keyed.yaml")
        shutil.copytree(folder / ".headrace", kept, dirs_exist_ok=True)

        def upgrade(name, added):
            versions.new.run("down", "--spec", f"{name}.yaml")
            shutil.rmtree(folder / ".headrace")
            shutil.copytree(kept, folder / ".headrace")
            (folder / f"{name}.yaml").write_text(SPEC.format(name=name) + KEYS[name] + added)
            versions.new.run("up", "--spec", f"{name}.yaml")
            return versions.new, shown[name]

        yield upgrade


@pytest.mark.parametrize(
    ("name", "added", "pending", "totals"),
    [
        ("keyed", "", [SECOND], [1, 20, 1]),
        ("keyless", "", [THIRD], [1, 21, 2]),
        ("keyed", "unique: per_day", [], [1, 21, 1]),
        ("keyless", "key: all", [], [1, 21, 1]),
    ],
)
def test_no_row_changes_until_the_days_that_differ_are_replayed(released, name, added, pending, totals):
    (new, before), spec = released(name, added), ("--spec", f"{name}.yaml")
    assert [row["n"] for row in before[2]] == [1, 21, 1]
    assert contents(new, name) == before
    assert new.json("status", *spec)["pending"] == pending
    assert [day["date"] for day in new.json("replay", "--pending", *spec)] == pending

    view, daily, reports = contents(new, name)
    expected = [(id, day) for (day, ids), kept in zip(IDS.items(), totals, strict=True) for id in sorted(ids[-kept:])]
    for rows in view, daily:
        assert [(row["id"], row["event_date"]) for row in rows] == expected
    assert [row["n"] for row in reports] == totals
    assert new.json("status", *spec)["pending"] == []
