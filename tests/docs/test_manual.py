"""The manual against the product: its links, its commands and flags, and its specs."""

import re

import pytest
import typer

from headrace import cli
from headrace.spec import model
from tests.support.decoding import archive
from tests.support.project import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/**/README.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_command_and_flag_is_documented():
    app, manual = cli.application(), (ROOT / "docs/commands.md").read_text()
    commands = list(typer.main.get_command(app).commands.items())
    for name, command in commands:
        commands += [(f"{name} {inner}", each) for inner, each in getattr(command, "commands", {}).items()]
        assert f"`{name}" in manual
        for flag in (flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")):
            assert re.search(rf"{flag}(?![\w-])", manual), f"{name} {flag}"


@pytest.mark.parametrize("section", [model.Spec, model.Column, model.Lookup, model.Checks, model.Stream, model.Gcp])
def test_every_key_of_the_spec_is_documented(section):
    manual = (ROOT / "docs/spec.md").read_text() + (ROOT / "docs/google-cloud.md").read_text()
    for name, field in section.model_fields.items():
        assert re.search(rf"[` ]{field.alias or name}[`:]", manual), name


def test_the_manuals_cure_for_a_wrong_clock_moves_only_the_events_with_impossible_times(project):
    cure = re.search(r"### A wrong clock.*?```yaml\n(.*?)```", (ROOT / "docs/spec.md").read_text(), re.DOTALL)[1]
    start = "name: pings\nkey: id\n"
    made = project(start + "time: happened_at\ncolumns: {id: STRING, happened_at: TIMESTAMP}", up=False)
    times = {"early": "1970-01-01T00:00:09Z", "late": "2091-01-01T00:00:00Z", "right": "2024-03-05T10:00:00Z"}
    with made.pipeline.serving():
        archive(made, [{"id": id, "happened_at": time} for id, time in times.items()])
        made.call("replay", "--pending")
        made.write_spec(f"{start}{cure}  id: STRING")
        made.call("replay", "--all")
        assert made.query("SELECT id, happened_at, event_date FROM pings_daily ORDER BY id") == [
            {"id": "early", "happened_at": "2024-06-01T12:00:00Z", "event_date": "2024-06-01"},
            {"id": "late", "happened_at": "2024-06-01T12:00:00Z", "event_date": "2024-06-01"},
            {"id": "right", "happened_at": times["right"], "event_date": "2024-03-05"},
        ]


def test_the_manuals_spec_builds_a_day(project):
    made = project(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/spec.md").read_text(), re.DOTALL)[1])
    (made.folder / "trips.jsonl").write_text(
        '{"trip_id": "a", "started_at": "2024-03-05 23:30", "fare": 10, "tip": "N/A", "revised_at": 1}\n'
        '{"trip_id": "a", "started_at": "2024-03-05 23:30", "fare": 10, "tip": 2, "revised_at": 2}\n'
        '{"trip_id": "b", "pickup": {"time": "2024-03-06T01:00:00Z"}, "fare": "5.50"}\n'
        '{"trip_id": "test-1", "started_at": "2024-03-05 12:00", "fare": 99}\n'
    )

    made.run("load", "trips.jsonl")

    assert made.json("query", "SELECT * FROM takings") == [{"trips": 2, "total": "17.5", "event_date": "2024-03-05"}]
