"""The working tree opens what each release has stored, and offers all that it offered."""

import os
import re
from pathlib import Path

import pytest

from headrace.infra.local.server import serving
from headrace.services.endpoints import Endpoints
from tests.cloud.conftest import bigquery, cloud_spec, dataflow, storage  # noqa: F401
from tests.release.conftest import HELD, HELD_REPLACEMENT, LOADED, REPLACED, STREAMED, TABLES, UNPUBLISHED

pytestmark = pytest.mark.long


def narrowed(new, old):
    """`new` without the keys that `old` lacks: a later version may add keys and columns."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: narrowed(new[key], old[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(narrowed, new, old))
    return new


def assert_keeps(new, old):
    assert narrowed(new, old) == old


def without(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}


def amounts(look, day, table="sales"):
    return sorted((row["id"], row["amount"]) for row in look.rows[table] if row["event_date"] == day)


def rows_except(look, table, day):
    return [row for row in look.rows[table] if row["event_date"] != day]


def test_the_data_is_made_by_the_release_alone(story, versions):
    assert all(Path(file).is_relative_to(versions.environment.packages) for file in versions.old.ask("sources"))
    assert story.old_services[0] == str(versions.environment.python)
    assert any(word.endswith("infra.local.server") for word in story.old_services)
    assert not any(Path(file).is_relative_to(versions.environment.packages) for file in versions.new.ask("sources"))


def test_the_release_leaves_each_kind_of_day(story):
    released = story.released
    assert len(story.epochs) == 2
    assert (released.status["held"], released.status["pending"]) == ([HELD, HELD_REPLACEMENT], [UNPUBLISHED])
    assert amounts(released, STREAMED) == [("s0", "2.5"), ("s1", "1.25"), ("s2", "1.25"), ("s3", "1.25")]
    assert amounts(released, LOADED) == [("l1", "1.25"), ("l2", "1.25")]
    assert amounts(released, REPLACED) == [("r1", "3"), ("r2", "1.25")]
    assert amounts(released, HELD_REPLACEMENT) == [("p1", "1.25"), ("p2", "1.25")]
    assert all(released.rows.values())
    assert len(released.letters) == 2


@pytest.mark.parametrize("table", TABLES)
def test_a_table_has_the_same_rows_when_opened_and_after_pending_days_are_replayed(story, table):
    assert_keeps(story.opened.rows[table], story.released.rows[table])
    assert_keeps(rows_except(story.tidied, table, UNPUBLISHED), rows_except(story.released, table, UNPUBLISHED))


def test_status_is_the_same_so_no_day_has_become_pending(story):
    assert_keeps(story.opened.status, without(story.released.status, "checked_at", "unnamed_fields"))
    assert [field["name"] for field in story.opened.status["unnamed_fields"]] == story.released.status["unnamed_fields"]


def test_replaying_pending_days_leaves_published_days_alone_and_held_days_held(story):
    outcomes = {run["date"]: run["status"] for run in story.pending_runs}
    assert outcomes == {HELD: "held", HELD_REPLACEMENT: "held", UNPUBLISHED: "published"}
    assert (story.tidied.status["held"], story.tidied.status["pending"]) == ([HELD, HELD_REPLACEMENT], [])
    assert_keeps(story.tidied.status["days"][:3], story.released.status["days"][:3])
    assert amounts(story.tidied, UNPUBLISHED, "sales_daily") == amounts(story.released, UNPUBLISHED)


def test_audits_and_a_dry_run_agree_with_the_releases(story):
    assert_keeps(story.new_audits, story.old_audits)
    assert_keeps(story.new_plan, [without(run, "run_id") for run in story.old_plan])


def test_waiting_messages_arrive_and_a_later_copy_beats_the_releases(story):
    assert (story.waiting_counts["received"], story.waiting_counts["written"]) == (2, 2)
    assert amounts(story.arrived, UNPUBLISHED) == [("u1", "9"), ("u2", "1.25"), ("w1", "1.25")]


def test_a_resend_and_a_reload_add_no_row(story):
    assert story.resent.rows == story.arrived.rows
    before, after = story.old_audits, {run["date"]: run for run in story.resent_runs}
    assert {day: after[day]["kept"] for day in after} == {day: before[day]["kept"] for day in before}
    assert after[STREAMED]["raw"] == 2 * before[STREAMED]["raw"]
    assert [after[day]["raw"] for day in (LOADED, REPLACED)] == [before[day]["raw"] for day in (LOADED, REPLACED)]


def test_the_releases_dead_letters_are_listed_and_redriven_under_their_own_identity(story):
    def in_order(letters):
        return sorted(letters, key=lambda letter: letter["message_id"])

    assert_keeps(in_order(story.opened.letters), in_order(story.released.letters))
    assert (story.redrive["redriven"], story.redrive["left"]) == (4, 0)  # The resend was rejected too.
    assert ["negative" in letter["data"] for letter in story.redriven.letters] == [True, True]
    assert amounts(story.forced, STREAMED) == [("renamed", "7"), *amounts(story.released, STREAMED)]
    assert story.redriven_runs[0]["raw"] == story.resent_runs[0]["raw"]


def test_a_replacement_that_the_release_held_can_be_forced(story):
    assert amounts(story.forced, HELD_REPLACEMENT) == [("p3", "5000")]
    assert story.forced.status["held"] == [HELD]


@pytest.fixture
def deployed(versions, cloud_spec, bigquery, dataflow, tmp_path):  # noqa: F811
    """Both versions have planned a deployment, on stand-ins for Google Cloud that the release has set up."""
    spec = cloud_spec()[0].folder / "pipeline.yaml"
    with serving(tmp_path / "broker"):
        stand_ins = {name: value for name, value in os.environ.items() if name.endswith("_EMULATOR_HOST")}
        stand_ins["PUBSUB_EMULATOR_HOST"] = f"127.0.0.1:{Endpoints.read(tmp_path / 'broker').grpc_port}"
        versions.old.run("up", "--target", "gcp", "--spec", spec, variables=stand_ins)
        for version in (versions.old, versions.new):
            version.json("deploy", "--dry-run", "--spec", spec, variables=stand_ins)


def test_every_json_key_of_every_command_is_still_there(story, deployed, versions):
    with_json = {
        name.removeprefix("headrace ") for name, flags in versions.old.ask("commands").items() if "--json" in flags
    }
    assert set(versions.old.keys) == with_json
    lost = {command: keys - versions.new.keys[command] for command, keys in versions.old.keys.items()}
    assert {command: keys for command, keys in lost.items() if keys} == {}


def test_every_metric_and_exported_variable_is_still_there(story, versions):
    assert versions.old.metrics.items() <= versions.new.metrics.items()
    old, new = (set(re.findall(r"export (\w+)=", text)) for text in (story.old_exports, story.new_exports))
    assert set() < old <= new


def test_every_command_and_flag_is_still_there(versions):
    old, new = versions.old.ask("commands"), versions.new.ask("commands")
    assert "gcp" in old["headrace dead-letters list"]["--target"]["choices"]
    assert set(old) <= set(new)
    for command, parameters in old.items():
        assert set(parameters) <= set(new[command]), command
        for name, now in new[command].items():
            was = parameters.get(name, now | {"required": False})
            assert set(was["choices"]) <= set(now["choices"]), (command, name)
            assert was["required"] or not now["required"], (command, name)
            assert without(now, "choices", "required") == without(was, "choices", "required"), (command, name)
    assert "--pending" in versions.new.ask("run", ["--help"], {}, "replay")["stdout"]
