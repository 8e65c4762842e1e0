"""Rows that the first release read wrongly are built again, and times that it could not read are tried again."""

import json

import pytest

from headrace.plan import identity, meanings
from headrace.spec import parse_spec
from tests.release.versions import side_by_side

pytestmark = pytest.mark.long

ZONED = "{type: TIMESTAMP, format: '%Y-%m-%d %H:%M %Z'}"


@pytest.mark.parametrize(
    ("columns", "needs"),
    [
        ("at: TIMESTAMP, doc: JSON", None),
        ("at: {type: TIMESTAMP, format: '%c %z (%Z)'}", None),
        ("sent: TIMESTAMP, at: {type: DATE, expr: DATE(sent)}", None),
        (f"at: TIMESTAMP, r: {{type: RECORD, fields: {{seen: {ZONED}}}}}", "pending"),
        ("at: TIMESTAMP, sku: {type: STRING, from: 'items[0].sku'}", "pending"),
        ("at: TIMESTAMP, doc: {type: JSON, from: [doc, body]}", "pending"),
        ("at: TIMESTAMP, r: {type: RECORD, fields: {trace: BYTES}}", "pending"),
        ("at: {type: TIMESTAMP, format: [epoch_s, iso8601]}, trace: {type: BYTES, format: hex}", None),
        (f"at: {ZONED}", "all"),
        (f"sent: {ZONED}, at: {{type: DATE, expr: DATE(sent)}}", "all"),
        ("a: TIMESTAMP, b: TIMESTAMP, at: {type: TIMESTAMP, expr: 'IFNULL(a, b)'}", "all"),
    ],
)
def test_what_an_upgrade_needs(columns, needs):
    spec = parse_spec(f"name: events\ntime: at\ncolumns: {{{columns}}}")
    current = identity.identity_of(spec)
    released = {key: current[key] for key in ("key", "time", "timezone", "readers", "nulls")}
    refiled = bool(list(identity.changes(released, spec)))
    assert ("all" if refiled else "pending" if meanings.of_plan(spec, {}) - meanings.OF_COPIES else None) == needs
    assert list(identity.changes(current, spec)) == []


@pytest.fixture
def upgraded(installed, tmp_path):
    """Loads events with the first release, and gives the working tree in its place."""
    with side_by_side(installed("0.1.0"), tmp_path) as versions:

        def load(columns, events):
            spec = f"name: events\ntime: at\ntimezone: America/New_York\ncolumns: {{{columns}}}"
            (tmp_path / "pipeline.yaml").write_text(spec)
            (tmp_path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
            versions.old.run("up")
            versions.old.run("load", "events.jsonl")
            versions.old.run("down")
            return versions.new

        yield load


def test_a_corrected_column_makes_its_day_pending_and_an_unread_time_is_tried_again(upgraded):
    times = ["2024-01-18T12:00:00Z", "2024-01-19 13:00:00 +0100 CET"]
    new = upgraded(f"at: TIMESTAMP, seen: {ZONED}", [{"at": at, "seen": "2024-01-18 02:00 UTC"} for at in times])
    new.run("up")
    assert "2024-01-18" in new.json("status")["pending"]
    new.run("replay", "--pending")
    assert new.json("query", "SELECT event_date, seen FROM events_daily ORDER BY 1") == [
        {"event_date": day, "seen": "2024-01-18T02:00:00Z"} for day in ("2024-01-18", "2024-01-19")
    ]


def test_a_corrected_time_asks_for_every_day_to_be_rebuilt(upgraded):
    new = upgraded(f"at: {ZONED}", [{"at": "2024-01-18 02:00 UTC"}])
    assert "headrace replay --all" in new.ask("run", ["up"], {})["stderr"]
    new.run("replay", "--all")
    assert new.json("query", "SELECT * FROM events") == [{"at": "2024-01-18T02:00:00Z", "event_date": "2024-01-17"}]
